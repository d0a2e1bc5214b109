"""The base class of reward models that are fitted per arm or shared by all arms."""

from framework.contextual.environments.contextual_bandit import ContextualProblem
from framework.contextual.models.reward_model import RewardModel
from framework.core.errors import ConfigError


class PerArmModel(RewardModel):
    """A model with separate parameters for each arm, unless `shared` is true."""

    shared: bool | None = None
    """Whether all arms use one model. By default they do if the environment has `action_features`."""

    def get_model_count(self, problem: ContextualProblem) -> int:
        return 1 if (problem.action_features if self.shared is None else self.shared) else problem.arms

    def check_compatibility(self, problem: ContextualProblem) -> None:
        if self.shared and not problem.action_features:
            raise ConfigError(
                "shared", "here all arms have the same features, so a shared model cannot distinguish them."
            )
