"""Run an experiment: python scripts/launch.py +exp=mcts_connect4 [overrides]"""

import sys

from framework.app.cli import main

if __name__ == "__main__":
    main(["launch", *sys.argv[1:]])
