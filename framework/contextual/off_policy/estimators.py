"""Estimators of a target policy's mean reward from the log of another policy.

Dudik, Erhan, Langford and Li (2014), Doubly robust policy evaluation and optimization; Swaminathan and
Joachims (2015), The self-normalized estimator for counterfactual learning.
"""

import itertools
import math
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from framework.contextual.off_policy.intervals import (
    clip_estimate,
    compute_score_interval,
    compute_skewed_interval,
    compute_support_margin,
    extend_interval,
    get_value_range,
    widen_interval,
)
from framework.statistics.intervals import (
    Estimate,
    adjust_confidence_bonferroni,
    estimate_mean,
    flatten_estimate,
)
from framework.statistics.paired_tests import get_verdict

MIN_EFFECTIVE_SAMPLE_SIZE = 50
_WEIGHT_CONFIDENCE = 0.999
_WEIGHT_TOLERANCE = 0.02
"""The tolerance on the mean weight, for propensities that were rounded, such as 0.33."""


class ImportanceSample(NamedTuple):
    """The importance-weighted log of one target policy. Each array has shape (rows,)."""

    rewards: np.ndarray
    weights: np.ndarray
    """The importance weights: the target policy's probability of the logged action, over the propensity."""
    logged_predictions: np.ndarray
    """The model's predicted reward of the logged action."""
    policy_predictions: np.ndarray
    """The model's predicted reward under the target policy."""

    @property
    def effective_sample_size(self) -> float:
        total = float(self.weights.sum())
        return total**2 / float((self.weights**2).sum()) if total else 0.0

    @property
    def doubly_robust(self) -> np.ndarray:
        return self.policy_predictions + self.weights * (self.rewards - self.logged_predictions)

    def get_rejection_reason(self) -> str:
        """Return the reason why the log cannot support an estimate, or an empty string.

        The weights average 1 if the logging policy supports every action of the target policy and the
        propensities are correct. A deterministic logging policy fails this test at any effective sample size.
        """
        if (size := self.effective_sample_size) < MIN_EFFECTIVE_SAMPLE_SIZE:
            return f"overlap too poor: an effective sample of {math.floor(size)}, under {MIN_EFFECTIVE_SAMPLE_SIZE}"
        mean, low, high, _ = estimate_mean(self.weights, _WEIGHT_CONFIDENCE).values()
        if not low - _WEIGHT_TOLERANCE <= 1 <= high + _WEIGHT_TOLERANCE:  # type: ignore[operator]
            return f"overlap too poor, or propensities wrong: weights average {mean:.3g}, not 1"
        # If the context precedes the action, the weighted predictions also average the direct estimate.
        offset = float(
            self.policy_predictions.mean()
        )  # subtracted, so that the rewards' origin does not matter
        centred = self.logged_predictions - offset
        imbalance = self.weights * centred - (self.policy_predictions - offset)
        _, low, high, _ = compute_skewed_interval(imbalance, _WEIGHT_CONFIDENCE).values()
        tolerance = _WEIGHT_TOLERANCE * float(np.abs(self.weights * centred).mean()) + 1e-12 * abs(offset)
        if not low - tolerance <= 0 <= high + tolerance:  # type: ignore[operator]
            return "a context column seems to depend on the action, or propensities are wrong: see env.ignore"
        return ""

    @property
    def support_margin(self) -> float:
        return compute_support_margin(self.weights, self.rewards)

    def compute_estimates(self, uniforms: np.ndarray) -> dict[str, tuple[Estimate, float]]:
        """Return each estimate with its effective sample size. Replay accepts rows by `uniforms`, in [0, 1)."""
        rewards, weights, size = self.rewards, self.weights, self.effective_sample_size
        is_replayed = uniforms * weights.max() < weights
        replayed_count = int(is_replayed.sum())
        self_normalised = self.estimate_ratio(weights)
        doubly_robust = self.estimate_mean(self.doubly_robust, weights, rewards - self.logged_predictions)
        inverse_propensity = self.estimate_mean(weights * rewards, weights, rewards)
        direct = clip_estimate(estimate_mean(self.policy_predictions), *get_value_range(rewards))
        # These two estimators have errors that their own rows do not show: that of the mean weight,
        # and the model's bias. Each is measured by the estimator that corrects it.
        return {
            "replay": (self.estimate_ratio(is_replayed * 1.0) | {"n": replayed_count}, replayed_count),
            "inverse_propensity": (extend_interval(inverse_propensity, self_normalised), size),
            "self_normalised": (self_normalised, size),
            "direct": (extend_interval(direct, doubly_robust), len(rewards)),
            "doubly_robust": (doubly_robust, size),
        }

    def estimate_mean(self, values: np.ndarray, weights: np.ndarray, residuals: np.ndarray) -> Estimate:
        interval = compute_score_interval(values, weights, self.rewards, residuals)
        return clip_estimate(widen_interval(interval, self.support_margin), *get_value_range(self.rewards))

    def estimate_ratio(self, weights: np.ndarray) -> Estimate:
        """Estimate the weighted mean of the rewards, linearised by the delta method."""
        ratio = float(np.average(self.rewards, weights=weights))
        normalised, residuals = weights / weights.mean(), self.rewards - ratio
        return self.estimate_mean(ratio + normalised * residuals, normalised, residuals) | {"mean": ratio}


