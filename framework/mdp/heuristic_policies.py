"""Heuristic policies: fixed policies that can act, guide a rollout and be evaluated exactly."""

import dataclasses
from typing import Any

import numpy as np

from framework.core.component import Agent, get_display_name
from framework.core.component_errors import wrap_component_error
from framework.core.errors import ComponentError, ConfigError, format_suggestions
from framework.core.numerics.random import Random
from framework.games.game import State
from framework.mdp.environment import MDP, Action, Label, Simulator, TabularMDP
from framework.mdp.hedging import ContinuousHedging, Hedging
from framework.mdp.model.sparse_model import SUM_TOLERANCE
from framework.mdp.problem import MDPProblem
from framework.mdp.sailing import EAST_STEPS, NORTH_STEPS, Sailing
from framework.mdp.solvers.solver import MDPSolver


class RuleOfThumb(Agent):
    """The base class of heuristic policies. A subclass defines `choose`.

    In a tabular MDP, `choose` is called once for each state, and the resulting policy runs compiled.
    """

    def choose(self, env: Any, state: State) -> Label:
        """Choose an action.

        Args:
            env: The environment.
            state: A simulator's state or, in a tabular MDP, the result of `env.describe_state`.

        Returns:
            A legal action. In a tabular MDP, an action name or a dict of names to probabilities that sum to 1.
            Anything else stops the run with a `ComponentError`.
        """
        raise NotImplementedError("a RuleOfThumb subclass must define choose")

    def act(self, simulator: Simulator, state: State, rng: Random) -> Action:
        """Return the action for a simulator that has no transition table."""
        return self.choose(simulator, state)

    def check_compatibility(self, env: MDP) -> None:
        """Raise `ConfigError` if this policy does not support `env`."""

    def compute_pair_probabilities(self, env: TabularMDP) -> np.ndarray:
        """Return the probability of each state-action pair, of shape (pairs,)."""
        model, names = env.model, env.get_action_names()
        first, actions, weights = model.first_pair.tolist(), model.action.tolist(), np.zeros(model.pair_count)
        for state in np.flatnonzero(~model.get_terminal_mask()).tolist():
            legal = {names[actions[pair]]: pair for pair in range(first[state], first[state + 1])}
            try:
                choice = self.choose(env, env.describe_state(state))
                probabilities = choice if isinstance(choice, dict) else {choice: 1.0}
                total = sum(probabilities.values())
                if not (min(probabilities.values()) >= 0 and abs(total - 1) <= SUM_TOLERANCE):
                    raise ComponentError(f"{choice} are not probabilities that sum to 1")
                for name, probability in probabilities.items():
                    if name not in legal:
                        raise ComponentError(
                            f"{name!r} is not legal. {format_suggestions(name, map(str, legal))}"
                        )
                    weights[legal[name]] = probability / total
            except Exception as error:
                raise wrap_component_error(error, f"in state {env.describe_state(state)!r}", self) from error
        return weights


class RandomPolicy(RuleOfThumb, name="random_policy"):
    """The uniform distribution over legal actions."""

    def act(self, simulator: Simulator, state: State, rng: Random) -> Action:
        return simulator.random_action(state, rng)

    def compute_pair_probabilities(self, env: TabularMDP) -> np.ndarray:
        return 1 / np.diff(env.model.first_pair)[env.model.get_pair_states()]


class Myopic(RuleOfThumb, name="myopic"):
    """The action with the maximum expected immediate reward in the table. Ties are broken uniformly."""

    def check_compatibility(self, env: MDP) -> None:
        _require_environment(self, env, TabularMDP, "a tabular MDP")

    def compute_pair_probabilities(self, env: TabularMDP) -> np.ndarray:
        model, pair_states = env.model, env.model.get_pair_states()
        is_best = 1.0 * (
            model.expected_reward == model.reduce_pairs(np.maximum, model.expected_reward)[pair_states]
        )
        return is_best / model.reduce_pairs(np.add, is_best)[pair_states]


class FixedPolicy(RuleOfThumb, name="fixed_policy"):
    """The action listed for each state in `actions`, and `otherwise` in any other."""

    actions: dict[str, Any] = dataclasses.field(default_factory=dict)
    otherwise: Any = None

    def check_compatibility(self, env: MDP) -> None:
        _require_environment(self, env, TabularMDP, "a tabular MDP")
        assert isinstance(env, TabularMDP)
        nonterminal_states = np.flatnonzero(~env.model.get_terminal_mask()).tolist()
        states = {str(env.describe_state(state)) for state in nonterminal_states}
        for name in self.actions.keys() - states:
            raise ConfigError(
                "actions", f"{name!r} is not a state. {format_suggestions(name, sorted(states)[:30])}"
            )
        self.compute_pair_probabilities(env)

    def choose(self, env: Any, state: State) -> Label:
        if (action := self.actions.get(str(state), self.otherwise)) is None:
            raise ComponentError("`actions` has no entry for this state, and `otherwise` is not set")
        return action


class HeadForGoal(RuleOfThumb, name="head_for_goal"):
    """Sailing: the legal leg that ends nearest the goal, at any cost. Ties go to the first heading."""

    def check_compatibility(self, env: MDP) -> None:
        _require_environment(self, env, Sailing, "env=sailing")

    def compute_pair_probabilities(self, env: Sailing) -> np.ndarray:  # type: ignore[override]
        model = env.model
        x, y, _, _ = np.unravel_index(model.get_pair_states(), env.shape)
        dx, dy = env.size - 1 - x - EAST_STEPS[model.action], env.size - 1 - y - NORTH_STEPS[model.action]
        return model.to_pair_probabilities(model.find_best_pairs(-(dx**2 + dy**2)))


class DeltaHedge(RuleOfThumb, name="delta_hedge"):
    """Hedging: hold the Black-Scholes delta, or the nearest holding that is allowed."""

    def check_compatibility(self, env: MDP) -> None:
        _require_environment(self, env, (Hedging, ContinuousHedging), "env=hedging")

    def choose(self, env: Any, state: State) -> Label:
        return env.get_delta(state)


def compute_policy(agent: RuleOfThumb | MDPSolver, problem: MDPProblem) -> np.ndarray:
    """Return pair probabilities by (steps taken, pair), with one row for a stationary policy."""
    if isinstance(agent, MDPSolver):
        return problem.model.to_pair_probabilities(
            agent.solve(problem.model, problem.discount, problem.env.time_limit).policy
        )
    return agent.compute_pair_probabilities(problem.table)[None]


def _require_environment(
    rule: RuleOfThumb, env: MDP, env_type: type | tuple[type, ...], expected: str
) -> None:
    if not isinstance(env, env_type) or (isinstance(env, TabularMDP) and not env.get_table()):
        raise ConfigError("", f"{get_display_name(rule)} requires {expected}.")
