"""Inverse transform sampling from distributions that are stored as segments of one array."""

import numpy as np

from framework.core.jit.kernel import Kernel
from framework.core.numerics.bits import assume_non_negative
from framework.core.numerics.random import Random

_MAX_LINEAR_SCAN = 8


def sample_index(thresholds: np.ndarray, first: int, end: int, rng: Random) -> int:
    """Sample an index in [`first`, `end`), whose cumulative probabilities are in `thresholds`."""
    uniform = rng.random()
    while end - first > _MAX_LINEAR_SCAN:
        middle = (first + end) >> 1
        if uniform < thresholds[middle - 1]:
            end = middle
        else:
            first = middle
    selected = first
    for index in range(first, end - 1):
        selected += int(uniform >= thresholds[assume_non_negative(index)])
    return assume_non_negative(selected)


def compute_cumulative_probabilities(probabilities: np.ndarray, first: np.ndarray) -> np.ndarray:
    """Return cumulative sums along the last axis, which restart at each offset in `first`."""
    sums = np.array(probabilities, float, order="C")
    _accumulate_segments(sums.reshape(-1, sums.shape[-1]), first)
    return sums


@Kernel
def _accumulate_segments(sums: np.ndarray, first: np.ndarray) -> None:
    for row in range(len(sums)):
        for segment in range(len(first) - 1):
            for index in range(first[segment] + 1, first[segment + 1]):
                sums[row, index] += sums[row, index - 1]
