"""Sparse sampling."""

import dataclasses
import math
from typing import Annotated

import numpy as np
from annotated_types import Interval

from framework.core.component import Count
from framework.core.errors import ConfigError
from framework.core.jit.kernel import Kernel
from framework.core.numerics.random import Random
from framework.mdp.planners.game_adapter import SimulationState, SimulatorGame
from framework.mdp.planners.leaf_evaluators import ZeroLeaf
from framework.mdp.planners.planner import Planner
from framework.search.flat_monte_carlo import create_scratch_tree, select_best_action
from framework.search.mcts.rollout import Rollout
from framework.search.mcts.tree import Tree
from framework.search.player import Decision

MAX_CALLS = 10**10
_SLICE_CALLS = 2048


class SparseSampling(Planner, name="sparse_sampling"):
    """Q(s, a) is the mean of r + discount max Q(s', .) over `width` new samples, to `depth` steps.

    That takes up to (actions * width)^depth simulator calls, independent of the number of states. Ties are
    broken uniformly. Kearns, Mansour and Ng (2002), A sparse sampling algorithm for near-optimal planning in
    large Markov decision processes.
    """

    width: Count = 4
    depth: Annotated[int, Interval(ge=1, le=100)] = 3
    rollout: Rollout = ZeroLeaf()

    def check_compatibility(self, game: SimulatorGame) -> None:
        if (calls := (game.actions * self.width) ** min(self.depth, game.lookahead)) > MAX_CALLS:
            message = (
                f"a decision could take 10^{math.log10(calls):.1f} calls, and the limit is {MAX_CALLS:,}."
            )
            raise ConfigError("depth", message)

    def scale_budget(self, fraction: float) -> SparseSampling:
        """Scale `width`. A `fraction` above 1 always increases it, which may cost far more than `fraction`."""
        width = round(self.width * fraction ** (1 / self.depth))
        return dataclasses.replace(self, width=max(width, self.width + 1 if fraction > 1 else 1))

    def decide(self, game: SimulatorGame, state: SimulationState, key: int) -> Decision:
        actions, rng, tree = game.list_legal_actions(state), Random.from_key(key), create_scratch_tree(game)
        slice_size = max(1, 50 * _SLICE_CALLS // (game.actions * self.width) ** (self.depth - 1))
        sum_samples, totals = _sum_samples.bind(self, game, state, tree, rng, 0, 0), np.zeros(len(actions))
        for index, action in enumerate(actions):
            for offset in range(0, self.width, slice_size):
                totals[index] += sum_samples(
                    self, game, state, tree, rng, action, min(slice_size, self.width - offset)
                )
        return Decision(select_best_action(actions, totals, rng), max_depth=self.depth)


@Kernel
def _sum_samples(
    planner: SparseSampling,
    game: SimulatorGame,
    state: SimulationState,
    tree: Tree,
    rng: Random,
    action: int,
    count: int,
) -> float:
    total = 0.0
    for _ in range(count):
        next_state = game.sample_step(state, action, rng)
        next_value = _estimate_value(planner, game, next_state, tree, rng, planner.depth - 1)
        total += next_state.reward + game.discount_factor * next_value
    return total


def _estimate_value(
    planner: SparseSampling, game: SimulatorGame, state: SimulationState, tree: Tree, rng: Random, depth: int
) -> float:
    if state.steps_left == 0:
        return 0.0
    if depth == 0:
        return planner.rollout.evaluate(game, state, tree, rng)
    best = -math.inf
    for action in range(game.actions):
        if game.is_legal(state, action):
            total = 0.0
            for _ in range(planner.width):
                next_state = game.sample_step(state, action, rng)
                next_value = _estimate_value(planner, game, next_state, tree, rng, depth - 1)
                total += next_state.reward + game.discount_factor * next_value
            best = max(best, total / planner.width)
    return best
