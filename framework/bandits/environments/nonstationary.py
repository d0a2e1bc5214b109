"""Bandits whose means change during a run. Regret is to each round's best arm."""

import numpy as np

from framework.bandits.environments.stationary import Bernoulli, Gaussian, StandardDeviation
from framework.core.component import Count, Probability
from framework.core.numerics.bits import to_scalar64
from framework.core.numerics.random import Random


class Drifting(Bernoulli, name="drifting"):
    """Bernoulli arms whose means follow a random walk, reflected at 0 and 1, with normal steps of sd `drift`."""

    drift: Probability = 0.01

    def move(self, means: np.ndarray, t: int, rng: Random) -> bool:
        for arm in range(len(means)):
            mean = abs(to_scalar64(means[arm]) + self.drift * rng.normal())
            while mean > 1.0:
                mean = abs(2.0 - mean)
            means[arm] = mean
        return True


class DriftingGaussian(Gaussian, name="drifting_gaussian"):
    """Gaussian arms whose means follow a random walk with normal steps of standard deviation `drift`.

    Sutton and Barto (2018), Reinforcement learning, exercise 2.5.
    """

    drift: StandardDeviation = 0.01

    def move(self, means: np.ndarray, t: int, rng: Random) -> bool:
        for arm in range(len(means)):
            means[arm] += self.drift * rng.normal()
        return True


class Switching(Bernoulli, name="switching"):
    """Bernoulli arms that switch every `period` rounds.

    Given `means` are rotated by one arm, and means from the prior are drawn again.
    """

    period: Count = 1000

    def move(self, means: np.ndarray, t: int, rng: Random) -> bool:
        if t % self.period:
            return False
        self.start(means, rng)
        for arm in range(len(self.fixed_means)):
            means[(arm + t // self.period) % len(means)] = self.fixed_means[arm]
        return True
