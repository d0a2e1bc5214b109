"""A synthetic environment whose mean rewards are smooth random functions of the context."""

import math

import numpy as np

from framework.contextual.environments.contextual_bandit import ContextObservation
from framework.contextual.environments.reward_distributions import GaussianRewardBandit
from framework.contextual.limits import ArmCount, NonNegativeScale, PositiveScale, SmallDimension
from framework.core.numerics.random import Random
from framework.core.numerics.simd import compute_dot_product

_WAVE_COUNT = 8


class Smooth(GaussianRewardBandit, name="smooth"):
    """Each arm's mean is a smooth function of a point in [-1, 1]^dimensions. A constant 1 follows the point.

    The functions are sums of cosines, drawn for each run to have the covariance of the `gp` model with this
    `lengthscale` and amplitude 1.
    """

    arms: ArmCount = 4
    dimensions: SmallDimension = 2
    lengthscale: PositiveScale = 0.5
    sd: NonNegativeScale = 0.3

    @property
    def features(self) -> int:
        return self.dimensions + 1

    def memory_shape(self) -> tuple[int, int, int]:
        """The frequencies and the phase of each cosine of each arm."""
        return self.arms, _WAVE_COUNT, self.features

    def start(self, memory: np.ndarray, rng: Random) -> None:
        for arm in range(self.arms):
            for wave in range(_WAVE_COUNT):
                for feature in range(self.dimensions):
                    memory[arm, wave, feature] = rng.normal() / self.lengthscale
                memory[arm, wave, self.dimensions] = 2.0 * math.pi * rng.random()

    def deal(self, offer: ContextObservation, means: np.ndarray, memory: np.ndarray, rng: Random) -> None:
        for feature in range(self.dimensions):
            offer.context[feature] = 2.0 * rng.random() - 1.0
        offer.context[self.dimensions] = 1.0
        for arm in range(self.arms):
            total = 0.0
            for wave in range(_WAVE_COUNT):
                total += math.cos(compute_dot_product(offer.context, memory[arm, wave]))
            means[arm] = total * math.sqrt(2.0 / _WAVE_COUNT)
