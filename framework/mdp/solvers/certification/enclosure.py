"""Lower and upper bounds on each state's value, in the lowest precision that makes them tight.

A lower bound is the value when every reward is reduced by a margin that exceeds the rounding error of its
backup, and an upper bound when it is increased. Margins are local, so a large value in one state does not
affect the accuracy of the states that avoid it.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from framework.core.errors import RegretlabError
from framework.mdp.model.reachability import find_nonterminating_states
from framework.mdp.model.sparse_model import NO_PAIR, SparseModel
from framework.mdp.solvers.bellman import EPSILON
from framework.mdp.solvers.certification.precision import MARGIN_FACTOR, Backups, use_precision
from framework.mdp.solvers.linear_systems import (
    IllConditionedError,
    LinearSolver,
    create_double_solver,
    create_elimination_solver,
)

DISCOUNT_HINT = "Use a discount below 1, or set env.time_limit."
RELATIVE_ACCURACY = 1e-9
_MIN_SCALE = 1e-270
_DIGITS = None, 38, 76, 152, 304, 608


class NoFiniteValueError(RegretlabError):
    """At discount 1, a sum of rewards has no finite limit."""

    def __init__(self, state: int, reason: str) -> None:
        super().__init__(f"At discount 1, from state {state} {reason}. {DISCOUNT_HINT}")
        self.state, self.reason = state, reason

    def __reduce__(self) -> tuple[type, tuple[int, str]]:
        return NoFiniteValueError, (self.state, self.reason)


class MDPSolution(NamedTuple):
    """The result of a solver."""

    values: np.ndarray
    """The optimal values, of shape (1, states), or (time_limit + 1, states) by steps taken."""
    policy: np.ndarray
    """Indices into `model.action`, of shape (1, states) or (time_limit, states); -1 if terminal."""
    bound: float
    """A bound on the absolute error of every value, rounding included."""
    sweeps: float
    """The work done, in backups of all state-action pairs."""


def get_smallest_reward(model: SparseModel) -> float:
    magnitudes = np.abs(model.expected_reward)
    return float(magnitudes.min(where=magnitudes > 0, initial=magnitudes.max()))


def compute_allowed_errors(model: SparseModel, values: np.ndarray, magnitudes: np.ndarray) -> np.ndarray:
    """Return `RELATIVE_ACCURACY` of each value, and infinity for terminal states, which are exact.

    `magnitudes` are at most the sums of the absolute terms of the values' backups. Where those terms cancel
    to less than the smallest nonzero reward, the error is relative to that reward.
    """
    scale = np.maximum(
        np.abs(values), np.clip(magnitudes, _MIN_SCALE, get_smallest_reward(model) + _MIN_SCALE)
    )
    return np.where(model.get_terminal_mask(), np.inf, RELATIVE_ACCURACY * scale)


def compute_magnitudes(
    model: SparseModel, discount: float, values: np.ndarray, policy: np.ndarray
) -> np.ndarray:
    """Return |r| + discount P |values| for the pair that `policy` takes in each state."""
    return (
        np.abs(model.expected_reward[policy])
        + discount * (model.get_transition_matrix() @ np.abs(values))[policy]
    )


def enclose_stationary(
    model: SparseModel, discount: float, policy: np.ndarray, tolerance: float | None = None
) -> MDPSolution:
    """Solve by policy iteration from `policy`, which must terminate if `discount` is 1."""
    search = _PolicySearch(model, discount)
    lower_policy, upper_policy = policy.copy(), None
    for digits in _DIGITS:
        with use_precision(model, discount, digits) as backups, suppress(IllConditionedError):
            lower = search.find_bound(
                backups, -1, lower_policy, backups.convert_numbers(np.zeros(model.state_count))
            )
            upper_policy = lower_policy.copy() if upper_policy is None else upper_policy
            upper = search.find_bound(backups, 1, upper_policy, lower)
            values, errors = _compute_midpoints(lower, upper)
            magnitudes = compute_magnitudes(model, discount, values, lower_policy)
            if _is_accurate(model, values, errors, magnitudes, tolerance):
                return MDPSolution(values[None], lower_policy[None], float(errors.max()), search.sweeps)
    if search.loop_state is not None:
        raise NoFiniteValueError(search.loop_state, "the rewards of a nonterminating cycle cancel")
    raise RegretlabError(f"The values cannot be certified with {_DIGITS[-1]} digits. {DISCOUNT_HINT}")


def enclose_finite_horizon(
    model: SparseModel,
    discount: float,
    time_limit: int,
    weights: np.ndarray | None = None,
    tolerance: float | None = None,
) -> MDPSolution:
    """Run backward induction in extended precision: greedy, or under `weights` by [steps taken, pair]."""
    values, errors, magnitudes = np.zeros((3, time_limit + 1, model.state_count))
    policy = np.full((time_limit, model.state_count), NO_PAIR, np.int32)
    for attempt, digits in enumerate(_DIGITS[1:], 1):
        with use_precision(model, discount, digits) as backups:
            zeros = lower = upper = backups.convert_numbers(np.zeros(model.state_count))
            for step in reversed(range(time_limit)):
                action_values, margins = backups.compute_action_values(lower)
                lower_terms = action_values - margins
                upper_terms = np.add(*backups.compute_action_values(upper))
                terms = lower_terms, upper_terms, margins / backups.relative_margin
                if weights is None:
                    policy[step] = model.find_best_pairs(lower_terms)
                    lower, upper = (model.reduce_pairs(np.maximum, term) for term in terms[:2])
                    magnitudes[step] = terms[2][policy[step]]
                else:
                    row = backups.convert_numbers(weights[min(step, len(weights) - 1)])
                    lower, upper, magnitudes[step] = (
                        model.reduce_pairs(np.add, row * term) for term in terms
                    )
                values[step], errors[step] = _compute_midpoints(lower + zeros, upper + zeros)
        if _is_accurate(model, values, errors, magnitudes, tolerance):
            return MDPSolution(values, policy, float(errors.max()), 2 * attempt * time_limit)
    raise RegretlabError(f"The values cannot be certified with {_DIGITS[-1]} digits.")


def _compute_midpoints(lower: np.ndarray, upper: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a double within each interval, 0 where it contains 0, and a bound on its error."""
    lower, upper = lower.astype(float), upper.astype(float)
    if not (np.isfinite(lower).all() and np.isfinite(upper).all()):
        raise RegretlabError(f"Some value overflows double precision. {DISCOUNT_HINT}")
    values = np.where((lower <= 0) & (upper >= 0), 0.0, (lower + upper) / 2)
    errors = np.maximum(upper - values, values - lower) * (1 + 4 * EPSILON) + EPSILON * np.abs(values)
    return values, errors


