"""Exact Gaussian-process regression, with a Cholesky factor that grows by one row per observation."""

import math

import numpy as np

from framework.contextual.environments.contextual_bandit import ContextObservation, ContextualProblem
from framework.contextual.limits import PositiveScale
from framework.contextual.models.per_arm import PerArmModel
from framework.core.component import Struct
from framework.core.errors import ConfigError
from framework.core.numerics.bits import assume_non_negative, to_scalar64
from framework.core.numerics.random import Random
from framework.core.numerics.simd import (
    FLOAT64_LANES,
    allocate_aligned,
    broadcast_scalar,
    copy_into,
    load_vector,
    pad_length,
    sum_lanes,
)

MAX_ROUNDS = 5000
_MIN_RELATIVE_NOISE = 1e-4
"""The minimum of noise / amplitude. Below it, rounding errors can exceed the noise at repeated points."""


class GaussianProcessState(Struct):
    """The observations of all processes of an agent, in order of arrival."""

    points: np.ndarray
    row_offsets: np.ndarray
    """The offset of each point's row in `factor`. A row omits the diagonal, and is padded with zeros."""
    factor: np.ndarray
    inverse_diagonal: np.ndarray
    whitened: np.ndarray
    """The rewards, multiplied by the inverse of the Cholesky factor."""
    point_indices: np.ndarray
    """The indices of the points of each process."""
    counts: np.ndarray
    """The number of points of each process, followed by their total."""
    query: np.ndarray
    solved: np.ndarray
    """The covariances of `query` with the points, multiplied by the inverse of the Cholesky factor."""

    def get_model_index(self, arm: int) -> int:
        return min(arm, len(self.point_indices) - 1)

    def compute_squared_distance(self, point: int) -> float:
        sums = broadcast_scalar(0.0)
        for start in range(0, len(self.query), FLOAT64_LANES):
            difference = load_vector(self.query, start) - load_vector(self.points[point], start)
            sums = sums + difference * difference
        return sum_lanes(sums)

    def multiply_factor_row(self, point: int, length: int) -> float:
        """Return the dot product of the point's row of the factor with `solved[:length]`."""
        row, even, odd = to_scalar64(self.row_offsets[point]), broadcast_scalar(0.0), broadcast_scalar(0.0)
        for start in range(0, length, 2 * FLOAT64_LANES):
            even = even + load_vector(self.factor, row + start) * load_vector(self.solved, start)
            odd = odd + load_vector(self.factor, row + start + FLOAT64_LANES) * load_vector(
                self.solved, start + FLOAT64_LANES
            )
        return sum_lanes(even + odd)

    def append_point(self, process: int, variance: float, residual: float) -> None:
        """Append `query` as a point, given the predictive `variance` and the `residual` of its reward."""
        point, length = to_scalar64(self.counts[-1]), to_scalar64(self.counts[process])
        row = to_scalar64(self.row_offsets[point])
        self.row_offsets[point + 1] = row + _pad_row_length(length)
        for index in range(_pad_row_length(length)):
            self.factor[assume_non_negative(row + index)] = self.solved[index] if index < length else 0.0
        copy_into(self.points[point], self.query)
        self.inverse_diagonal[point] = 1.0 / math.sqrt(variance)
        self.whitened[point] = residual * self.inverse_diagonal[point]
        self.point_indices[process, length] = point
        self.counts[process], self.counts[-1] = length + 1, point + 1


