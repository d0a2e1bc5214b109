"""RAVE: rapid action value estimation."""

import math

import numpy as np

from framework.core.index_policies.rule import Step
from framework.core.numerics.bits import assume_non_negative, select_branchless, to_scalar64
from framework.games.game import CHANCE, Game, State
from framework.search.mcts.extensions.extension import SearchExtension
from framework.search.mcts.extensions.move_record import get_value_for_mover
from framework.search.mcts.node import Node
from framework.search.mcts.tree import Tree


class Rave(SearchExtension):
    """Selects by (1 - beta) * mean + beta * AMAF mean, where beta = sqrt(k / (3 visits + k)).

    A move's all-moves-as-first (AMAF) mean is over the simulations through the parent that played the move at
    any later time. Gelly and Silver (2011), Monte-Carlo tree search and rapid action value estimation in
    computer Go; unlike there, `visits` are the move's and not the parent's.
    """

    k: float
    rollout_moves: np.ndarray
    """Shared with `MoveRecord`."""
    last_played: np.ndarray
    """By move code, the number of the last simulation that played it. The final element is the current number."""
    node_fields = (("amaf_total", "f8"), ("amaf_visits", "u4"))
    has_bonus = True

    def on_expand(self, game: Game, state: State, tree: Tree, parent: int) -> None:
        for index in tree.get_children(parent):
            tree.nodes[index]["amaf_total"], tree.nodes[index]["amaf_visits"] = 0.0, 0

    def on_simulation_end(self, tree: Tree, depth: int, value: float) -> None:
        self.last_played[-1] += 1
        simulation = to_scalar64(self.last_played[-1])
        for index in range(1, self.rollout_moves[0] + 1):
            self.last_played[self.rollout_moves[index]] = simulation
        for level in range(depth, 0, -1):
            if tree.path[level]["mover"] != CHANCE:
                move = to_scalar64(tree.nodes[tree.path[level]["node"]]["move"])
                self.last_played[move] = simulation
                for index in tree.get_children(tree.path[level - 1]["node"]):
                    child = tree.nodes[assume_non_negative(index)]
                    is_played = self.last_played[assume_non_negative(child["move"])] == simulation
                    increment = select_branchless(is_played, 1, 0)
                    child["amaf_visits"] += increment
                    child["amaf_total"] += increment * get_value_for_mover(move, value)

    def compute_bonus(self, child: Node, visits: float, mean: float, step: Step) -> float:
        amaf_visits = to_scalar64(child["amaf_visits"])
        amaf_mean = to_scalar64(child["amaf_total"]) / max(amaf_visits, 1)
        beta = math.sqrt(self.k / (3.0 * visits + self.k))
        return select_branchless(amaf_visits > 0, beta * (amaf_mean - mean), 0.0)
