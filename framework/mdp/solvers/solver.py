"""The base class of exact solvers: the stopping rule that certifies the values which a subclass iterates."""

import math
from collections.abc import Callable, Generator
from contextlib import suppress

import numpy as np

from framework.core.component import Agent, Count, Positive
from framework.core.errors import ConfigError, RegretlabError
from framework.mdp.model.sparse_model import NO_PAIR, SparseModel
from framework.mdp.solvers.bellman import BellmanSweeper
from framework.mdp.solvers.certification.enclosure import (
    MDPSolution,
    compute_allowed_errors,
    compute_magnitudes,
    enclose_stationary,
)
from framework.mdp.solvers.linear_systems import IllConditionedError
from framework.mdp.solvers.policy_evaluation import estimate_values
from framework.mdp.solvers.policy_improvement import make_policy_proper
from framework.mdp.solvers.undiscounted import CollapsedModel, compute_error_amplification

RELATIVE_TOLERANCE = 1e-11
SWEEP_BUDGET = 1500
"""The number of sweeps after which solving a policy's linear equations is cheaper than sweeping."""

type SweepCallback = Callable[[float, np.ndarray], None]
"""Receives the number of sweeps so far, and the current values."""
type ValueGenerator = Generator[np.ndarray, tuple[np.ndarray, float, float]]
"""Yields values V. It receives their Bellman backup T V, the span of T V - V, and the target span."""


