"""A synthetic advertising environment with a logistic click model."""

import math
from typing import Annotated

import numpy as np
from annotated_types import Interval

from framework.contextual.environments.contextual_bandit import ContextObservation
from framework.contextual.environments.reward_distributions import BernoulliRewardBandit
from framework.contextual.limits import ArmCount, SmallDimension
from framework.contextual.models.logistic import sigmoid
from framework.core.numerics.bits import to_scalar64
from framework.core.numerics.random import Random
from framework.core.numerics.simd import compute_dot_product


class Ads(BernoulliRewardBandit, name="ads"):
    """Choose one of `arms` products to show a user. The log-odds of a click are linear in the pair's features.

    Those features are the outer product of (1, user features) and (1, product features). Users are drawn for
    each round, and products and weights for each run. `base_rate` is the click probability where all user and
    product features are 0.
    """

    arms: ArmCount = 10
    user_features: SmallDimension = 4
    product_features: SmallDimension = 4
    base_rate: Annotated[float, Interval(gt=0, lt=1)] = 0.1
    action_features = True

    @property
    def features(self) -> int:
        return (self.user_features + 1) * (self.product_features + 1)

    def memory_shape(self) -> tuple[int, int]:
        """One row of features per product, followed by the weights."""
        return self.arms + 1, self.features

    def start(self, memory: np.ndarray, rng: Random) -> None:
        for arm in range(self.arms):
            for feature in range(self.product_features + 1):
                memory[arm, feature] = rng.normal() if feature else 1.0
        for feature in range(1, self.features):
            memory[self.arms, feature] = 1.5 * rng.normal() / math.sqrt(self.features - 1)
        memory[self.arms, 0] = math.log(self.base_rate / (1.0 - self.base_rate))

    def deal(self, offer: ContextObservation, means: np.ndarray, memory: np.ndarray, rng: Random) -> None:
        width = self.product_features + 1
        for user_feature in range(self.user_features + 1):
            user = rng.normal() if user_feature else 1.0
            for arm in range(self.arms):
                for feature in range(width):
                    offer.features[arm, user_feature * width + feature] = user * to_scalar64(
                        memory[arm, feature]
                    )
        for arm in range(self.arms):
            means[arm] = sigmoid(compute_dot_product(memory[self.arms], offer.features[arm]))
