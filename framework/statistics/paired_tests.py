"""Paired comparisons of agents under common random numbers, and their verdicts."""

import itertools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from framework.statistics.intervals import (
    CONFIDENCE,
    UNBOUNDED,
    Bounds,
    Estimate,
    MeanEstimator,
    adjust_confidence_bonferroni,
    estimate_bounded_mean,
    flatten_estimate,
)

UNDECIDED = "cannot be told apart"
_UNSETTLED_SUFFIX = "runs would settle the means"


def get_verdict(estimate: Estimate, threshold: float, above: str, below: str) -> str:
    """Return `above` or `below` if the interval lies on that side of `threshold`, and otherwise `UNDECIDED`."""
    if estimate["low"] is not None and estimate["low"] > threshold:
        return above
    return below if estimate["high"] is not None and estimate["high"] < threshold else UNDECIDED


def compute_unobserved_probability(run_count: int, confidence: float = CONFIDENCE) -> float:
    """Return the upper Clopper-Pearson bound on the probability of an event seen in 0 of `run_count` runs."""
    return -math.expm1(math.log((1 - confidence) / 2) / run_count)


class MetricSample(NamedTuple):
    """One agent's metric by run, with the information needed to bound the effect of unobserved failures."""

    values: np.ndarray
    bounds: Bounds = UNBOUNDED
    worst_case: float | None = None
    """The metric of a run that fails completely. If None, verdicts follow the interval alone."""
    screened_run_count: int = 0
    """The number of runs that were checked for a failure, if it exceeds `len(values)`."""
    estimator: MeanEstimator | None = None
    """If given, it replaces the sample mean."""

    def get_estimator(self) -> MeanEstimator:
        return self.estimator or MeanEstimator.from_values(self.values)

    def compute_required_run_count(self, margin: float) -> int:
        """Return the run count that rules out unobserved failures worsening the mean by `margin`.

        The count is rounded up to two significant digits, and is 0 if the sample is already large enough.
        """
        if self.worst_case is None:
            return 0
        loss = abs(self.worst_case - (self.estimator.mean if self.estimator else float(self.values.mean())))
        if loss * compute_unobserved_probability(max(len(self.values), self.screened_run_count)) < margin:
            return 0
        required = math.ceil(-math.log((1 - CONFIDENCE) / 2) * loss / margin)
        step = 10 ** max(0, len(str(required)) - 2)
        return -(-required // step) * step


def compute_paired_differences(
    values_by_label: Mapping[str, np.ndarray | MetricSample], direction: str, confidence: float = CONFIDENCE
) -> list[dict[str, Any]]:
    """Return a row for each pair of agents, with the mean paired difference `agent` minus `versus`.

    `direction` is `min` or `max`. The intervals have a Bonferroni correction, so they hold simultaneously with
    `confidence`. If unobserved failures of the better agent could reverse a difference, its verdict comes from a
    sign test.
    """
    samples = {
        label: values if isinstance(values, MetricSample) else MetricSample(values)
        for label, values in values_by_label.items()
    }
    pairs = list(itertools.combinations(samples, 2))
    rows = []
    for first_label, second_label in pairs:
        pair_confidence = adjust_confidence_bonferroni(len(pairs), confidence)
        first, second = samples[first_label], samples[second_label]
        bounds = first.bounds[0] - second.bounds[1], first.bounds[1] - second.bounds[0]
        difference = _subtract_samples(first, second).compute_estimate(bounds, pair_confidence)
        above, below = (second_label, first_label) if direction == "min" else (first_label, second_label)
        verdict = get_verdict(difference, 0.0, above=f"{above} is better", below=f"{below} is better")
        winner = samples[above if difference["mean"] > 0 else below]
        if verdict != UNDECIDED and (
            required_run_count := winner.compute_required_run_count(abs(difference["mean"]))
        ):
            wins = {above: first.values > second.values, below: first.values < second.values}
            verdict = f"{_describe_majority(wins, pair_confidence)}; about {required_run_count:,} {_UNSETTLED_SUFFIX}"
        rows.append(
            {
                "agent": first_label,
                "versus": second_label,
                **flatten_estimate("difference", difference),
                "verdict": verdict,
            }
        )
    return rows


def describe_unsettled_verdicts(rows: list[dict[str, Any]]) -> list[str]:
    """Return a note if any row of `compute_paired_differences` has a verdict from the sign test."""
    note = (
        "Where more runs would settle the means, a failure too rare for these runs to show could reverse the "
        "difference, and its interval does not allow for that."
    )
    return [note] * any(row["verdict"].endswith(_UNSETTLED_SUFFIX) for row in rows)


def _subtract_samples(first: MetricSample, second: MetricSample) -> MeanEstimator:
    if first.estimator is None and second.estimator is None:
        return MeanEstimator.from_values(first.values - second.values)
    return first.get_estimator().add_scaled(second.get_estimator(), -1.0)


def _describe_majority(wins_by_label: Mapping[str, np.ndarray], confidence: float) -> str:
    """Return the verdict of a sign test, which rare runs cannot reverse. A tie is a win for neither agent."""
    for label, wins in wins_by_label.items():
        if (estimate_bounded_mean(wins, confidence)["low"] or 0.0) > 0.5:
            return f"{label} is better in most runs"
    return UNDECIDED
