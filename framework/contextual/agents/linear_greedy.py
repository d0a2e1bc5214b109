"""The greedy policy on ridge regression."""

from dataclasses import field

from framework.contextual.agents.linucb import Linear
from framework.contextual.agents.model_based import ModelBasedPolicy
from framework.contextual.models.reward_model import RewardModel


class LinearGreedy(ModelBasedPolicy, name="linear_greedy"):
    """Greedy on ridge regression: the highest predicted mean, with no exploration."""

    model: RewardModel = field(default_factory=Linear)
