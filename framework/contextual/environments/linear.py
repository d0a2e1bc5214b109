"""A synthetic environment whose mean rewards are linear in the features."""

import math

import numpy as np

from framework.contextual.environments.contextual_bandit import ContextObservation
from framework.contextual.environments.reward_distributions import GaussianRewardBandit
from framework.contextual.limits import ArmCount, FeatureCount
from framework.core.component import Probability
from framework.core.numerics.random import Random
from framework.core.numerics.simd import (
    FLOAT64_LANES,
    broadcast_scalar,
    compute_dot_product,
    load_vector,
    pad_length,
    store_vector,
)


class LinearRewards(GaussianRewardBandit, name="contextual_linear"):
    """Means are linear in features drawn from N(0, 1 / features), with each run's weights drawn from N(0, 1).

    Each arm has its own weights over one shared context. With `action_features`, each arm has new features in
    every round and all arms share the weights. One random arm is always available, and each other arm with
    probability `availability`.
    """

    arms: ArmCount = 10
    features: FeatureCount = 10
    action_features: bool = False
    availability: Probability = 1.0

    def memory_shape(self) -> tuple[int, int]:
        """The shared weights, or else the weights by feature and arm followed by one row of workspace."""
        return (1, self.features) if self.action_features else (self.features + 1, pad_length(self.arms))

    def start(self, memory: np.ndarray, rng: Random) -> None:
        for feature in range(self.features):
            if self.action_features:
                memory[0, feature] = rng.normal()
            else:
                for arm in range(self.arms):
                    memory[feature, arm] = rng.normal()

    def deal(self, offer: ContextObservation, means: np.ndarray, memory: np.ndarray, rng: Random) -> None:
        feature_sd = 1.0 / math.sqrt(self.features)
        for row in range(len(offer.features)):
            for feature in range(self.features):
                offer.features[row, feature] = feature_sd * rng.normal()
        if self.action_features:
            for arm in range(self.arms):
                means[arm] = compute_dot_product(memory[0], offer.features[arm])
        else:
            for start in range(0, self.arms, FLOAT64_LANES):
                sums = broadcast_scalar(0.0)
                for feature in range(self.features):
                    sums = sums + load_vector(memory[feature], start) * offer.context[feature]
                store_vector(memory[self.features], start, sums)
            for arm in range(self.arms):
                means[arm] = memory[self.features, arm]
        if self.availability < 1.0:
            guaranteed_arm = rng.integers(self.arms)
            for arm in range(self.arms):
                offer.available[arm] = rng.random() < self.availability or arm == guaranteed_arm
