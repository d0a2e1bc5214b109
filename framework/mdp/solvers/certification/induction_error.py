"""Certification of values that backward induction computed in double precision."""

import numpy as np

from framework.core.jit.kernel import Kernel
from framework.core.numerics.bits import assume_non_negative
from framework.mdp.model.sparse_model import SparseModel
from framework.mdp.solvers.bellman import EPSILON
from framework.mdp.solvers.certification.enclosure import RELATIVE_ACCURACY, compute_allowed_errors


def is_induction_accurate(
    model: SparseModel,
    discount: float,
    values: np.ndarray,
    bound: float,
    is_required: np.ndarray,
    weights: np.ndarray | None = None,
) -> bool:
    """Whether `values` by [steps taken, state] are accurate in the states that `is_required` marks.

    `bound` is their uniform error bound. They are optimal, or else those of the policy `weights`.
    """
    first = model.first_outcome if weights is None else model.first_outcome[model.first_pair]
    rounding, time_limit = (int(np.diff(first).max()) + 4) * EPSILON, len(values) - 1
    if time_limit * rounding <= RELATIVE_ACCURACY and not model.has_mixed_signs():
        return True
    smallest_rewards = model.reduce_pairs(np.minimum, np.abs(model.expected_reward))
    allowed = compute_allowed_errors(model, np.abs(values[:-1]).min(axis=0), smallest_rewards)
    if (bound <= allowed[is_required]).all():
        return True
    errors, magnitudes = np.zeros((2, *values.shape))
    policy = np.zeros((0, 0)) if weights is None else np.ascontiguousarray(weights, float)
    for step in reversed(range(time_limit)):
        _propagate_errors(model, float(discount), rounding, policy, step, values, errors, magnitudes)
    return bool((errors <= compute_allowed_errors(model, values, magnitudes))[:, is_required].all())


@Kernel
def _propagate_errors(
    model: SparseModel,
    discount: float,
    rounding: float,
    weights: np.ndarray,
    step: int,
    values: np.ndarray,
    errors: np.ndarray,
    magnitudes: np.ndarray,
) -> None:
    """Fill row `step` of `errors` and `magnitudes` by running error analysis. Empty `weights` mean greedy."""
    for state in range(values.shape[1]):
        best = -np.inf
        for pair in range(model.first_pair[state], model.first_pair[state + 1]):
            expected_value, expected_size, expected_error = 0.0, 0.0, 0.0
            for outcome in range(model.first_outcome[pair], model.first_outcome[pair + 1]):
                probability = model.probability[outcome]
                successor = assume_non_negative(model.successor[outcome])
                expected_value += probability * values[step + 1, successor]
                expected_size += probability * abs(values[step + 1, successor])
                expected_error += probability * errors[step + 1, successor]
            action_value = model.expected_reward[pair] + discount * expected_value
            magnitude = abs(model.expected_reward[pair]) + discount * expected_size
            error = rounding * magnitude + discount * expected_error
            if len(weights) > 0:
                weight = weights[min(step, len(weights) - 1), pair]
                errors[step, state] += weight * error
                magnitudes[step, state] += weight * magnitude
            else:
                errors[step, state] = max(errors[step, state], action_value - values[step, state] + error)
                if action_value > best:
                    best, magnitudes[step, state] = action_value, magnitude
