"""A limit on the depth of a search tree, below which the rollout policy takes over."""

from typing import Any

from framework.core.numerics.random import Random
from framework.mdp.planners.game_adapter import SimulationState
from framework.search.mcts.expansion import Expansion
from framework.search.mcts.tree import Tree


class DepthLimit(Expansion):
    """Expands as `expansion` does for `depth` steps from the root. Every state at that depth stays a leaf.

    A node's value is the mean of all simulations through it, including those that explore bad actions
    further down. If a bad action loses far more than the good ones differ by, a root action's value mostly
    measures the exploration below it. At depth 1 it is the action's value under the rollout policy, and the
    search is one step of policy improvement.
    """

    expansion: Expansion
    depth: int

    def get_max_new_slots(self, game: Any) -> int:
        return self.expansion.get_max_new_slots(game)

    def must_expand(self, node: Any) -> bool:
        return self.expansion.must_expand(node)

    def add_child(self, game: Any, state: SimulationState, tree: Tree, parent: int, rng: Random) -> int:
        return self.expansion.add_child(game, state, tree, parent, rng)

    def sample_outcome(
        self, game: Any, state: SimulationState, tree: Tree, parent: int, rng: Random
    ) -> tuple[int, bool, SimulationState]:
        child, is_new, next_state = self.expansion.sample_outcome(game, state, tree, parent, rng)
        return child, is_new or game.get_depth(next_state) >= self.depth, next_state