def compute_paired_differences(policies: Mapping[str, ImportanceSample]) -> list[dict[str, Any]]:
    """Return the paired differences of all doubly robust estimates, with simultaneous intervals (Bonferroni)."""
    pairs, rows = list(itertools.combinations(policies.items(), 2)), []
    for (first_label, first), (second_label, second) in pairs:
        difference = _estimate_difference(first, second, adjust_confidence_bonferroni(len(pairs)))
        verdict = get_verdict(
            difference, 0.0, above=f"{first_label} is better", below=f"{second_label} is better"
        )
        rows.append(
            {
                "agent": first_label,
                "versus": second_label,
                **flatten_estimate("difference", difference),
                "verdict": verdict,
            }
        )
    return rows


def compute_ranks(labels: Collection[str], pairs: Iterable[Mapping[str, Any]]) -> dict[str, str]:
    """Return the ranks of each of `labels` that are consistent with `pairs`, such as "2" or "1 to 3"."""
    best_ranks, worst_ranks = dict.fromkeys(labels, 1), dict.fromkeys(labels, len(labels))
    for pair in pairs:
        for winner, loser in itertools.permutations((pair["agent"], pair["versus"])):
            if winner in labels and loser in labels and pair["verdict"] == f"{winner} is better":
                worst_ranks[winner] -= 1
                best_ranks[loser] += 1
    return {
        label: f"{best}" if best == worst_ranks[label] else f"{best} to {worst_ranks[label]}"
        for label, best in best_ranks.items()
    }


def _estimate_difference(first: ImportanceSample, second: ImportanceSample, confidence: float) -> Estimate:
    """The mean is the difference of the two reported estimates, each clipped to the possible range."""
    rewards, weights = first.rewards, first.weights - second.weights
    first_values, second_values = first.doubly_robust, second.doubly_robust
    interval = compute_score_interval(
        first_values - second_values, weights, rewards, rewards - first.logged_predictions, confidence
    )
    if weights.any():
        interval = widen_interval(interval, first.support_margin + second.support_margin)
    minimum, maximum = get_value_range(rewards)
    first_mean, second_mean = np.clip([first_values.mean(), second_values.mean()], minimum, maximum).tolist()
    mean = first_mean - second_mean
    interval = extend_interval(Estimate(mean=mean, low=mean, high=mean, n=len(rewards)), interval)
    return clip_estimate(interval, minimum - maximum, maximum - minimum)
