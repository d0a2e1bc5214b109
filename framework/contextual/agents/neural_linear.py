"""Neural-linear Thompson sampling."""

from dataclasses import field

from framework.contextual.agents.linear_thompson import ThompsonExploration
from framework.contextual.limits import NonNegativeScale
from framework.contextual.models.neural import Neural
from framework.contextual.models.reward_model import RewardModel


class NeuralLinear(ThompsonExploration, name="neural_linear"):
    """`linear_thompson` on the last hidden layer of a network. `scale` is the standard deviation of a reward."""

    model: RewardModel = field(default_factory=Neural)
    scale: NonNegativeScale = 0.5
