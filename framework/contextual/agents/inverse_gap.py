"""Inverse-gap weighting (SquareCB)."""

import math
from dataclasses import field

from framework.contextual.agents.model_based import ModelBasedPolicy, ModelPolicyState
from framework.contextual.environments.contextual_bandit import ContextObservation
from framework.contextual.limits import NonNegativeScale
from framework.contextual.models.regressor import Regressor
from framework.contextual.models.reward_model import RewardModel
from framework.core.numerics.random import Random


class InverseGapWeighting(ModelBasedPolicy, name="inverse_gap"):
    """Inverse-gap weighting on any scikit-learn regressor: an arm's probability falls with its predicted gap.

    After n rewards, with k available arms, an arm whose mean is g below the best has probability
    1 / (k + gamma sqrt(n) g), and the greedy arm has the remainder. Foster and Rakhlin (2020), Beyond UCB,
    with a learning rate that grows with n instead of one set from the horizon.
    """

    model: RewardModel = field(default_factory=Regressor)
    gamma: NonNegativeScale = 10.0

    def compute_non_greedy_probability(
        self, memory: ModelPolicyState, score: float, best_score: float, available_count: int
    ) -> float:
        gap = self.model.apply_inverse_link(best_score) - self.model.apply_inverse_link(score)
        return 1.0 / (available_count + self.gamma * math.sqrt(memory.update_count[0]) * gap)

    def choose(self, offer: ContextObservation, memory: ModelPolicyState, rng: Random) -> int:
        probabilities = memory.widths  # reused as a buffer, since this rule does not read widths
        self.compute_probabilities(offer, memory, rng, probabilities)
        threshold, choice = rng.random(), 0
        for arm in range(offer.arms):
            if threshold >= 0.0 and probabilities[arm] > 0.0:
                threshold, choice = threshold - probabilities[arm], arm
        return choice
