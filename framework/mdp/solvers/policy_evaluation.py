"""Exact evaluation of a policy, given as the probability of each pair."""

from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from framework.core.jit.kernel import Kernel
from framework.core.numerics.bits import assume_non_negative
from framework.mdp.model.reachability import build_state_graph, compute_distances
from framework.mdp.model.sparse_model import SparseModel
from framework.mdp.solvers.bellman import EPSILON
from framework.mdp.solvers.certification.enclosure import (
    RELATIVE_ACCURACY,
    compute_allowed_errors,
    compute_magnitudes,
    enclose_finite_horizon,
    enclose_stationary,
    get_smallest_reward,
)
from framework.mdp.solvers.certification.induction_error import is_induction_accurate
from framework.mdp.solvers.linear_systems import IllConditionedError, create_double_solver

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_MAX_DENSE_STATES = 600


class PolicyValues(NamedTuple):
    values: np.ndarray
    """The values, of shape (1, states), or (time_limit + 1, states) by steps taken.

    At discount 1 a value is NaN if the policy can receive nonzero rewards for ever.
    """
    bound: float


def evaluate_policy(
    model: SparseModel, weights: np.ndarray, discount: float, time_limit: int | None = None
) -> PolicyValues:
    """Return values that are each within `compute_allowed_errors` of the exact one.

    `weights` is [steps taken, pair]; its last row applies to all later steps.
    """
    return _evaluate_states(
        model, np.atleast_2d(weights), discount, time_limit, np.ones(model.state_count, bool)
    )


def _evaluate_states(
    model: SparseModel, weights: np.ndarray, discount: float, time_limit: int | None, is_required: np.ndarray
) -> PolicyValues:
    """Evaluate a policy, with relative accuracy only in the states of the mask `is_required`."""
    if time_limit:
        return _evaluate_finite_horizon(model, weights, discount, time_limit, is_required)
    has_reward = model.reduce_pairs(np.logical_or, (weights[0] > 0) & (model.expected_reward != 0))
    predecessors, offsets = build_state_graph(model, weights[0] > 0).T, np.zeros(model.state_count)
    is_unknown = np.isfinite(compute_distances(predecessors, has_reward))
    if discount == 1:
        is_divergent = np.isfinite(
            compute_distances(predecessors, _find_recurrent_states(predecessors.T) & has_reward)
        )
        offsets[is_divergent], is_unknown = np.nan, is_unknown & ~is_divergent
    if not is_unknown.any():
        return PolicyValues(offsets[None], 0.0)
    chain = model.restrict_to_policy(weights[0] * is_unknown[model.get_pair_states()])
    policy = chain.find_best_pairs(chain.expected_reward)
    with suppress(IllConditionedError):
        values, bound = estimate_values(chain, discount)
        magnitudes = compute_magnitudes(chain, discount, values[0], policy)
        if (bound <= compute_allowed_errors(chain, values[0], magnitudes)[is_required]).all():
            return PolicyValues(values + offsets, bound)
    solution = enclose_stationary(chain, discount, policy)
    return PolicyValues(solution.values + offsets, solution.bound)


def _evaluate_finite_horizon(
    model: SparseModel, weights: np.ndarray, discount: float, time_limit: int, is_required: np.ndarray
) -> PolicyValues:
    values, largest_reward = np.zeros((time_limit + 1, model.state_count)), 0.0
    for step in reversed(range(time_limit)):
        row = weights[min(step, len(weights) - 1)]
        largest_reward = max(
            largest_reward, _back_up_policy(model, row, discount, values[step + 1], values[step])
        )
    rounding = time_limit * (int(np.diff(model.first_outcome[model.first_pair]).max()) + 4) * EPSILON
    bound = rounding * max(largest_reward, float(np.abs(values).max()))
    if is_induction_accurate(model, discount, values, bound, is_required, weights):
        return PolicyValues(values, bound)
    solution = enclose_finite_horizon(model, discount, time_limit, weights)
    return PolicyValues(solution.values, solution.bound)


def estimate_values(chain: SparseModel, discount: float) -> PolicyValues:
    """Solve a Markov chain in double precision, with one error bound for all states.

    At `discount` 1 the chain must terminate. Raises `IllConditionedError` if no bound can be certified.
    """
    from scipy.sparse import eye_array

    is_live, values = ~chain.get_terminal_mask(), np.zeros(chain.state_count)
    system = eye_array(chain.pair_count, format="csr") - discount * chain.get_transition_matrix()[:, is_live]
    solve, rounding = create_double_solver(system), (int(np.diff(chain.first_outcome).max()) + 4) * EPSILON
    values[is_live] = solution = solve(chain.expected_reward)
    error = np.abs(chain.expected_reward - system @ solution).max() + rounding * np.abs(solution).max()
    if discount < 1:
        return PolicyValues(values[None], float(error / (1 - discount)))
    steps = solve(np.ones(chain.pair_count))
    drift = (system @ steps).min() - rounding * np.abs(steps).max()
    if not drift > 0.5:
        raise IllConditionedError("A policy's expected episode length exceeds the range of double precision.")
    return PolicyValues(values[None], float(error * steps.max() / drift))


