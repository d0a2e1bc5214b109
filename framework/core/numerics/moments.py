"""The count, mean and sum of squared deviations of a block of runs, in a form that can be merged."""

from typing import Any, NamedTuple

import numpy as np

from framework.core.numerics.bits import to_scalar64

type _ScalarOrCurve = Any
"""A float or an array with an element for each point. Each caller knows which."""

_MAX_CURVE_POINTS = 100
_ORIGIN, _SUM, _SQUARES = range(3)


def get_checkpoint_steps(horizon: int) -> np.ndarray:
    """Return the steps at which a curve is recorded: evenly spaced, and ending at `horizon`."""
    point_count = min(horizon, _MAX_CURVE_POINTS)
    return np.arange(1, point_count + 1) * horizon // point_count


def add_to_sums(sums: np.ndarray, values: np.ndarray, count: int, is_first: bool) -> None:
    """Accumulate `values[:count]` into the three `sums`, whose result is independent of the batching.

    The first call sets `is_first`. Values are shifted by the very first one, to avoid catastrophic cancellation.
    """
    if is_first:
        sums[_ORIGIN], sums[_SUM], sums[_SQUARES] = values[0], 0.0, 0.0
    origin, total, squares = to_scalar64(sums[_ORIGIN]), to_scalar64(sums[_SUM]), to_scalar64(sums[_SQUARES])
    for index in range(count):
        deviation = to_scalar64(values[index]) - origin
        total += deviation
        squares += deviation * deviation
    sums[_SUM], sums[_SQUARES] = total, squares


class Moments(NamedTuple):
    """The moments of a scalar, or of each point of a curve. Merge in a fixed order: rounding depends on it."""

    n: int = 0
    mean: _ScalarOrCurve = 0.0
    m2: _ScalarOrCurve = 0.0
    """The sum of squared deviations from the mean."""

    @staticmethod
    def from_values(values: np.ndarray) -> Moments:
        """Compute the moments of `values`, which has a row for each run."""
        values = np.asarray(values, float)
        deviations = values - values[0]  # so that equal values give an exact mean and zero variance
        shift = deviations.mean(axis=0)
        deviations -= shift
        deviations *= deviations
        return Moments(len(values), values[0] + shift, deviations.sum(axis=0))

    @staticmethod
    def from_sums(n: int, sums: np.ndarray) -> Moments:
        """Compute the moments of `n` runs from `sums`, which has a row from `add_to_sums` for each point."""
        origin, total, squares = sums.T
        return Moments(n, origin + total / n, squares - total * (total / n))

    @staticmethod
    def from_mean_variance(n: int, mean: _ScalarOrCurve, variance: _ScalarOrCurve) -> Moments:
        """Return the moments of `n` runs whose sample mean has the given `variance`."""
        return Moments(n, mean, variance * (n * (n - 1)))

    def merge(self, other: Moments) -> Moments:
        """Combine two disjoint samples by the pairwise update of Chan, Golub and LeVeque."""
        if not self.n:
            return other
        n, delta = self.n + other.n, other.mean - self.mean
        return Moments(
            n, self.mean + delta * (other.n / n), self.m2 + other.m2 + delta**2 * (self.n * other.n / n)
        )

    def remove(self, part: Moments) -> Moments:
        """Invert `merge`: return the moments without the runs of `part`, which must leave at least one run."""
        n = self.n - part.n
        mean = self.mean + (self.mean - part.mean) * (part.n / n)
        m2 = self.m2 - part.m2 - (part.mean - mean) ** 2 * (n * part.n / self.n)
        return Moments(n, mean, np.maximum(m2, 0.0))

    def to_array(self) -> np.ndarray:
        """Stack `n`, `mean` and `m2` along a new first axis, for a work unit's output."""
        return np.array([np.full(np.shape(self.mean), self.n), self.mean, self.m2], float)

    @staticmethod
    def from_array(array: np.ndarray) -> Moments:
        return Moments(int(array.flat[0]), array[1], array[2])
