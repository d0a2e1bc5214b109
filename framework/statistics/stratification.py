"""Means from a stratified sample of screened runs: double sampling for stratification.

Screening ranks many independent runs and splits them into strata. A random sample of each stratum is played to
the horizon. The estimate weights each sample mean by its stratum's size, and is unbiased for any ranking.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from framework.core.numerics.moments import Moments
from framework.statistics.intervals import MeanEstimator, sum_standardized_cubes


class Stratum(NamedTuple):
    members: np.ndarray
    """The run indices, in ascending order."""
    sample_size: int
    """The number of leading members that are played to the horizon; at least 2."""

    @property
    def sample(self) -> np.ndarray:
        return self.members[: self.sample_size]


def count_members(strata: Sequence[Stratum]) -> int:
    return sum(len(stratum.members) for stratum in strata)


def _compute_weighted_mean(weights: Sequence[float], means: Sequence[Any]) -> Any:
    """Return the weighted mean. It is exact if all `means` are equal, despite rounding in `weights`."""
    return means[0] + sum(weight * (mean - means[0]) for weight, mean in zip(weights, means, strict=True))


def create_estimator(
    strata: Sequence[Stratum], samples: Sequence[np.ndarray], run_count: int
) -> MeanEstimator:
    """Return the estimator of the stratified mean. `samples` has the values of each stratum's sample."""
    member_count, estimators = (
        count_members(strata),
        [MeanEstimator.from_values(sample) for sample in samples],
    )
    weights = [len(stratum.members) / member_count for stratum in strata]
    mean = _compute_weighted_mean(weights, [part.mean for part in estimators])
    influence = np.zeros(member_count)
    for stratum, weight, part in zip(strata, weights, estimators, strict=True):
        influence[stratum.members] = (part.mean - mean) / member_count
        influence[stratum.sample] += weight * part.influence
    return MeanEstimator(mean, influence, run_count)


def combine_moments(strata: Sequence[Stratum], samples: Sequence[Moments], run_count: int) -> Moments:
    """Return moments of `run_count` runs with the mean and standard error of `create_estimator`.

    The moments of each stratum's sample may be arrays, with one entry per curve point.
    """
    member_count = count_members(strata)
    weights = [len(stratum.members) / member_count for stratum in strata]
    mean = _compute_weighted_mean(weights, [part.mean for part in samples])
    variance = sum(
        weight**2 * part.m2 / (part.n * (part.n - 1)) + weight * (part.mean - mean) ** 2 / member_count
        for weight, part in zip(weights, samples, strict=True)
    )
    return Moments.from_mean_variance(run_count, mean, variance)


def estimate_run_skewness(strata: Sequence[Stratum], samples: Sequence[np.ndarray]) -> float:
    """Estimate the skewness of a single run's value."""
    sizes = [len(sample) for sample in samples]
    weights = np.repeat([len(stratum.members) for stratum in strata], sizes) / np.repeat(sizes, sizes)
    weights /= weights.sum()
    deviations = np.concatenate(samples) - samples[0][0]
    deviations -= np.sum(weights * deviations)
    return sum_standardized_cubes(deviations * np.cbrt(weights), math.sqrt(np.sum(weights * deviations**2)))