def _find_recurrent_states(chain: csr_array) -> np.ndarray:
    from scipy.sparse.csgraph import connected_components

    label = connected_components(chain, connection="strong")[1]
    source, target = (label[end] for end in chain.nonzero())
    return ~np.isin(label, source[source != target])


def average_over_start(model: SparseModel, values: np.ndarray) -> float:
    """Return the mean of `values` under the start distribution. Other states may be NaN."""
    is_start = model.start > 0
    return float((model.start[is_start] * values[is_start]).sum())


def compute_start_value(
    model: SparseModel, weights: np.ndarray, discount: float, time_limit: int | None
) -> float:
    """Return a policy's expected return from the start. This is fast enough for every learner checkpoint.

    The result is NaN if the policy can receive nonzero rewards for ever at discount 1.
    """
    if not time_limit and discount < 1 and model.state_count <= _MAX_DENSE_STATES:
        system, values = np.zeros((model.state_count, model.state_count)), np.zeros((model.state_count, 2))
        value, magnitude = _solve_dense(model, weights[0], discount, system, values)
        scale = 16 * EPSILON * magnitude / (1 - discount) / RELATIVE_ACCURACY
        if scale <= abs(value) or scale <= min(magnitude, get_smallest_reward(model)):
            return value
    evaluation = _evaluate_states(model, np.atleast_2d(weights), discount, time_limit, model.start > 0)
    return average_over_start(model, evaluation.values[0])


@Kernel
def _back_up_policy(
    model: SparseModel, weights: np.ndarray, discount: float, next_values: np.ndarray, values: np.ndarray
) -> float:
    """Add the backup of `next_values` to `values`, and return the largest absolute weighted reward."""
    largest_reward = 0.0
    for state in range(len(values)):
        for pair in range(model.first_pair[state], model.first_pair[state + 1]):
            if weights[pair] > 0:
                expected_value = 0.0
                for outcome in range(model.first_outcome[pair], model.first_outcome[pair + 1]):
                    expected_value += model.probability[outcome] * next_values[model.successor[outcome]]
                values[state] += weights[pair] * (model.expected_reward[pair] + discount * expected_value)
                largest_reward = max(largest_reward, weights[pair] * abs(model.expected_reward[pair]))
    return largest_reward


@Kernel
def _solve_dense(
    model: SparseModel, weights: np.ndarray, discount: float, system: np.ndarray, values: np.ndarray
) -> tuple[float, float]:
    """Return the expected discounted sums of r and of |r| from the start; `values` has a column for each.

    This is Gaussian elimination of I - discount P, which is diagonally dominant and so needs no pivoting.
    """
    states = len(values)
    for state in range(states):
        system[state, state] = 1.0
        for pair in range(model.first_pair[state], model.first_pair[state + 1]):
            values[state, 0] += weights[pair] * model.expected_reward[pair]
            values[state, 1] += weights[pair] * abs(model.expected_reward[pair])
            for outcome in range(model.first_outcome[pair], model.first_outcome[pair + 1]):
                system[state, model.successor[outcome]] -= (
                    discount * weights[pair] * model.probability[outcome]
                )
        for pivot in range(state):
            if system[state, pivot] != 0:
                factor = system[state, pivot] / system[pivot, pivot]
                values[state, 0] -= factor * values[pivot, 0]
                values[state, 1] -= factor * values[pivot, 1]
                for column in range(pivot + 1, states):
                    system[state, assume_non_negative(column)] -= (
                        factor * system[pivot, assume_non_negative(column)]
                    )
    total_value, total_magnitude = 0.0, 0.0
    for state in range(states - 1, -1, -1):
        value, magnitude = values[state, 0], values[state, 1]
        for column in range(state + 1, states):
            value -= system[state, column] * values[column, 0]
            magnitude -= system[state, column] * values[column, 1]
        values[state, 0], values[state, 1] = value / system[state, state], magnitude / system[state, state]
        total_value += model.start[state] * values[state, 0]
        total_magnitude += model.start[state] * values[state, 1]
    return total_value, total_magnitude
