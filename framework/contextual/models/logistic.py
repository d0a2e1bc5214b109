"""Online logistic regression with a Laplace approximation of the posterior."""

import math

import numpy as np

from framework.contextual.models.linear import GeneralisedLinearModel
from framework.contextual.models.ridge import RidgeRegressions
from framework.core.index_policies.rule import RewardSupport

_MAX_NEWTON_STEPS = 1000


class Logistic(GeneralisedLinearModel, name="logistic"):
    """Logistic regression with a prior N(0, 1 / ridge) on each weight, for rewards in [0, 1].

    After each reward the posterior is replaced by its Laplace approximation, as in Chapelle and Li (2011), An
    empirical evaluation of Thompson sampling, but with a full covariance. Means and widths are log-odds.
    """

    @property
    def rewards(self) -> RewardSupport:
        return "unit"

    def update(self, memory: RidgeRegressions, arm: int, features: np.ndarray, reward: float) -> None:
        mean, variance = memory.predict(arm, features)
        noise_variance, error = compute_logistic_observation(mean, variance, reward)
        memory.apply_rank_one_update(arm, noise_variance, error)

    def apply_inverse_link(self, mean: float) -> float:
        return sigmoid(mean)


def sigmoid(log_odds: float) -> float:
    return 1.0 / (1.0 + math.exp(min(-log_odds, 700.0)))


def compute_logistic_observation(mean: float, variance: float, reward: float) -> tuple[float, float]:
    """Return the noise variance and the error of a Gaussian pseudo-observation that replaces `reward`.

    For log-odds with a prior N(`mean`, `variance`), it yields the mode and curvature of the exact posterior.
    """
    mode = _find_posterior_mode(mean, variance, reward)
    p_one, p_zero = sigmoid(mode), sigmoid(-mode)
    noise_variance = 1.0 / max(p_one * p_zero, 1e-150)
    gradient = (mode - mean) / variance if variance > 1.0 else reward * p_zero - (1.0 - reward) * p_one
    return noise_variance, -gradient * (noise_variance + variance)


def _find_posterior_mode(mean: float, variance: float, reward: float) -> float:
    """Return the log-odds s that solve s = mean + variance (reward - sigmoid(s)).

    The equation is convex below 0 and concave above, so from 0 Newton's method never overshoots.
    """
    log_odds = 0.0
    for _ in range(_MAX_NEWTON_STEPS):
        p_one, p_zero = sigmoid(log_odds), sigmoid(-log_odds)
        residual = log_odds - mean - variance * (reward * p_zero - (1.0 - reward) * p_one)
        step = residual / (1.0 + variance * p_one * p_zero)
        log_odds -= step
        if abs(step) <= 1e-7 * (1.0 + abs(log_odds)):
            break
    return log_odds
