"""The checks of user components that all algorithm families share."""

import copy
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from framework.core.component import Component, get_display_name
from framework.core.errors import ComponentError

_MAX_STANDARD_ERRORS = 6.0
type RunTrace = tuple[np.ndarray, np.ndarray]
"""Counts of completed steps, and a matrix of observations with a column for each count."""


def require(condition: object, message: str) -> None:
    """Raise `ComponentError(message)` unless `condition` is true."""
    if not condition:
        raise ComponentError(message)


def check_repeatability[C: Component](
    component: C,
    compute_outcomes: Callable[[C, range], ArrayLike],
    trace_run: Callable[[C, int], RunTrace],
    compare_compiled: bool = True,
    reported_component: Component | None = None,
    atol: float = 1e-12,
) -> None:
    """Raise `ComponentError` unless a run gives the same outcomes alone as in a block, and compiled as interpreted.

    Args:
        component: The component to run.
        compute_outcomes: Returns a matrix with a column for each of the given runs.
        trace_run: Replays one run, to locate the first step that differs.
        compare_compiled: Whether to compare the compiled outcomes with the interpreted ones.
        reported_component: The nested component that the error names, if not `component`.
        atol: The absolute tolerance between compiled and interpreted outcomes.
    """
    name, interpreted = get_display_name(reported_component or component), copy.copy(component)
    vars(interpreted)["is_compiled"] = False
    outcomes = np.array(compute_outcomes(interpreted, range(3)))
    require(
        np.array_equal(outcomes[:, 2:], compute_outcomes(interpreted, range(2, 3))),
        f"{name} gave two results for one run. Draw only from `rng`, and keep state only in "
        "the memory that is passed to its methods.",
    )
    if not (compare_compiled and component.is_compiled):
        return
    run = _find_first_difference(outcomes, np.array(compute_outcomes(component, range(3))), atol)
    if run is not None:
        (step_counts, expected), (_, actual) = trace_run(interpreted, run), trace_run(component, run)
        index = _find_first_difference(expected, actual, atol)
        location = "in its final metrics" if index is None else f"by step {step_counts[index] - 1}"
        raise ComponentError(
            f"{name} gives different results compiled and interpreted, first in run {run}, {location}. Compiled "
            "integers wrap at 2**63, and compiled floating point can round a near tie the other way."
        )


def _find_first_difference(expected: np.ndarray, actual: np.ndarray, atol: float) -> int | None:
    """Return the index of the first column in which the two matrices differ."""
    [columns] = np.nonzero(~np.isclose(expected, actual, rtol=1e-9, atol=atol).all(axis=0))
    return int(columns[0]) if len(columns) else None


def check_rewards(env: Component, arm: int, rewards: np.ndarray, means: np.ndarray) -> None:
    """Raise `ComponentError` unless the average of `rewards` matches that of `means` within sampling error."""
    require(
        is_mean_plausible(rewards, means),
        f"{get_display_name(env)} gives arm {arm} a mean of {means.mean():.4g}, "
        f"but {len(rewards):,} of its rewards average {rewards.mean():.4g}. "
        "Regret is computed from the means, so it would be wrong.",
    )


def is_mean_plausible(rewards: np.ndarray, means: np.ndarray, allow_heavy_tail: bool = True) -> bool:
    """Return whether `rewards` average within six standard errors of `means`, plus a heavy-tail allowance."""
    residuals = rewards - means
    # The second term allows for rare large rewards that the sample has missed.
    tolerance = _MAX_STANDARD_ERRORS * residuals.std() / np.sqrt(len(residuals))
    tolerance += 0.01 * max(np.abs(means).mean(), not rewards.any())
    if allow_heavy_tail:
        tolerance += _bound_unsampled_tail(-np.sign(residuals.mean()) * residuals)
    return bool(abs(residuals.mean()) <= tolerance)


def _bound_unsampled_tail(values: np.ndarray) -> float:
    """Return how far a power-law upper tail may raise the true mean above the mean of `values`.

    The tail index is Hill's estimate, less three standard errors. Above 2 the variance is finite, and the
    standard error of the mean already covers the tail; at 1 or below, no mean can be ruled out.
    """
    tail_count = int(len(values) ** 0.6)
    threshold, *_ = tail = np.sort(values - np.median(values))[-tail_count - 1 :]
    if threshold <= 0:
        return 0.0
    inverse_index = np.log(tail[1:] / threshold).mean() * (1 + 3 / np.sqrt(tail_count))
    if inverse_index <= 0.5:
        return 0.0
    expected_tail_mean = threshold / (1 - inverse_index) if inverse_index < 1 else np.inf
    return max(0.0, expected_tail_mean - tail[1:].mean()) * tail_count / len(values)
