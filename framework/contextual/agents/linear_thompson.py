"""Linear Thompson sampling, with the sampling rule that other agents reuse."""

from dataclasses import field

import numpy as np

from framework.contextual.agents.linucb import Linear
from framework.contextual.agents.model_based import ModelPolicyState, UncertaintyBasedPolicy
from framework.contextual.environments.contextual_bandit import ContextObservation
from framework.contextual.limits import NonNegativeScale
from framework.contextual.models.reward_model import RewardModel
from framework.core.numerics.random import Random


class ThompsonExploration(UncertaintyBasedPolicy):
    """Plays the best arm under one posterior sample, whose standard deviation is multiplied by `scale`."""

    scale: NonNegativeScale = 1.0

    def compute_scores(self, offer: ContextObservation, memory: ModelPolicyState, rng: Random) -> None:
        if not self.model.sample_jointly(memory.model, offer, self.scale, rng, memory.scores):
            self.model.predict_arms(memory.model, offer, memory.scores, memory.widths)
            for arm in range(offer.arms):
                memory.scores[arm] += self.scale * memory.widths[arm] * rng.normal()

    def compute_probabilities(
        self, offer: ContextObservation, memory: ModelPolicyState, rng: Random, probabilities: np.ndarray
    ) -> bool:
        return False


class LinearThompson(ThompsonExploration, name="linear_thompson"):
    """Thompson sampling on ridge regression, with weights sampled from N(w, scale^2 (ridge I + X'X)^-1).

    That is the exact posterior for normal noise of standard deviation `scale` and a prior
    N(0, scale^2 / ridge) on each weight. Agrawal and Goyal (2013), Thompson sampling for contextual bandits
    with linear payoffs, whose proof requires a larger scale.
    """

    model: RewardModel = field(default_factory=Linear)
