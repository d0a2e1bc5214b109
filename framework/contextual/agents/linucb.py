"""LinUCB, with the UCB rule and the ridge regression that other agents reuse.

Algorithm 1 of Li et al. (2010), with A_a = ridge I and b_a = 0 initially, and theta_a = A_a^-1 b_a:

    score   p_a = theta_a'x + alpha sqrt(x' A_a^-1 x)   for each arm a; play the argmax
    update  A_a += x x',  b_a += r x                    for the played arm and its reward r
"""

import math
from dataclasses import field
from typing import Annotated, Any

import numpy as np
from annotated_types import Interval

from framework.contextual.agents.model_based import ModelPolicyState, UncertaintyBasedPolicy
from framework.contextual.environments.contextual_bandit import ContextObservation
from framework.contextual.limits import NonNegativeScale
from framework.contextual.models.linear import GeneralisedLinearModel
from framework.contextual.models.reward_model import RewardModel
from framework.contextual.models.ridge import RidgeRegressions
from framework.core.component import constant
from framework.core.errors import ConfigError
from framework.core.numerics.random import Random
from framework.core.numerics.vector_math import log


class UCBExploration(UncertaintyBasedPolicy):
    """Plays the arm with the highest upper confidence bound, mean + alpha * width."""

    alpha: NonNegativeScale = 1.0

    def compute_scores(self, offer: ContextObservation, memory: ModelPolicyState, rng: Random) -> None:
        scores, widths = memory.scores, memory.widths
        self.model.predict_arms(memory.model, offer, scores, widths)  # theta_a'x and sqrt(x' A_a^-1 x)
        for arm in range(offer.arms):
            scores[arm] += self.compute_radius(memory, arm) * widths[arm]

    def compute_radius(self, memory: ModelPolicyState, arm: int) -> float:
        return self.alpha


class Linear(GeneralisedLinearModel, name="linear"):
    """Ridge regression without an intercept. The width is sqrt(x' (ridge I + X'X)^-1 x).

    For noise of standard deviation s and a prior N(0, s^2 / ridge) on each weight, s times the width is the
    posterior standard deviation.
    """

    def update(self, memory: RidgeRegressions, arm: int, features: np.ndarray, reward: float) -> None:
        mean, variance = memory.predict(arm, features)  # theta_a'x and x' A_a^-1 x
        memory.apply_rank_one_update(arm, 1.0, mean - reward)  # A_a += x x', b_a += r x
        memory.log_determinants[memory.get_model_index(arm)] += log(1.0 + variance)  # ln det(A_a / ridge)


class LinUCB(UCBExploration, name="linucb"):
    """UCB on ridge regression: maximises mean + alpha * width. With `delta`, a confidence radius replaces alpha.

    Li, Chu, Langford and Schapire (2010), A contextual-bandit approach to personalized news article
    recommendation. The radius of each of m regressions, with Gram matrix A, is
    sd sqrt(ln det(A / ridge) + 2 ln(m / delta)) + sqrt(ridge) norm. All bounds hold in every round with
    probability 1 - delta, if the noise is `sd`-sub-Gaussian and every weight vector has a Euclidean norm of at
    most `norm`: Abbasi-Yadkori, Pal and Szepesvari (2011), Improved algorithms for linear stochastic bandits,
    theorem 2.
    """

    model: RewardModel = field(default_factory=Linear)
    delta: Annotated[float, Interval(ge=1e-300, lt=1)] | None = None
    sd: NonNegativeScale = 1.0
    norm: NonNegativeScale = 1.0

    exclusive_parameters = ("alpha", "delta")

    def compute_radius(self: Any, memory: ModelPolicyState, arm: int) -> float:
        if self.is_self_normalised:
            log_determinant = memory.model.log_determinants[memory.model.get_model_index(arm)]
            model_count = len(memory.model.log_determinants)
            noise_term = self.sd * math.sqrt(log_determinant + 2.0 * math.log(model_count / self.delta))
            return noise_term + math.sqrt(self.model.ridge) * self.norm
        return self.alpha

    @constant
    def is_self_normalised(self) -> bool:
        return self.delta is not None

    def validate(self) -> None:
        super().validate()
        if self.is_self_normalised and type(self.model) is not Linear:
            raise ConfigError("delta", "the confidence radius requires model=linear. Set alpha instead.")
        if not self.is_self_normalised and (self.sd, self.norm) != (LinUCB.sd, LinUCB.norm):
            raise ConfigError("delta", "sd and norm parameterise the confidence radius, which needs a delta.")
