"""Recursive ridge regression in O(features^2) per row, which stays accurate on ill-conditioned data.

The inverse Gram matrix is stored as P = U D U', with U unit upper triangular and D diagonal, and is updated
as in Bierman (1977), Factorization methods for discrete sequential estimation. D is only multiplied by ratios
of positive sums, so P remains positive definite.

The weights w are an extra column of U, with 0 in D. U'x therefore contains both the prediction and the terms
of its variance, and one update serves both. Columns are stored in blocks of `FLOAT64_LANES`, padded at the front:
each block has one SIMD vector per row down to the diagonal, followed by its part of D.
"""

import math

import numpy as np

from framework.core.component import Struct
from framework.core.numerics.bits import assume_non_negative, to_scalar64
from framework.core.numerics.random import Random
from framework.core.numerics.simd import (
    FLOAT64_LANES,
    Vector,
    allocate_aligned,
    broadcast_scalar,
    compute_prefix_sums,
    get_last_lane,
    load_vector,
    pad_length,
    shift_lanes,
    store_vector,
    sum_lanes,
)


def compute_block_heights(features: int) -> np.ndarray:
    """Return the number of rows of U in each block."""
    block_ends = np.arange(features % FLOAT64_LANES + 1, features + 2, FLOAT64_LANES)
    return np.minimum(block_ends, features)


def compute_factor_size(features: int) -> int:
    return int((compute_block_heights(features) + 1).sum()) * FLOAT64_LANES