class GaussianProcess(PerArmModel, name="gp"):
    """A Gaussian process of mean 0 and covariance amplitude^2 exp(-|x - y|^2 / (2 lengthscale^2)).

    `noise` is the standard deviation of a reward. After n rewards a prediction costs O(n^2), so a run has at
    most 5,000 rounds, pre-training included.
    """

    lengthscale: PositiveScale = 1.0
    amplitude: PositiveScale = 1.0
    noise: PositiveScale = 0.5

    def validate(self) -> None:
        if self.noise < _MIN_RELATIVE_NOISE * self.amplitude:
            raise ConfigError(
                "noise", f"must be at least {_MIN_RELATIVE_NOISE:g} of the amplitude, not {self.noise:g}."
            )

    def predict(self, memory: GaussianProcessState, arm: int, features: np.ndarray) -> tuple[float, float]:
        process = memory.get_model_index(arm)
        prior_variance = self.amplitude * self.amplitude
        rate = -0.5 / self.lengthscale**2
        copy_into(memory.query[: len(features)], features)
        mean, variance = 0.0, prior_variance
        for index in range(memory.counts[process]):
            point = assume_non_negative(to_scalar64(memory.point_indices[process, index]))
            covariance = prior_variance * math.exp(rate * memory.compute_squared_distance(point))
            solved = (covariance - memory.multiply_factor_row(point, index)) * memory.inverse_diagonal[point]
            memory.solved[index] = solved
            mean, variance = mean + solved * memory.whitened[point], variance - solved * solved
        return mean, math.sqrt(max(variance, 0.0))

    def update(self, memory: GaussianProcessState, arm: int, features: np.ndarray, reward: float) -> None:
        mean, width = self.predict(memory, arm, features)
        memory.append_point(
            memory.get_model_index(arm), width * width + self.noise * self.noise, reward - mean
        )

    def sample_jointly(
        self,
        memory: GaussianProcessState,
        offer: ContextObservation,
        scale: float,
        rng: Random,
        samples: np.ndarray,
    ) -> bool:
        """Sample each arm conditionally on the earlier samples, which are appended as temporary points."""
        if len(memory.point_indices) > 1:
            return False
        observed_count, jitter = to_scalar64(memory.counts[0]), (_MIN_RELATIVE_NOISE * self.amplitude) ** 2
        for arm in range(offer.arms):
            if offer.available[arm]:
                mean, width = self.predict(memory, arm, offer.features[offer.row(arm)])
                variance = width * width + jitter
                deviation = scale * math.sqrt(variance) * rng.normal()
                memory.append_point(0, variance, deviation)
                samples[arm] = mean + deviation
        memory.counts[0] = memory.counts[1] = observed_count
        return True

    def check_compatibility(self, problem: ContextualProblem) -> None:
        super().check_compatibility(problem)
        if problem.rounds > MAX_ROUNDS:
            raise ConfigError(
                "",
                f"a Gaussian process learns from at most {MAX_ROUNDS:,} rounds, pre-training included, "
                f"and this run has {problem.rounds:,}. Reduce the horizon, or use neural_linear.",
            )

    def get_capacity(self, problem: ContextualProblem) -> int:
        return problem.rounds + (problem.arms if self.get_model_count(problem) == 1 else 0)

    def allocate(self, problem: ContextualProblem) -> GaussianProcessState:
        size = self.get_capacity(problem)
        width = pad_length(problem.features)
        model_count = self.get_model_count(problem)
        return GaussianProcessState(
            points=allocate_aligned(size * width).reshape(size, width),
            row_offsets=np.zeros(size + 1, int),
            factor=allocate_aligned(sum(map(_pad_row_length, range(size)))),
            inverse_diagonal=np.zeros(size),
            whitened=np.zeros(size),
            point_indices=np.zeros((model_count, size), np.int32),
            counts=np.zeros(model_count + 1, int),
            query=allocate_aligned(width),
            solved=allocate_aligned(_pad_row_length(size)),
        )

    def reset(self, memory: GaussianProcessState, key: int) -> None:
        memory.counts.fill(0)

    def estimate_seconds(self, problem: ContextualProblem) -> float:
        point_count = problem.rounds / self.get_model_count(problem)
        seconds_per_point = 1e-8 + 1e-10 * problem.features + 5e-11 * point_count
        return 1e-7 + (problem.arms + 1) * point_count * seconds_per_point

    def estimate_memory_bytes(self, problem: ContextualProblem) -> int:
        size = self.get_capacity(problem)
        return 4 * size * (size + 2 * problem.features + self.get_model_count(problem))


def _pad_row_length(length: int) -> int:
    return (length + 2 * FLOAT64_LANES - 1) // (2 * FLOAT64_LANES) * (2 * FLOAT64_LANES)
