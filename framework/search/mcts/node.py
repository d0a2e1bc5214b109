"""The record types of a search tree: a node, and an entry of the current simulation's path."""

import numpy as np

from framework.core.numerics.bits import select_branchless
from framework.games.game import Game

type Node = np.void
"""A writable record of `Tree.nodes`: `NODE_FIELDS`, `action`, and the fields that components add."""
type PathEntry = np.void
"""A writable record of `Tree.path`, of type `PATH_DTYPE`."""
type NodeFields = tuple[tuple[str, str], ...]
"""Pairs of a field name and a NumPy type code."""

NODE_FIELDS: NodeFields = (
    ("total", "f8"),  # the sum of values, normalized to [0, 1], for the player who moved into the node
    ("mean", "f4"),  # total / visits, cached for selection
    ("inverse_root", "f4"),  # 1 / sqrt(visits), cached for selection
    ("visits", "u4"),
    ("first_child", "u4"),  # the index of the first child
    ("child_count", "u2"),  # the number of slots reserved for children; 0 for a leaf
    ("tried_count", "u2"),  # the number of visited children, which precede the others
    ("next_child", "u2"),  # the offset of the child to visit next; one past the tried ones means expand
)
PATH_DTYPE = np.dtype([("node", "i8"), ("mover", "i8"), ("reward", "f8"), ("discount", "f8")])
"""The node's index, then the player, reward and discount of the move into it."""


def create_node_dtype(game: Game, added_fields: list[tuple[str, str]]) -> np.dtype:
    """A node takes 32 bytes in most games, plus `added_fields`. Its `action` is the move into it."""
    action = ("action", "i4" if game.stochastic or game.actions > 2**15 else "i2")
    fields = sorted([*NODE_FIELDS, action, *added_fields], key=lambda field: -np.dtype(field[1]).itemsize)
    return np.dtype(fields)


def convert_perspective(value: float, entry: PathEntry) -> float:
    """Convert player 0's value to the value for the `mover` of `entry`, or the reverse."""
    return select_branchless(entry["mover"] == 1, 1.0 - value, value)
