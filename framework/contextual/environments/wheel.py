"""The wheel bandit, in which the best arm is found only by exploration."""

import math

import numpy as np

from framework.contextual.environments.contextual_bandit import ContextObservation
from framework.contextual.environments.reward_distributions import GaussianRewardBandit
from framework.contextual.limits import NonNegativeScale
from framework.core.component import Probability
from framework.core.numerics.random import Random


class Wheel(GaussianRewardBandit, name="wheel"):
    """The context is a point in the unit disc and a constant 1. Arm 0 has mean 1.2, and the four others 1.

    Outside `radius`, the arm of the point's quadrant has mean `prize`. Riquelme, Tucker and Snoek (2018),
    Deep Bayesian bandits showdown, use a prize of 50, which requires agents tuned for rewards of that
    magnitude.
    """

    radius: Probability = 0.7
    prize: NonNegativeScale = 2.0
    sd: NonNegativeScale = 0.01
    arms = 5
    features = 3

    def deal(self, offer: ContextObservation, means: np.ndarray, memory: np.ndarray, rng: Random) -> None:
        distance, turns = math.sqrt(rng.random()), rng.random()
        offer.context[0] = distance * math.cos(2.0 * math.pi * turns)
        offer.context[1] = distance * math.sin(2.0 * math.pi * turns)
        offer.context[2] = 1.0
        for arm in range(self.arms):
            means[arm] = 1.2 if arm == 0 else 1.0
        if distance > self.radius:
            means[1 + int(4.0 * turns)] = self.prize
