"""Leaf evaluators: estimates of the value of a state beyond a planner's search."""

from typing import Any

import numpy as np

from framework.core.component import Count, NonNegative
from framework.core.errors import ComponentError, ConfigError
from framework.core.numerics.bits import shift_right, to_scalar64
from framework.core.numerics.random import Random, derive_key
from framework.games.game import NO_ACTION, State
from framework.mdp.environment import Action, TableSimulator
from framework.mdp.heuristic_policies import RandomPolicy, RuleOfThumb
from framework.mdp.model.sampling import compute_cumulative_probabilities, sample_index
from framework.mdp.planners.game_adapter import SimulationState, SimulatorGame
from framework.mdp.problem import MDPProblem
from framework.search.mcts.rollout import Rollout
from framework.search.mcts.tree import Tree


class LeafEvaluator(Rollout):
    """A rollout for MDPs that defines `estimate_value`. A pending action is simulated first."""

    def estimate_value(self, game: SimulatorGame, position: SimulationState, rng: Random) -> float:
        raise NotImplementedError("a leaf evaluator must define estimate_value")

    def bind_problem(self, problem: MDPProblem) -> LeafEvaluator:
        """Return the evaluator to use on `problem`, with any tables that it needs."""
        return self

    def evaluate(self, game: Any, state: SimulationState, tree: Tree, rng: Random) -> float:
        if not game.stepwise:
            return _reject_game()
        reward, weight = 0.0, 1.0
        if state.pending_action != NO_ACTION:
            state = game.sample_step(state, state.pending_action, rng)
            reward, weight = state.reward, game.discount_factor
        return reward + weight * self.estimate_value(game, state, rng) if state.steps_left > 0 else reward


def _reject_game(is_rejected: bool = True) -> float:
    """Raise. The unreachable return lets a search of a game compile, so that it reports this message."""
    if is_rejected:
        raise ComponentError("zero, follow_rule and noisy_oracle evaluate the leaves of MDPs, not of games")
    return 0.0


class ZeroLeaf(LeafEvaluator, name="zero"):
    """MDPs: every leaf has value 0."""

    def estimate_value(self, game: SimulatorGame, position: SimulationState, rng: Random) -> float:
        return 0.0


class FollowRule(LeafEvaluator, name="follow_rule"):
    """MDPs: the return of the heuristic policy `rule`, to termination or for `steps` steps."""

    rule: RuleOfThumb = RandomPolicy()
    steps: Count = 1_000_000

    def bind_problem(self, problem: MDPProblem) -> LeafEvaluator:
        self.rule.check_compatibility(problem.env)
        if not problem.has_oracle:
            return self
        thresholds = compute_cumulative_probabilities(
            self.rule.compute_pair_probabilities(problem.table), problem.model.first_pair
        )
        return _FollowTable(steps=self.steps, thresholds=thresholds)

    def choose_action(self, game: SimulatorGame, state: State, rng: Random) -> Action:
        action = self.rule.act(game.simulator, state, rng)
        if not game.simulator.is_valid_action(state, action):
            raise ComponentError("rollout.rule returned an action that is not legal")
        return action

    def estimate_value(self, game: SimulatorGame, position: SimulationState, rng: Random) -> float:
        value, weight, final_steps_left = 0.0, 1.0, max(0, position.steps_left - self.steps)
        while position.steps_left > final_steps_left:
            position = game.apply_action(position, self.choose_action(game, position.state, rng), rng)
            value += weight * position.reward
            weight *= game.discount_factor
        return value


class _FollowTable(FollowRule):
    thresholds: np.ndarray

    def choose_action(self, game: SimulatorGame, state: State, rng: Random) -> Action:
        simulator: TableSimulator = game.simulator  # type: ignore[assignment]
        first = to_scalar64(simulator.model.first_pair[state])
        return sample_index(self.thresholds, first, first + simulator.count_actions(state), rng) - first


class NoisyOracle(LeafEvaluator, name="noisy_oracle"):
    """MDPs: V*(s) (1 + e), with e uniform within `noise` of 0, and fixed for a state throughout a decision.

    This is an agent's only access to the oracle. It models an accurate learned value function.
    After Kocsis and Szepesvari (2006), Bandit based Monte-Carlo planning.
    """

    noise: NonNegative = 0.1

    def bind_problem(self, problem: MDPProblem) -> LeafEvaluator:
        if not problem.has_oracle:
            raise ConfigError("", "noisy_oracle needs an MDP with a transition table.")
        return _NoisyValues(noise=self.noise, values=problem.optimal.values[::-1].copy())


class _NoisyValues(LeafEvaluator):
    noise: float
    values: np.ndarray
    """The optimal values by (steps left, state), or in one row without a time limit."""

    def estimate_value(self, game: SimulatorGame, position: SimulationState, rng: Random) -> float:
        relative_error = (
            shift_right(derive_key(to_scalar64(game.decision_key[0]), position.state), 11) * 2.0**-52 - 1.0
        )
        exact_value = to_scalar64(self.values[min(position.steps_left, len(self.values) - 1), position.state])
        return exact_value * (1.0 + self.noise * relative_error)
