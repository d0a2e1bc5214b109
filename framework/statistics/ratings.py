"""Elo ratings from the scores of a round robin."""

import math

import numpy as np

from framework.statistics.intervals import CONFIDENCE, Estimate, get_normal_quantile, get_pseudo_count

ELO_PER_LOGIT = 400 / math.log(10)

type Scores = dict[tuple[str, str], np.ndarray]
"""The first agent's score by opening, for every pairing of a round robin."""


def estimate_elo_ratings(labels: list[str], scores: Scores) -> dict[str, Estimate]:
    """Fit the Bradley-Terry model to `scores`, with mean 0 over the agents of `find_anchor`.

    The gap between two tiers has no finite maximum-likelihood estimate. So an agent of a tier above the
    anchor has `high` None, one of a tier below has `low` None, and neither affects the anchor's ratings.
    """
    tiers, anchor = _find_tiers(scores), find_anchor(scores)
    ratings = _estimate_ratings(scores, anchor)
    levels = {label: level for level, tier in enumerate(tiers) for label in tier}
    anchor_levels = [levels[label] for label in anchor]
    if len(tiers) > 1 and len(anchor) > 1 and anchor in tiers:
        internal = {pairing: values for pairing, values in scores.items() if set(pairing) <= set(anchor)}
        ratings |= _estimate_ratings(internal, anchor)
    for label, level in levels.items():
        if level > min(anchor_levels):
            ratings[label]["high"] = None
        if level < max(anchor_levels):
            ratings[label]["low"] = None
    return {label: ratings[label] for label in labels}


