"""Confidence intervals for importance-weighted means of skewed rewards.

A t interval fails there: a sample that lacks the rare rewards, or the rows of large weight, underestimates
both the mean and the variance. A score interval uses the variance that the estimator would have at each
bound. Wilson (1927) does so for a proportion; here the variance is taken to change with the mean at the rate
(third central moment / variance), as in any exponential family. For rare clicks the upper bound is close to
Wilson's at the effective sample size, and for symmetric rewards the interval is close to a t interval.
"""

import math

import numpy as np

from framework.bandits.reward_kinds import classify_rewards
from framework.statistics.intervals import CONFIDENCE, Estimate, estimate_mean, get_normal_quantile

_UNOBSERVED_DEVIATIONS = 2.0
"""How far, in standard deviations of the reward, actions absent from the log may lie from the prediction."""


def compute_score_interval(
    values: np.ndarray,
    weights: np.ndarray,
    rewards: np.ndarray,
    residuals: np.ndarray,
    confidence: float = CONFIDENCE,
) -> Estimate:
    """Estimate the mean of `values`, whose entry i is `weights[i] * residuals[i]` plus terms free of reward i.

    `weights` may be the difference of two policies' weights. `residuals` are `rewards` minus a prediction.
    """
    t_interval, row_count = estimate_mean(values, confidence), len(values)
    if t_interval["high"] is None or not weights.any():
        return t_interval
    mean, z_squared = t_interval["mean"], get_normal_quantile(confidence) ** 2
    # The pooled variance does not depend on whether the few rows of large weight had large residuals.
    # It includes z^2 pseudo-rows of the whole log, which matter when the effective sample is small.
    pooling_weights = (
        np.abs(weights) + z_squared * np.average(np.abs(weights), weights=np.abs(weights)) / row_count
    )
    pooled_variance = np.average(residuals**2, weights=pooling_weights) * np.mean(weights**2) / row_count
    squared_margin = max((t_interval["high"] - mean) ** 2, z_squared * float(pooled_variance))
    slopes = [0.0, _compute_variance_slope(values) / row_count]
    reward_slopes = [1.0, -1.0] if np.ptp(rewards) == 0 else [_compute_variance_slope(rewards)]
    for sign in (1, -1):
        signed_weights = np.maximum(sign * weights, 0.0)
        if signed_weights.any():
            scale = sign * float(np.average(signed_weights, weights=signed_weights)) / row_count
            slopes += [
                scale * slope for slope in (*reward_slopes, _compute_variance_slope(rewards, signed_weights))
            ]

    def solve_margin(slope: float) -> float:
        """Return the positive root of margin^2 = squared_margin + z^2 slope margin."""
        shift = z_squared * slope / 2
        return shift + math.sqrt(shift**2 + squared_margin)

    return t_interval | {"low": mean - solve_margin(-min(slopes)), "high": mean + solve_margin(max(slopes))}


def compute_skewed_interval(values: np.ndarray, confidence: float) -> Estimate:
    """Return the score interval of an unweighted mean."""
    return compute_score_interval(values, np.ones(len(values)), values, values - values.mean(), confidence)


def compute_support_margin(weights: np.ndarray, rewards: np.ndarray) -> float:
    """Return the bias allowance for actions of the target policy that are absent from the log.

    Their probability is the amount by which the weights average under 1, less one standard error.
    """
    missing_probability = 1.0 - float(weights.mean()) - float(weights.std()) / math.sqrt(len(weights))
    return max(0.0, missing_probability) * _UNOBSERVED_DEVIATIONS * float(rewards.std())


def widen_interval(interval: Estimate, margin: float) -> Estimate:
    if interval["low"] is None or interval["high"] is None:
        return interval
    return interval | {"low": interval["low"] - margin, "high": interval["high"] + margin}


def extend_interval(interval: Estimate, other: Estimate) -> Estimate:
    """Return `interval`, extended to contain `other`."""
    if interval["low"] is None or interval["high"] is None or other["low"] is None or other["high"] is None:
        return interval | {"low": None, "high": None}
    return interval | {
        "low": min(interval["low"], other["low"]),
        "high": max(interval["high"], other["high"]),
    }


def get_value_range(rewards: np.ndarray) -> tuple[float, float]:
    """Return the range of a policy's value: [0, 1] for binary rewards, and otherwise by the rewards' common sign."""
    if classify_rewards(rewards) == "binary":
        return 0.0, 1.0
    return 0.0 if rewards.min() >= 0 else -math.inf, 0.0 if rewards.max() <= 0 else math.inf


def clip_estimate(interval: Estimate, minimum: float, maximum: float) -> Estimate:
    """Shift the interval so that its mean is within the range, and clip its bounds to the range."""
    mean = min(maximum, max(minimum, interval["mean"]))
    if interval["low"] is None or interval["high"] is None:
        return interval | {"mean": mean}
    shift = mean - interval["mean"]
    low, high = max(minimum, interval["low"] + shift), min(maximum, interval["high"] + shift)
    return Estimate(mean=mean, low=low, high=high, n=interval["n"])


def _compute_variance_slope(values: np.ndarray, weights: np.ndarray | None = None) -> float:
    """Return the third central moment over the variance, or 0 for constant values."""
    deviations = values - np.average(values, weights=weights)
    squares = deviations**2 if weights is None else weights * deviations**2
    return float(np.average(deviations, weights=squares)) if squares.any() else 0.0
