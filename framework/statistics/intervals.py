"""Estimates of means, with their confidence intervals."""

import math
from typing import Any, NamedTuple, TypedDict

import numpy as np

from framework.core.numerics.moments import Moments

CONFIDENCE = 0.95

type Bounds = tuple[float | np.ndarray, float | np.ndarray]
"""The minimum and maximum possible value of a metric: numbers, or arrays with an entry per curve point."""
UNBOUNDED: Bounds = (-math.inf, math.inf)


class Estimate(TypedDict):
    """The mean of `n` independent observations, with its confidence interval. The bounds are None if n = 1."""

    mean: float
    low: float | None
    high: float | None
    n: int


def adjust_confidence_bonferroni(interval_count: int, confidence: float = CONFIDENCE) -> float:
    """Return the confidence level at which `interval_count` intervals hold simultaneously with `confidence`."""
    return 1 - (1 - confidence) / interval_count


def get_normal_quantile(confidence: float) -> float:
    from statistics import NormalDist

    return NormalDist().inv_cdf((1 + confidence) / 2)


def get_pseudo_count(confidence: float) -> float:
    """Return the weight of each of the two pseudo-observations, 0 and 1, of `estimate_bounded_mean`."""
    return get_normal_quantile(confidence) ** 2 / 2


def estimate_bounded_mean(values: np.ndarray, confidence: float = CONFIDENCE) -> Estimate:
    """Estimate the mean of values in [0, 1], with an interval of positive width even if all are equal.

    The mean is the sample mean. The interval is the normal interval after adding z**2 / 2 zeros and as many ones,
    which for binary values is that of Agresti and Coull (1998).
    """
    n, mean = len(values), float(np.mean(values))
    if n == 1:
        return Estimate(mean=mean, low=None, high=None, n=1)
    pseudo_count = get_pseudo_count(confidence)
    padded_count = n + 2 * pseudo_count
    centre = (n * mean + pseudo_count) / padded_count
    variance = (
        float(np.sum((values - centre) ** 2)) + pseudo_count * (centre**2 + (1 - centre) ** 2)
    ) / padded_count
    half_width = get_normal_quantile(confidence) * math.sqrt(variance / padded_count)
    return Estimate(
        mean=mean,
        low=max(0.0, min(centre - half_width, mean)),
        high=min(1.0, max(centre + half_width, mean)),
        n=n,
    )


def get_zero_variance_note(subject: str, cases: str, n: int) -> list[str]:
    """Apply the rule of three: an event that n cases lack has a probability below 3 / n, at 95% confidence."""
    note = f"{subject} with no interval was the same in all {cases}; up to {300 / n:.2g}% may differ."
    return [note] if n > 3 else []


def flatten_estimate(name: str, value: object) -> dict[str, Any]:
    """Convert a metric to table cells. An estimate becomes NAME, NAME_low and NAME_high."""
    if isinstance(value, dict) and "mean" in value:
        return {name: value["mean"], f"{name}_low": value["low"], f"{name}_high": value["high"]}
    return {name: value}


def compute_half_width(moments: Moments, confidence: float = CONFIDENCE) -> np.ndarray:
    """Return the half-width of the Student t interval of each mean, or NaN for a single observation."""
    from scipy.special import stdtrit

    if moments.n < 2:
        return np.full(np.shape(moments.mean), np.nan)
    return stdtrit(moments.n - 1, (1 + confidence) / 2) * np.sqrt(moments.m2 / (moments.n - 1) / moments.n)


