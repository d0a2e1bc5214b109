"""Progressive widening: tree search over continuous actions and outcomes."""

from typing import Annotated, Any

from annotated_types import Interval

from framework.core.component import Positive
from framework.core.errors import ConfigError
from framework.core.numerics.bits import to_scalar64
from framework.core.numerics.random import Random, derive_key
from framework.mdp.planners.game_adapter import ACTION_CODE_COUNT, SimulationState, SimulatorGame
from framework.search.mcts.expansion import Expansion, OneChild, append_child
from framework.search.mcts.tree import MAX_CHILDREN, Tree

_GOLDEN_STEP = 663_608_943  # ACTION_CODE_COUNT divided by the golden ratio, and odd


class ProgressiveWidening(Expansion, name="widening"):
    """MDPs: a node with n visits has up to factor * n^power children, and at most 65,535.

    New continuous actions follow a golden-ratio sequence from a random offset, which covers their range
    evenly and gives all trees of a decision the same actions to merge. Continuous outcomes widen likewise;
    an existing one is chosen uniformly, and reproduced by calling the simulator with its seed.
    Couetoux, Hoock, Sokolovska, Teytaud and Bonnard (2011), Continuous upper confidence trees.
    """

    factor: Positive = 1.0
    power: Annotated[float, Interval(gt=0, lt=1)] = 0.5

    def get_max_new_slots(self, game: Any) -> int:
        if not isinstance(game, SimulatorGame):
            raise ConfigError("expansion", "widening is for MDPs, not for games.")
        return super().get_max_new_slots(game)

    def can_add_child(self, node: Any) -> bool:
        child_count = to_scalar64(node["tried_count"])
        return child_count < MAX_CHILDREN and child_count < self.factor * float(node["visits"]) ** self.power

    def must_expand(self, node: Any) -> bool:
        return self.can_add_child(node)

    def add_child(self, game: Any, state: SimulationState, tree: Tree, parent: int, rng: Random) -> int:
        start = derive_key(to_scalar64(game.decision_key[0]), state.steps_left) % ACTION_CODE_COUNT
        child_count = to_scalar64(tree.nodes[parent]["tried_count"])
        return append_child(tree, parent, (start + child_count * _GOLDEN_STEP) % ACTION_CODE_COUNT)

    def sample_outcome(
        self, game: Any, state: SimulationState, tree: Tree, parent: int, rng: Random
    ) -> tuple[int, bool, SimulationState]:
        if not game.simulator.continuous_outcomes:
            return _sample_discrete_outcome(self, game, state, tree, parent, rng)
        node = tree.nodes[parent]
        is_new = node["tried_count"] == 0 or self.can_add_child(node)
        if is_new:
            child = append_child(tree, parent, rng.integers(ACTION_CODE_COUNT))
        else:
            child = to_scalar64(node["first_child"]) + rng.integers(to_scalar64(node["tried_count"]))
        resume_key = rng.bits()
        rng.restart(derive_key(to_scalar64(game.decision_key[0]), to_scalar64(tree.nodes[child]["action"])))
        next_state = game.sample_step(state, state.pending_action, rng)
        rng.restart(resume_key)
        return child, is_new, next_state


class OutcomeWidening(ProgressiveWidening):
    """Replaces `widening` for discrete actions: each action is tried once, and only outcomes widen."""

    must_expand = Expansion.must_expand
    add_child = OneChild.add_child


_sample_discrete_outcome = Expansion.sample_outcome