def _is_accurate(
    model: SparseModel,
    values: np.ndarray,
    errors: np.ndarray,
    magnitudes: np.ndarray,
    tolerance: float | None,
) -> bool:
    if tolerance is None:
        return bool((errors <= compute_allowed_errors(model, values, magnitudes)).all())
    size = np.max(np.abs(values) - errors)
    if tolerance < 2 * EPSILON * size:
        raise RegretlabError(
            f"tolerance={tolerance:g} cannot be certified: with values up to {size:.3g}, "
            f"double precision allows {2 * EPSILON * size:.2g}."
        )
    return bool(errors.max() <= tolerance)


class _PolicySearch:
    """Policy iteration on a model whose rewards are shifted by their margins."""

    def __init__(self, model: SparseModel, discount: float) -> None:
        self.model, self.discount = model, discount
        self.live_states = np.flatnonzero(~model.get_terminal_mask())
        self.sweeps = 0
        self.loop_state: int | None = None
        """A state in a cycle whose gain the last search could not distinguish from zero."""

    def find_bound(self, backups: Backups, sign: int, policy: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return a lower bound on the value of `policy` for `sign` -1, and an upper bound on V* for 1.

        `policy` is improved in place, and `values` is an initial estimate. On return the policy's backup
        increases the lower bound, and every backup decreases the upper bound, by more than its rounding error.
        """
        model, pair_states, visited = self.model, self.model.get_pair_states(), set()
        self.loop_state = None
        while (key := hash(policy.tobytes())) not in visited:
            visited.add(key)
            values = self.evaluate_policy(backups, sign, policy, values)
            action_values, margins = backups.compute_action_values(values)
            surplus = action_values - values[pair_states] + sign * margins - margins / 2
            self.sweeps += 1
            is_improvable = model.reduce_pairs(np.maximum, surplus) > 0
            if not is_improvable.any():
                return values
            candidate = np.where(is_improvable, model.find_best_pairs(surplus), policy)
            if (
                self.discount == 1
                and (is_nonterminating := find_nonterminating_states(model, candidate)).any()
            ):
                if sign < 0:
                    raise NoFiniteValueError(
                        int(is_nonterminating.argmax()), "a nonterminating cycle has unbounded reward"
                    )
                self.loop_state = int(is_nonterminating.argmax())
                break
            policy[:] = candidate
        raise IllConditionedError("Policy iteration cannot separate the actions in this precision.")

    def evaluate_policy(
        self, backups: Backups, sign: int, policy: np.ndarray, values: np.ndarray
    ) -> np.ndarray:
        """Return values whose residual under `policy` is within a quarter of each state's margin."""
        from scipy.sparse import eye_array

        live, pairs = self.live_states, policy[self.live_states]
        chain = backups.select_pairs(pairs)
        system = (
            eye_array(len(live), format="csr")
            - self.discount * self.model.get_transition_matrix()[pairs][:, live]
        )
        solve = create_double_solver(system)
        try:
            return self.refine_values(
                chain, sign, values, lambda target: chain.convert_numbers(solve(target.astype(float)))
            )
        except IllConditionedError:
            if not chain.is_extended:
                raise
        return self.refine_values(chain, sign, values, self.factorise_chain(chain))

    def refine_values(self, chain: Backups, sign: int, values: np.ndarray, solve: LinearSolver) -> np.ndarray:
        """Run iterative refinement. Residuals within rounding error are dropped, or they mask smaller ones."""
        values, live = values.copy(), self.live_states
        previous_norm, stall_count = None, 0
        while stall_count < 3:
            action_values, margins = chain.compute_action_values(values)
            residuals = action_values - values[live] + sign * margins
            sizes = np.abs(residuals)
            if (4 * sizes <= margins).all():
                return values
            is_significant = MARGIN_FACTOR * sizes > margins
            norm = sizes[is_significant].max()
            values[live] += norm * solve(np.where(is_significant, residuals, 0 * norm) / norm)
            if previous_norm is not None and 100 * norm > previous_norm:
                stall_count += 1
            previous_norm = norm if previous_norm is None else min(norm, previous_norm)
        raise IllConditionedError("Iterative refinement does not converge in this precision.")

    def factorise_chain(self, chain: Backups) -> LinearSolver:
        indices = np.full(self.model.state_count, -1)
        indices[self.live_states] = np.arange(len(self.live_states))
        sources = np.repeat(np.arange(len(chain.reward)), np.diff(chain.first_outcome))
        rows: list[dict] = [{} for _ in chain.reward]
        exits = [1 - chain.discount] * len(rows)
        for source, target, probability in zip(
            sources.tolist(),
            indices[chain.successor].tolist(),
            chain.discount * chain.probability,
            strict=True,
        ):
            if target < 0:
                exits[source] += probability
            elif target != source:
                rows[source][target] = rows[source].get(target, 0) + probability
        return create_elimination_solver(rows, exits)
