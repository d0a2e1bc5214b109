"""Prediction and posterior sampling with a Gaussian posterior over linear weights.

The two concrete models differ only in their update: `Linear` in agents/linucb.py, and `Logistic`.
"""

import numpy as np

from framework.contextual.environments.contextual_bandit import ROW, ContextObservation, ContextualProblem
from framework.contextual.limits import PositiveScale
from framework.contextual.models.per_arm import PerArmModel
from framework.contextual.models.ridge import RidgeRegressions, compute_factor_size
from framework.core.numerics.bits import assume_non_negative, to_scalar64
from framework.core.numerics.random import Random
from framework.core.numerics.simd import compute_dot_product


class GeneralisedLinearModel(PerArmModel):
    """With weights w and inverse Gram matrix P, the mean of features x is x'w and the width sqrt(x'Px)."""

    ridge: PositiveScale = 1.0

    def predict_arms(
        self, memory: RidgeRegressions, offer: ContextObservation, means: np.ndarray, widths: np.ndarray
    ) -> None:
        """Predict four arms at once under a shared regression, and otherwise four rounds at once per arm.

        An update invalidates the cached predictions of its arm, so the lookahead does not change any result.
        """
        row, cache = to_scalar64(offer.clock[ROW]), memory.cached_predictions
        if len(memory.cached_rows) == 1:
            for arm in range(offer.arms):
                if arm & 3 == 0:
                    memory.predict_four_rows(0, offer.features, arm)
                means[arm], widths[arm] = cache[0, arm & 3], cache[0, 4 + (arm & 3)]
            return
        first_row, slot = row & ~3, row & 3
        for index in range(offer.arms):
            # Alternate passes run backwards, to start with the factors that are still in the CPU cache.
            arm = assume_non_negative(offer.arms - 1 - index if row & 4 else index)
            if memory.cached_rows[arm] != first_row:
                memory.predict_four_rows(arm, memory.upcoming_features[:, offer.row(arm)], first_row)
                memory.cached_rows[arm] = first_row
            means[arm], widths[arm] = cache[arm, slot], cache[arm, 4 + slot]

    def predict_means(
        self, memory: RidgeRegressions, offer: ContextObservation, means: np.ndarray, widths: np.ndarray
    ) -> None:
        for arm in range(offer.arms):
            means[arm] = memory.predict_mean(arm, offer.features[offer.row(arm)])

    def sample_jointly(
        self,
        memory: RidgeRegressions,
        offer: ContextObservation,
        scale: float,
        rng: Random,
        samples: np.ndarray,
    ) -> bool:
        if len(memory.log_determinants) > 1:
            return False
        memory.sample_weights(scale, rng)
        for arm in range(offer.arms):
            samples[arm] = compute_dot_product(memory.sampled_weights, offer.features[offer.row(arm)])
        return True

    def allocate(self, problem: ContextualProblem) -> RidgeRegressions:
        return RidgeRegressions.allocate(self.get_model_count(problem), problem.features, self.ridge)

    def reset(self, memory: RidgeRegressions, key: int) -> None:
        memory.reset()

    def set_upcoming_features(self, memory: RidgeRegressions, features: np.ndarray) -> None:
        memory.set_upcoming_features(features)

    def estimate_seconds(self, problem: ContextualProblem) -> float:
        return 5e-8 + (problem.arms + 4) * (5e-9 + 3e-11 * problem.features**2)

    def estimate_memory_bytes(self, problem: ContextualProblem) -> int:
        return 8 * (self.get_model_count(problem) + 1) * compute_factor_size(problem.features)