def find_anchor(scores: Scores) -> list[str]:
    """Return the agents whose ratings average 0: the largest tier, which is usually all agents.

    If every tier is a single agent, they are the one or two agents in the middle.
    """
    tiers = _find_tiers(scores)
    largest = max(reversed(tiers), key=len)
    if len(largest) > 1:
        return largest
    return sorted({*tiers[(len(tiers) - 1) // 2], *tiers[len(tiers) // 2]})


def _find_tiers(scores: Scores) -> list[list[str]]:
    """Partition the agents, weakest first, so that each tier lost every game to all later tiers.

    The tiers are the strongly connected components of the graph of who scored against whom.
    """
    labels = sorted({label for pairing in scores for label in pairing})
    reachable = np.eye(len(labels), dtype=bool)
    for pairing, values in scores.items():
        first, second = map(labels.index, pairing)
        reachable[first, second], reachable[second, first] = values.max() > 0, values.min() < 1
    for index in range(len(labels)):  # transitive closure (Warshall)
        reachable |= np.outer(reachable[:, index], reachable[index])
    counts = reachable.sum(axis=1)
    return [[labels[index] for index in np.flatnonzero(counts == count)] for count in np.unique(counts)]


def _estimate_ratings(scores: Scores, anchor: list[str]) -> dict[str, Estimate]:
    """Fit the ratings with mean 0 over `anchor`. One drawn game is added to each pairing, to keep them finite.

    The interval is the delta method on the covariance of the pairings over openings, with the
    pseudo-observations of `estimate_bounded_mean`.
    """
    labels = sorted({label for pairing in scores for label in pairing})
    design = np.zeros((len(scores), len(labels)))
    for row, (first, second) in zip(design, scores, strict=True):
        row[labels.index(first)], row[labels.index(second)] = 1, -1
    observed = np.array(list(scores.values()))
    opening_count = observed.shape[1]
    means = (observed.sum(axis=1) + 0.25) / (opening_count + 0.5)
    strengths, inverse_information = _fit_bradley_terry(design, means)
    centring = np.eye(len(labels)) - np.isin(labels, anchor) / len(anchor)
    strengths = centring @ strengths
    if opening_count == 1:
        bounds: list[list[float | None]] = [[None, None]] * len(labels)
    else:
        below, above = _compute_margins(
            observed, means, design @ strengths, centring @ inverse_information @ design.T
        )
        bounds = (ELO_PER_LOGIT * np.column_stack([strengths - below, strengths + above])).tolist()
    return {
        label: Estimate(mean=ELO_PER_LOGIT * float(strength), low=low, high=high, n=opening_count)
        for label, strength, (low, high) in zip(labels, strengths, bounds, strict=True)
    }


def estimate_elo_gap(scores: np.ndarray) -> Estimate:
    """Estimate the rating of one agent minus that of its opponent, from the agent's score by opening."""
    rating = estimate_elo_ratings(["one", "other"], {("one", "other"): scores})["one"]
    low, high = (None if bound is None else 2 * bound for bound in (rating["low"], rating["high"]))
    return Estimate(mean=2 * rating["mean"], low=low, high=high, n=rating["n"])


def _compute_margins(
    observed: np.ndarray, means: np.ndarray, gaps: np.ndarray, jacobian: np.ndarray
) -> list[np.ndarray]:
    """Return the distances from each strength down and up to the bounds of its interval.

    `jacobian` has shape (agents, pairings). Near a score of 0 or 1 the logit is steep, and it flattens toward 1/2,
    so a pairing's margin in that direction is scaled by the logit's secant instead of its tangent. In the other
    direction the margin is at least that of `_compute_outward_margins`.
    """
    z, pseudo_count = get_normal_quantile(CONFIDENCE), get_pseudo_count(CONFIDENCE)
    padded_count = observed.shape[1] + 2 * pseudo_count
    centres = (observed.sum(axis=1) + pseudo_count) / padded_count
    deviations, pseudo_squares = observed - centres[:, None], pseudo_count * (centres**2 + (1 - centres) ** 2)
    half_width = z * np.sqrt(np.sum(deviations**2, axis=1) + pseudo_squares) / padded_count
    fitted = 1 / (1 + np.exp(-gaps))
    margin_scales = {}
    for sign in (-1, 1):
        margin = half_width + np.maximum(0, sign * (centres - means))
        shifted = np.clip(fitted + sign * margin, 1e-300, 1 - 1e-16)
        secant = fitted * (1 - fitted) * np.abs(np.log(shifted / (1 - shifted)) - gaps)
        outward = np.minimum(fitted * (1 - fitted), means * (1 - means)) * _compute_outward_margins(
            observed if sign < 0 else 1 - observed, means if sign < 0 else 1 - means
        )
        margin_scales[sign] = (
            np.where(sign * gaps < 0, np.minimum(margin, secant), np.maximum(margin, outward)) / half_width
        )
    margins = []
    for sign in (-1, 1):
        scaled_jacobian = jacobian * np.where(jacobian > 0, margin_scales[sign], margin_scales[-sign])
        margins.append(
            z
            * np.sqrt(
                np.sum((scaled_jacobian @ deviations) ** 2, axis=1) + scaled_jacobian**2 @ pseudo_squares
            )
            / padded_count
        )
    return margins


def _compute_outward_margins(scores: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Return, by pairing, the distance from the logit of `means` down to the logit of its lower bound.

    The bound is that of a gamma distribution with the sample's mean and variance, which for a few upsets
    is the exact Poisson bound. A normal bound is too tight there. The margin is 0 without variance.
    """
    from scipy.special import gammaincinv, logit

    sample_means = scores.mean(axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        shapes = scores.shape[1] * sample_means**2 / scores.var(axis=1)
        lower_bounds = sample_means * gammaincinv(shapes, (1 - CONFIDENCE) / 2) / shapes
    return np.nan_to_num(logit(means) - logit(lower_bounds), nan=0.0)


def _fit_bradley_terry(design: np.ndarray, means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Maximise the concave log-likelihood by Newton's method.

    Returns the strengths and the pseudo-inverse of the Fisher information at the maximum.
    """
    strengths = np.zeros(design.shape[1])
    for _ in range(200):
        expected = 1 / (1 + np.exp(-design @ strengths))
        inverse_information = np.linalg.pinv(
            design.T * (expected * (1 - expected)) @ design, rcond=1e-12, hermitian=True
        )
        step = inverse_information @ design.T @ (means - expected)
        if np.abs(step).max() < 1e-9:
            return strengths, inverse_information
        strengths += step / max(1.0, np.abs(step).max())
    raise ArithmeticError("the Elo fit did not converge in 200 Newton iterations")