def compute_interval(
    moments: Moments,
    bounds: Bounds | None = None,
    skewness: float | np.ndarray = 0.0,
    confidence: float = CONFIDENCE,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the Student t interval of each mean, clipped to `bounds`, or NaN for a single observation.

    `skewness` is that of the mean, not of one observation. The interval is extended on the side of the long
    tail to the score interval, in which the variance grows with the hypothesised mean as it does for a count
    of rare events.
    """
    half_width, (minimum, maximum) = compute_half_width(moments, confidence), bounds or UNBOUNDED
    shift = get_normal_quantile(confidence) * np.abs(skewness) / 2
    extended = half_width * (shift + np.hypot(1.0, shift))
    below, above = np.where(skewness < 0, extended, half_width), np.where(skewness > 0, extended, half_width)
    # A mean can exceed `bounds` by a rounding error, and the interval must still contain it.
    return (
        np.maximum(moments.mean - below, np.minimum(minimum, moments.mean)),
        np.minimum(moments.mean + above, np.maximum(maximum, moments.mean)),
    )


def create_estimate(
    moments: Moments, bounds: Bounds | None = None, skewness: float = 0.0, confidence: float = CONFIDENCE
) -> Estimate:
    if moments.n == 1:
        return Estimate(mean=float(moments.mean), low=None, high=None, n=1)
    low, high = compute_interval(moments, bounds, skewness, confidence)
    return Estimate(mean=float(moments.mean), low=float(low), high=float(high), n=moments.n)


def estimate_mean(
    values: np.ndarray, confidence: float = CONFIDENCE, bounds: Bounds | None = None
) -> Estimate:
    """Estimate the mean of independent values, with its Student t interval clipped to `bounds`."""
    return create_estimate(Moments.from_values(values), bounds, confidence=confidence)


def sum_standardized_cubes(deviations: np.ndarray, scale: float) -> float:
    """Return the sum of (deviations / scale)**3, or 0 if `scale` is 0. Dividing first prevents overflow."""
    if not 0 < scale < math.inf:
        return 0.0
    standardized = deviations / scale
    return float(np.einsum("i,i,i->", standardized, standardized, standardized))


class MeanEstimator(NamedTuple):
    """An estimate of a mean, with each run's contribution to its error.

    Runs with the same index share random numbers, so a sum or difference of two estimators has the variance
    of the paired sample, even if they weight the runs differently.
    """

    mean: float
    influence: np.ndarray
    """Indexed by run, with screened runs after the first `run_count`. The squares sum to the variance."""
    run_count: int

    @staticmethod
    def from_values(values: np.ndarray) -> MeanEstimator:
        """Return the estimator of the sample mean."""
        count, mean = len(values), float(Moments.from_values(values).mean)
        influence = values - mean
        influence /= math.sqrt(count * max(1, count - 1))
        return MeanEstimator(mean, influence, count)

    def add_scaled(self, other: MeanEstimator, factor: float) -> MeanEstimator:
        """Return the estimator of `self + factor * other`."""
        influence = np.zeros(max(len(self.influence), len(other.influence)))
        np.multiply(other.influence, factor, out=influence[: len(other.influence)])
        influence[: len(self.influence)] += self.influence
        return MeanEstimator(self.mean + factor * other.mean, influence, self.run_count)

    @property
    def variance(self) -> float:
        return float(np.einsum("i,i->", self.influence, self.influence))

    @property
    def skewness(self) -> float:
        return sum_standardized_cubes(self.influence, math.sqrt(self.variance))

    def compute_estimate(self, bounds: Bounds | None = None, confidence: float = CONFIDENCE) -> Estimate:
        moments = Moments.from_mean_variance(self.run_count, self.mean, self.variance)
        return create_estimate(moments, bounds, self.skewness, confidence)


def build_curve_columns(
    agent: str,
    metric: str,
    steps: np.ndarray,
    moments: Moments,
    bounds: Bounds | None = None,
    skewness: float | np.ndarray = 0.0,
) -> dict[str, np.ndarray]:
    """Return the columns of one curve of `Result.curves`, with a pointwise band from `compute_interval`."""
    low, high = compute_interval(moments, bounds, skewness)
    return {
        "agent": np.full(len(steps), agent, object),
        "metric": np.full(len(steps), metric, object),
        "step": steps,
        "mean": moments.mean,
        "low": low,
        "high": high,
        "n": np.full(len(steps), moments.n),
    }
