"""Epsilon-greedy exploration on a reward model."""

from dataclasses import field

from framework.contextual.agents.linucb import Linear
from framework.contextual.agents.model_based import ModelBasedPolicy, ModelPolicyState
from framework.contextual.environments.contextual_bandit import ContextObservation
from framework.contextual.models.regressor import Regressor
from framework.contextual.models.reward_model import RewardModel
from framework.core.component import Probability
from framework.core.numerics.random import Random


class EpsilonGreedyExploration(ModelBasedPolicy):
    """Plays a uniformly random available arm with probability `epsilon`, and otherwise the greedy arm."""

    epsilon: Probability = 0.05

    def choose(self, offer: ContextObservation, memory: ModelPolicyState, rng: Random) -> int:
        if rng.random() < self.epsilon:
            return offer.random_arm(rng)
        return self.select_greedy_arm(offer, memory, rng)

    def compute_non_greedy_probability(
        self, memory: ModelPolicyState, score: float, best_score: float, available_count: int
    ) -> float:
        return self.epsilon / available_count


class LinearEpsilon(EpsilonGreedyExploration, name="linear_epsilon"):
    """Epsilon-greedy on ridge regression: a random arm with probability `epsilon`, else the highest mean."""

    model: RewardModel = field(default_factory=Linear)


class RegressorEpsilon(EpsilonGreedyExploration, name="regressor_epsilon"):
    """Epsilon-greedy on any scikit-learn regressor: a random arm with probability `epsilon`."""

    model: RewardModel = field(default_factory=Regressor)
