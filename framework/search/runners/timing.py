"""The work unit of a speed-up measurement."""

import os
import socket
import zlib

import numpy as np

from framework.core.work_unit import Arrays
from framework.games.game import Game
from framework.search.mcts.agent import MCTS


def time_trees(agent: MCTS, game: Game, position: str, key: int, indices: range, nonce: str) -> Arrays:
    """Search some trees and identify the worker. A fresh `nonce` prevents the reuse of stored outputs."""
    simulations = sum(
        summary.simulations
        for _, summary in agent.run_search(game, game.read_position(position)[1], key, indices)
    )
    worker = zlib.crc32(socket.gethostname().encode()) << 31 | os.getpid()
    return {"simulations": np.array([simulations]), "worker": np.array([worker])}