class RidgeRegressions(Struct):
    """The state of one regression per arm, or of one regression shared by all arms."""

    factors: np.ndarray
    """The concatenated factors (U, w and D) of all regressions."""
    prior_factor: np.ndarray
    """The factor of one regression without data."""
    block_heights: np.ndarray
    log_determinants: np.ndarray
    """ln det(Gram matrix / ridge) of each regression. Only `Linear` maintains it."""
    projected: np.ndarray
    """U'x for the last x that was passed to `predict`."""
    workspace: np.ndarray
    sampled_weights: np.ndarray
    cached_predictions: np.ndarray
    """Four means followed by four widths, for each regression."""
    cached_rows: np.ndarray
    """The row of `upcoming_features` at which each regression's cached predictions start, or -1 if stale."""
    upcoming_features: np.ndarray
    """The features of the current batch, of shape (rounds, feature rows, features)."""

    @staticmethod
    def allocate(model_count: int, features: int, ridge: float) -> RidgeRegressions:
        heights, prior, start = compute_block_heights(features), np.zeros(compute_factor_size(features)), 0
        for block, height in enumerate(heights.tolist()):
            rows = prior[start : start + (height + 1) * FLOAT64_LANES].reshape(-1, FLOAT64_LANES)
            columns = (
                np.arange(FLOAT64_LANES) + block * FLOAT64_LANES - (pad_length(features + 1) - features - 1)
            )
            feature_lanes = np.flatnonzero((columns >= 0) & (columns < features))
            rows[columns[feature_lanes], feature_lanes], rows[-1, feature_lanes] = 1.0, 1.0 / ridge
            start += rows.size
        buffers = (
            allocate_aligned(pad_length(features + 1)),
            allocate_aligned(features * FLOAT64_LANES),
            np.zeros(features),
        )
        prediction_cache = np.zeros((model_count, 8)), np.full(model_count, -1), np.zeros((0, 1, features))
        return RidgeRegressions(
            allocate_aligned(model_count * len(prior)),
            prior,
            heights,
            np.zeros(model_count),
            *buffers,
            *prediction_cache,
        )

    def reset(self) -> None:
        """Restore the prior. It cannot be called from compiled code."""
        self.factors.reshape(-1, len(self.prior_factor))[:] = self.prior_factor
        self.log_determinants.fill(0.0)

    def set_upcoming_features(self, features: np.ndarray) -> None:
        """Start a new batch. It cannot be called from compiled code."""
        vars(self)["upcoming_features"] = features
        self.cached_rows.fill(-1)

    def get_model_index(self, arm: int) -> int:
        return min(arm, len(self.log_determinants) - 1)

    def project_block(self, start: int, height: int, x: np.ndarray) -> Vector:
        """Return one block of U'x."""
        even = odd = broadcast_scalar(0.0)
        row = 0
        while row + 1 < height:
            even = even + load_vector(self.factors, start + row * FLOAT64_LANES) * x[assume_non_negative(row)]
            odd = (
                odd
                + load_vector(self.factors, start + (row + 1) * FLOAT64_LANES)
                * x[assume_non_negative(row + 1)]
            )
            row += 2
        if row < height:
            even = even + load_vector(self.factors, start + row * FLOAT64_LANES) * x[assume_non_negative(row)]
        return even + odd

    def predict_mean(self, arm: int, x: np.ndarray) -> float:
        """Return x'w, in O(features)."""
        end = (self.get_model_index(arm) + 1) * len(self.prior_factor)
        return get_last_lane(self.project_block(end - (len(x) + 1) * FLOAT64_LANES, len(x), x))

    def predict(self, arm: int, x: np.ndarray) -> tuple[float, float]:
        """Return x'w and x'Px, and store U'x for `apply_rank_one_update`."""
        start = self.get_model_index(arm) * len(self.prior_factor)
        variance = projected = broadcast_scalar(0.0)
        for block in range(len(self.block_heights)):
            height = to_scalar64(self.block_heights[block])
            projected = self.project_block(start, height, x)
            variance = variance + projected * projected * load_vector(
                self.factors, start + height * FLOAT64_LANES
            )
            start += (height + 1) * FLOAT64_LANES
            store_vector(self.projected, block * FLOAT64_LANES, projected)
        return get_last_lane(projected), sum_lanes(variance)

    def predict_four_rows(self, arm: int, rows: np.ndarray, first: int) -> None:
        """Write x'w and sqrt(x'Px) of `rows[first : first + 4]` into `cached_predictions`.

        A pass over the factor is bound by memory traffic, so one pass serves four rows. Indices beyond the
        end of `rows` are clamped to its last row.
        """
        offset = self.get_model_index(arm) * len(self.prior_factor)
        last_row = len(rows) - 1
        predictions = self.cached_predictions[self.get_model_index(arm)]
        a, b = assume_non_negative(first), assume_non_negative(min(first + 1, last_row))
        c, d = assume_non_negative(min(first + 2, last_row)), assume_non_negative(min(first + 3, last_row))
        sum_a = sum_b = sum_c = sum_d = z_a = z_b = z_c = z_d = broadcast_scalar(0.0)
        for height in self.block_heights:
            z_a = z_b = z_c = z_d = broadcast_scalar(0.0)
            for row in range(height):
                entries, offset = load_vector(self.factors, offset), offset + FLOAT64_LANES
                z_a, z_b = z_a + entries * rows[a, row], z_b + entries * rows[b, row]
                z_c, z_d = z_c + entries * rows[c, row], z_d + entries * rows[d, row]
            diagonal, offset = load_vector(self.factors, offset), offset + FLOAT64_LANES
            sum_a, sum_b = sum_a + z_a * z_a * diagonal, sum_b + z_b * z_b * diagonal
            sum_c, sum_d = sum_c + z_c * z_c * diagonal, sum_d + z_d * z_d * diagonal
        predictions[0] = get_last_lane(z_a)
        predictions[1] = get_last_lane(z_b)
        predictions[2] = get_last_lane(z_c)
        predictions[3] = get_last_lane(z_d)
        predictions[4], predictions[5] = math.sqrt(sum_lanes(sum_a)), math.sqrt(sum_lanes(sum_b))
        predictions[6], predictions[7] = math.sqrt(sum_lanes(sum_c)), math.sqrt(sum_lanes(sum_d))

    def apply_rank_one_update(self, arm: int, noise: float, error: float) -> None:
        """Add the observation at the x last passed to `predict`, where `error` is the prediction minus the target.

        With s = `noise` + x'Px, for a noise variance `noise`: w -= P x error / s, and P -= P x x'P / s.
        """
        start, gains, filled_rows = self.get_model_index(arm) * len(self.prior_factor), self.workspace, 0
        self.projected[len(self.projected) - 1], self.cached_rows[self.get_model_index(arm)] = error, -1
        for block in range(len(self.block_heights)):
            height = to_scalar64(self.block_heights[block])
            projected = load_vector(self.projected, block * FLOAT64_LANES)
            diagonal = load_vector(self.factors, start + height * FLOAT64_LANES)
            scaled = diagonal * projected
            sums = compute_prefix_sums(scaled * projected)
            before, after = shift_lanes(sums) + noise, sums + noise
            store_vector(self.factors, start + height * FLOAT64_LANES, diagonal * (before / after))
            step, noise = projected / before, get_last_lane(after)
            for row in range(height):
                entries = load_vector(self.factors, start + row * FLOAT64_LANES)
                partial_sum = to_scalar64(gains[row]) if row < filled_rows else 0.0
                sums = compute_prefix_sums(entries * scaled)
                store_vector(
                    self.factors,
                    start + row * FLOAT64_LANES,
                    entries - (shift_lanes(sums) + partial_sum) * step,
                )
                gains[row] = get_last_lane(sums) + partial_sum
            start, filled_rows = start + (height + 1) * FLOAT64_LANES, height

    def sample_weights(self, scale: float, rng: Random) -> None:
        """Set `sampled_weights` to w + scale U sqrt(D) z, a sample of N(w, scale^2 P) for regression 0."""
        start, filled_rows, noise = 0, 0, self.projected
        for block in range(len(self.block_heights)):
            height = to_scalar64(self.block_heights[block])
            for lane in range(FLOAT64_LANES):
                noise[lane] = (
                    scale * math.sqrt(self.factors[start + height * FLOAT64_LANES + lane]) * rng.normal()
                )
            if block == len(self.block_heights) - 1:
                noise[FLOAT64_LANES - 1] = 1.0
            scaled = load_vector(noise, 0)
            for row in range(height):
                partial_sum = (
                    load_vector(self.workspace, row * FLOAT64_LANES)
                    if row < filled_rows
                    else broadcast_scalar(0.0)
                )
                store_vector(
                    self.workspace,
                    row * FLOAT64_LANES,
                    partial_sum + load_vector(self.factors, start + row * FLOAT64_LANES) * scaled,
                )
            start, filled_rows = start + (height + 1) * FLOAT64_LANES, height
        for row in range(len(self.sampled_weights)):
            self.sampled_weights[row] = sum_lanes(load_vector(self.workspace, row * FLOAT64_LANES))
