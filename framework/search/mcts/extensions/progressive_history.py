"""Progressive history: a bonus from a move's mean value anywhere in the search."""

import numpy as np

from framework.core.index_policies.rule import Step
from framework.core.numerics.bits import to_scalar64
from framework.games.game import CHANCE
from framework.search.mcts.extensions.extension import SearchExtension
from framework.search.mcts.extensions.move_record import get_value_for_mover
from framework.search.mcts.node import Node
from framework.search.mcts.tree import Tree


class ProgressiveHistory(SearchExtension):
    """Adds weight * h / (1 + the move's losses at this node), where h is its mean over the whole search.

    Nijssen and Winands (2010), Enhancements for multi-player Monte-Carlo tree search. Unlike there, h starts
    from one drawn game, and a node uses the h of its last backup.
    """

    weight: float
    rollout_moves: np.ndarray
    """Shared with `MoveRecord`."""
    move_statistics: np.ndarray
    """By move code, the number of times it was played and the sum of the values."""
    has_bonus = True

    def clear(self) -> None:
        self.move_statistics[:] = 1.0, 0.5

    def on_simulation_end(self, tree: Tree, depth: int, value: float) -> None:
        for index in range(1, self.rollout_moves[0] + 1):
            self.update_move(to_scalar64(self.rollout_moves[index]), value)
        for level in range(1, depth + 1):
            if tree.path[level]["mover"] != CHANCE:
                self.update_move(to_scalar64(tree.nodes[tree.path[level]["node"]]["move"]), value)

    def update_move(self, move: int, value: float) -> None:
        self.move_statistics[move, 0] += 1.0
        self.move_statistics[move, 1] += get_value_for_mover(move, value)

    def compute_bonus(self, child: Node, visits: float, mean: float, step: Step) -> float:
        play_count = to_scalar64(self.move_statistics[child["move"], 0])
        total = to_scalar64(self.move_statistics[child["move"], 1])
        return self.weight * total / (play_count * (1.0 + visits * (1.0 - mean)))
