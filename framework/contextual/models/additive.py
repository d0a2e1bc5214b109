"""The default reward model of off-policy evaluation: a sum of terms, each shrunk toward the mean reward."""

import math
from typing import Annotated

import numpy as np
from annotated_types import Ge

from framework.contextual.environments.contextual_bandit import ContextObservation, ContextualProblem
from framework.contextual.models.linear import GeneralisedLinearModel
from framework.contextual.models.logistic import compute_logistic_observation, sigmoid
from framework.contextual.models.reward_model import RewardModel
from framework.contextual.models.ridge import RidgeRegressions
from framework.core.component import Struct
from framework.core.errors import ConfigError
from framework.core.numerics.bits import to_scalar64

PriorVariance = Annotated[float, Ge(0)]
TERM_VARIANCES = ("action_variance", "context_variance", "interaction_variance")


class AdditiveState(Struct):
    action_means: np.ndarray
    action_variances: np.ndarray
    context: RidgeRegressions
    interaction: RidgeRegressions
    row_count: np.ndarray
    squared_error: np.ndarray
    """One float: the sum of squared errors, each of a prediction made before the update with its row.

    Row t has weight t, since early errors favour more shrinkage than suits the final model.
    """


class AdditiveModel(RewardModel):
    """link(reward) = link(`mean_reward`) + an action's intercept + x'(shared weights + the action's weights).

    Each of the three terms has a normal prior with mean 0. Its variance is relative to the noise, so it is
    1 / ridge, and 0 omits the term. The posteriors of the terms are kept independent (assumed-density
    filtering), so a row costs O(features^2) for any number of arms.
    """

    mean_reward: float
    min_reward: float
    max_reward: float
    is_logistic: bool = False
    action_variance: PriorVariance = 0.0
    context_variance: PriorVariance = 0.0
    interaction_variance: PriorVariance = 0.0

    has_widths = False

    def compute_shared_score(self, memory: AdditiveState, features: np.ndarray) -> float:
        """Return the part of the linear predictor that is the same for every arm."""
        score = self.mean_reward
        if self.is_logistic:
            score = math.log(score / (1.0 - score))
        return score + (memory.context.predict_mean(0, features) if self.context_variance else 0.0)

    def compute_action_score(self, memory: AdditiveState, arm: int, features: np.ndarray) -> float:
        interaction = memory.interaction.predict_mean(arm, features) if self.interaction_variance else 0.0
        return to_scalar64(memory.action_means[arm]) + interaction

    def predict_arms(
        self, memory: AdditiveState, offer: ContextObservation, means: np.ndarray, widths: np.ndarray
    ) -> None:
        shared_score = self.compute_shared_score(memory, offer.context)
        for arm in range(offer.arms):
            means[arm] = shared_score + self.compute_action_score(memory, arm, offer.context)

    def update(self, memory: AdditiveState, arm: int, features: np.ndarray, reward: float) -> None:
        score = self.compute_shared_score(memory, features) + self.compute_action_score(memory, arm, features)
        residual = self.apply_inverse_link(score) - reward
        memory.row_count[0] += 1.0
        memory.squared_error[0] += memory.row_count[0] * residual * residual
        action = to_scalar64(memory.action_variances[arm])
        context = memory.context.predict(0, features)[1] if self.context_variance else 0.0
        interaction = memory.interaction.predict(arm, features)[1] if self.interaction_variance else 0.0
        variance, noise, error = action + context + interaction, 1.0, score - reward
        if self.is_logistic:
            noise, error = compute_logistic_observation(score, variance, reward)
        # Each term treats the posterior variance of the other two as additional noise.
        memory.action_means[arm] -= error * action / (noise + variance)
        memory.action_variances[arm] = action * (noise + context + interaction) / (noise + variance)
        if self.context_variance:
            memory.context.apply_rank_one_update(0, noise + action + interaction, error)
        if self.interaction_variance:
            memory.interaction.apply_rank_one_update(arm, noise + action + context, error)

    def apply_inverse_link(self, mean: float) -> float:
        return sigmoid(mean) if self.is_logistic else min(self.max_reward, max(self.min_reward, mean))

    def get_noise_variance(self) -> float:
        """Return the noise variance on the link scale, so that a prior variance shrinks equally under both links."""
        return 1.0 / (self.mean_reward * (1.0 - self.mean_reward)) if self.is_logistic else 1.0

    def allocate(self, problem: ContextualProblem) -> AdditiveState:
        def allocate_term(count: int, variance: float) -> RidgeRegressions:
            if not variance:
                return RidgeRegressions.allocate(1, 1, 1.0)
            return RidgeRegressions.allocate(
                count, problem.features, 1.0 / (variance * self.get_noise_variance())
            )

        return AdditiveState(
            np.zeros(problem.arms),
            np.zeros(problem.arms),
            allocate_term(1, self.context_variance),
            allocate_term(problem.arms, self.interaction_variance),
            np.zeros(1),
            np.zeros(1),
        )

    def reset(self, memory: AdditiveState, key: int) -> None:
        memory.action_means.fill(0.0)
        memory.action_variances.fill(self.action_variance * self.get_noise_variance())
        memory.context.reset()
        memory.interaction.reset()
        memory.row_count[0] = memory.squared_error[0] = 0.0

    def estimate_seconds(self, problem: ContextualProblem) -> float:
        return (
            2 * GeneralisedLinearModel().estimate_seconds(problem._replace(arms=1))
            + 1e-9 * problem.arms * problem.features
        )

    def estimate_memory_bytes(self, problem: ContextualProblem) -> int:
        return GeneralisedLinearModel().estimate_memory_bytes(problem._replace(arms=problem.arms + 2))


class AutoModel(RewardModel, name="auto"):
    """The `reward_model` of `off_policy` whose terms, link and ridges are selected from the log."""

    has_widths = False

    def check_contract(self) -> None:
        raise ConfigError(
            "", "auto is selected from a whole log, so only off_policy's reward_model accepts it."
        )
