"""Software prefetching for the search loop. Nothing here writes to the tree or changes a result.

Every node stores the child that its next visit will select, so below a rarely visited node the path of its
next simulation is known long in advance. In a tree that exceeds the CPU cache, a cursor follows such a path
and prefetches its nodes, one level per simulation so that it never waits for memory.
"""

import numpy as np

from framework.core.numerics.bits import assume_non_negative, prefetch, select_branchless, to_scalar64
from framework.search.mcts.tree import ROOT, Tree

_CURSOR_COUNT = 4
"""A power of two. It is also the number of simulations after which a cursor restarts."""
_RARE_VISIT_PERIOD = 64
"""A node is rarely visited if at most one in this many simulations passes through it."""


def prefetch_children(tree: Tree, index: int) -> None:
    """Load the first five cache lines of the children of node `index`, which its backup will read."""
    first_child = to_scalar64(tree.nodes[index]["first_child"])
    for line in range(5):
        prefetch(tree.nodes, first_child * tree.nodes.itemsize + 64 * line)


def reset_prefetch_cursors(cursors: np.ndarray) -> None:
    for cursor in range(_CURSOR_COUNT):
        cursors[cursor] = ROOT


def advance_prefetch_cursors(tree: Tree, cursors: np.ndarray) -> None:
    if tree.exceeds_cache():
        for cursor in range(_CURSOR_COUNT):
            cursors[cursor] = _advance_cursor(tree, assume_non_negative(cursors[cursor]))


def restart_prefetch_cursor(tree: Tree, cursors: np.ndarray, iteration: int, depth: int) -> None:
    """Restart the oldest cursor from the first rarely visited node of the path that was just backed up."""
    if tree.exceeds_cache():
        limit, level = to_scalar64(tree.nodes[ROOT]["visits"]) // _RARE_VISIT_PERIOD, 0
        while level < depth and tree.nodes[assume_non_negative(tree.path[level]["node"])]["visits"] > limit:
            level += 1
        index = assume_non_negative(tree.path[level]["node"])
        cursors[iteration & (_CURSOR_COUNT - 1)] = _advance_cursor(tree, index)


def _advance_cursor(tree: Tree, index: int) -> int:
    """Move to the node's `next_child` if that has been tried, and prefetch the children there."""
    node = tree.nodes[index]
    child = to_scalar64(node["first_child"]) + to_scalar64(node["next_child"])
    index = assume_non_negative(select_branchless(node["next_child"] < node["tried_count"], child, index))
    prefetch_children(tree, index)
    return index