class MDPSolver(Agent):
    """An exact solver. `tolerance` is the absolute error allowed in any value.

    By default each value has a relative error of at most 1e-9. Below discount 1 the bound is MacQueen's
    (1966), and values are shifted to the midpoint of his interval. Where one bound for all states is too
    loose, policy iteration finishes with a bound for each state, in extended precision if necessary.
    """

    tolerance: Positive | None = None
    max_sweeps: Count = 1_000_000

    def iterate_values(self, sweeper: BellmanSweeper) -> ValueGenerator:
        """Yield successive approximations of V*, until the caller has certified one."""
        raise NotImplementedError("a solver must define iterate_values")

    def check_compatibility(self, model: SparseModel, time_limit: int | None) -> None:
        """Raise `ConfigError` if this solver does not support `model` with `time_limit`."""
        if time_limit:
            raise ConfigError("", "does not support env.time_limit. Use backward_induction.")

    def solve(
        self,
        model: SparseModel,
        discount: float,
        time_limit: int | None = None,
        callback: SweepCallback = lambda *_: None,
    ) -> MDPSolution:
        """Compute the optimal values and an optimal policy.

        Args:
            model: The transition table, such as `Sailing().model`.
            discount: The discount factor, in [0, 1].
            time_limit: The number of steps of a finite-horizon objective, or None.
            callback: Called with the sweep count and the current values after each iteration.

        Returns:
            `(values, policy, bound, sweeps)`; see `MDPSolution` for the shapes.

        Raises:
            ConfigError: The solver does not support this model or time limit.
            RegretlabError: A value is not finite, or `max_sweeps` or the precision prevents certification.
        """
        self.check_compatibility(model, time_limit)

        if discount < 1:
            return self.solve_stationary(BellmanSweeper(model, discount), callback)
        collapsed = CollapsedModel.from_model(model)
        merged = collapsed.merged_into
        solution = self.solve_stationary(
            BellmanSweeper(collapsed.model, 1.0), lambda sweeps, values: callback(sweeps, values[merged])
        )
        return solution._replace(
            values=solution.values[:, merged], policy=collapsed.lift_policy(solution.policy[0])[None]
        )

    def solve_stationary(self, sweeper: BellmanSweeper, callback: SweepCallback) -> MDPSolution:
        solution = None
        with suppress(IllConditionedError):
            solution = self.iterate_to_uniform_bound(sweeper, callback)
        if solution is None:
            policy = _find_initial_policy(sweeper)
            solution = enclose_stationary(sweeper.model, sweeper.discount, policy, self.tolerance)
            solution = solution._replace(sweeps=sweeper.sweeps + solution.sweeps)
        callback(solution.sweeps, solution.values[0])
        return solution

    def iterate_to_uniform_bound(
        self, sweeper: BellmanSweeper, callback: SweepCallback
    ) -> MDPSolution | None:
        """Iterate until one error bound suffices for every state. Return None if rounding prevents that."""
        model, discount = sweeper.model, sweeper.discount
        factor = 1 / (1 - discount) if discount < 1 else 1.0
        iterates, retry_below, required = self.iterate_values(sweeper), math.inf, math.inf
        values = next(iterates)
        while True:
            callback(sweeper.sweeps, values)
            backup = np.empty(model.state_count)
            min_change, max_change, max_magnitude = sweeper.sweep_greedy(values, backup)
            rounding = sweeper.bound_rounding_error(max_magnitude + max(-min_change, max_change))
            residual = (
                discount * (max_change - min_change) / 2 if discount < 1 else max(-min_change, max_change)
            )
            shift = discount * factor * (max_change + min_change) / 2 if discount < 1 else 0.0
            rounding += sweeper.bound_rounding_error(abs(shift)) / factor
            is_stationary = residual <= 4 * rounding
            target = self.tolerance or min(RELATIVE_TOLERANCE * max_magnitude, required)
            is_candidate = is_stationary or factor * residual <= target
            if discount == 1 and (is_candidate := is_stationary or (is_candidate and residual < retry_below)):
                factor = compute_error_amplification(sweeper, values, residual + rounding)
                retry_below = residual / 2
            if is_candidate:
                bound = factor * (residual + rounding) if factor < math.inf else math.inf
                estimate = (
                    np.where(model.get_terminal_mask(), 0.0, backup + shift) if discount < 1 else values
                )
                required = self.tolerance or _compute_required_bound(sweeper, estimate)
                if bound <= required and (is_stationary or bound <= target):
                    return MDPSolution(estimate[None], sweeper.policy[None], bound, sweeper.sweeps)
                if is_stationary or (
                    factor * rounding > required and residual <= RELATIVE_TOLERANCE * max_magnitude
                ):
                    return None
                factor = factor if factor < math.inf else 1.0
            if sweeper.sweeps >= self.max_sweeps:
                raise RegretlabError(
                    f"No certified answer after max_sweeps={self.max_sweeps:,}: a sweep still changes values "
                    f"by {max(-min_change, max_change):.3g}. Raise max_sweeps or tolerance, or use policy_iteration."
                )
            values = iterates.send((backup, max_change - min_change, max(target / factor, rounding)))


def _compute_required_bound(sweeper: BellmanSweeper, values: np.ndarray) -> float:
    magnitudes = compute_magnitudes(sweeper.model, sweeper.discount, values, sweeper.policy)
    return float(compute_allowed_errors(sweeper.model, values, magnitudes).min())


def _find_initial_policy(sweeper: BellmanSweeper) -> np.ndarray:
    """Improve the last greedy policy by sweeps, which are far cheaper than policy iteration's rounds.

    States whose values are below the uniform error bound may have had arbitrary actions until now.
    """
    model = sweeper.model

    def get_proper_policy() -> np.ndarray:
        policy = np.where(
            sweeper.policy == NO_PAIR, model.find_best_pairs(model.expected_reward), sweeper.policy
        )
        return make_policy_proper(model, policy) if sweeper.discount == 1 else policy

    with suppress(IllConditionedError):
        chain = model.restrict_to_policy(model.to_pair_probabilities(get_proper_policy()))
        values = estimate_values(chain, sweeper.discount).values[0]
        sweep_limit = sweeper.sweeps + SWEEP_BUDGET
        while sweeper.sweeps < sweep_limit:
            previous = values.copy()
            sweeper.sweep_in_place(values, 4)
            if (np.abs(values - previous) <= sweeper.bound_rounding_error(4.0) * np.abs(values)).all():
                break
    return get_proper_policy()
