"""The work unit of an analysis: some trees of one search, with their principal variations."""

import heapq
import itertools

import numpy as np

from framework.core.component_errors import wrap_component_error
from framework.core.work_unit import Arrays
from framework.games.game import CHANCE, Game, State
from framework.search.mcts.final_selection import select_final_move
from framework.search.mcts.root_statistics import get_child_statistics
from framework.search.mcts.tree import ROOT, Tree
from framework.search.mcts.tree_search import TreeSearch
from framework.search.overrides import DECISION_METHODS

TOP_DEPTH = 3
"""The top of each tree is returned to this depth, up to `TOP_NODES` nodes."""
TOP_NODES = 1000
BYPASSED_METHODS = (*DECISION_METHODS, "create_decision")
"""An analysis calls `run_search` on the workers and `merge_results` in the driver, in place of these."""


def search_trees(agent: TreeSearch, game: Game, position: str, key: int, indices: range) -> Arrays:
    """Return each tree's summary, variation after each root move and top nodes, as arrays named `TREE/NAME`."""
    state = game.read_position(position)[1]
    arrays = {}
    try:
        for index, (tree, summary) in zip(indices, agent.run_search(game, state, key, indices), strict=True):
            variations = [
                _extract_variation(agent, game, state, tree, child) for child in tree.get_tried_children(ROOT)
            ]
            lines = np.array([*zip(*itertools.zip_longest(*variations, fillvalue=-1), strict=True)])
            tree_arrays = {
                **summary.to_arrays(),
                "lines": lines,
                "top": _extract_top_nodes(tree, agent.has_custom_mean),
            }
            arrays.update({f"{index}/{name}": array for name, array in tree_arrays.items()})
    except Exception as error:
        raise wrap_component_error(error, f"in the search of position {position!r}", agent, game) from error
    return arrays


def _extract_variation(agent: TreeSearch, game: Game, state: State, tree: Tree, node_index: int) -> list[int]:
    """Return the action into a node, then the final selection at each node below, up to a chance node."""
    actions = []
    while True:
        actions.append(int(tree.nodes[node_index]["action"]))
        state = game.play(state, actions[-1])
        moves = get_child_statistics(tree, node_index, agent.has_custom_mean)
        if not moves or game.player(state) == CHANCE:
            return actions
        node_index = tree.get_tried_children(node_index)[moves.index(select_final_move(agent.choice, moves))]


def _extract_top_nodes(tree: Tree, has_custom_mean: bool) -> np.ndarray:
    """Return a row per node, most visited first: its path padded with -1, then visits, total and proof."""
    rows: list[tuple[float, ...]] = []
    frontier: list[tuple[int, int, tuple[int, ...], tuple[float, ...]]] = [(0, ROOT, (), ())]
    while frontier and len(rows) < TOP_NODES:
        _, node_index, path, statistics = heapq.heappop(frontier)
        if path:
            rows.append((*path, *[-1] * (TOP_DEPTH - len(path)), *statistics))
        if len(path) < TOP_DEPTH:
            for child, move in zip(
                tree.get_tried_children(node_index),
                get_child_statistics(tree, node_index, has_custom_mean),
                strict=True,
            ):
                heapq.heappush(frontier, (-move.visits, child, (*path, move.action), move[1:]))
    return np.array(rows)
