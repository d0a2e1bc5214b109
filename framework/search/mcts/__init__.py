"""Monte Carlo tree search. The algorithm is in `loop.py`, and the agents `mcts` and `uct` in `agent.py`."""
