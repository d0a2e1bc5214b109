"""Base classes that draw the rewards of all arms from one random number per round."""

import numpy as np

from framework.contextual.environments.contextual_bandit import ContextObservation, ContextualBandit
from framework.contextual.limits import NonNegativeScale
from framework.core.index_policies.rule import RewardSupport
from framework.core.numerics.bits import select_branchless
from framework.core.numerics.random import Random


class GaussianRewardBandit(ContextualBandit):
    """A reward is its mean plus normal noise of standard deviation `sd`."""

    sd: NonNegativeScale = 1.0

    def draw_rewards(
        self,
        offer: ContextObservation,
        means: np.ndarray,
        memory: np.ndarray,
        rewards: np.ndarray,
        rng: Random,
    ) -> None:
        noise = self.sd * rng.normal()
        for arm in range(len(means)):
            rewards[arm] = means[arm] + noise


class BernoulliRewardBandit(ContextualBandit):
    """A reward is 1 with probability equal to its mean, and otherwise 0."""

    @property
    def rewards(self) -> RewardSupport:
        return "binary"

    def draw_rewards(
        self,
        offer: ContextObservation,
        means: np.ndarray,
        memory: np.ndarray,
        rewards: np.ndarray,
        rng: Random,
    ) -> None:
        uniform = rng.random()
        for arm in range(len(means)):
            rewards[arm] = select_branchless(uniform < means[arm], 1.0, 0.0)
