"""Scores and Elo ratings: exact cases, and the coverage of their confidence intervals."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from framework.statistics.intervals import estimate_bounded_mean
from framework.statistics.ratings import estimate_elo_gap, estimate_elo_ratings, find_anchor

TRIAL_COUNT = 1000
MIN_COVERAGE = 0.95 - 3 * math.sqrt(0.95 * 0.05 / TRIAL_COUNT)


def get_expected_score(gap):
    return 1 / (1 + 10 ** (-gap / 400))


def simulate_scores(rng, score, split_fraction, opening_uniforms):
    """Return the mean score of two games by opening. A `split_fraction` of the openings always scores 1/2."""
    win_probability = 0.5 + (score - 0.5) / (1 - split_fraction)
    return np.where(
        opening_uniforms < split_fraction, 0.5, rng.binomial(2, win_probability, len(opening_uniforms)) / 2
    )


def test_binary_scores_have_agresti_coull_interval():
    estimate = estimate_bounded_mean(np.repeat([1.0, 0.0], [15, 5]))
    assert (estimate["mean"], estimate["low"], estimate["high"]) == pytest.approx(
        (0.75, 0.5275, 0.8919), abs=1e-4
    )
    assert estimate_bounded_mean(np.ones(1))["low"] is None and estimate_bounded_mean(np.ones(20))["low"] < 1


def iterate_score_coverage(opening_count):
    rng = np.random.default_rng(0)
    for score, split_fraction in [(0.5, 0.0), (0.6, 0.5), (0.8, 0.2), (0.97, 0.0)]:
        estimates = [
            estimate_bounded_mean(simulate_scores(rng, score, split_fraction, rng.random(opening_count)))
            for _ in range(TRIAL_COUNT)
        ]
        yield np.mean([estimate["low"] <= score <= estimate["high"] for estimate in estimates])


@pytest.mark.parametrize("opening_count", [30, 300])
def test_score_intervals_cover(opening_count):
    covered = list(iterate_score_coverage(opening_count))
    assert min(covered) >= MIN_COVERAGE and (opening_count < 300 or max(covered) < 0.98)


def test_score_intervals_cover_on_average_with_five_openings():
    # With five openings the outcomes are discrete, so coverage varies with the true score (92% in one case).
    assert np.mean(list(iterate_score_coverage(5))) >= 0.95


def test_ratings_recover_exact_scores():
    true_ratings = {"c": 150.0, "a": -200.0, "b": 50.0}
    scores = {
        (first, second): np.full(10**5, get_expected_score(true_ratings[first] - true_ratings[second]))
        for first, second in itertools.combinations(true_ratings, 2)
    }
    ratings = estimate_elo_ratings(list(true_ratings), scores)
    assert {label: rating["mean"] for label, rating in ratings.items()} == pytest.approx(
        true_ratings, abs=0.01
    )


def test_clean_sweep_has_open_bound_and_single_opening_has_no_interval():
    # Ten wins and one pseudo-draw are odds of 21 to 1.
    rating = estimate_elo_ratings(["a", "b"], {("a", "b"): np.ones(5)})["a"]
    assert rating["mean"] == pytest.approx(200 * math.log10(21)) and rating["high"] is None
    # The lower bound is that of the score.
    low = estimate_elo_ratings(["a", "b"], {("a", "b"): np.ones(30)})["a"]["low"]
    assert get_expected_score(2 * low) == pytest.approx(estimate_bounded_mean(np.ones(30))["low"])
    assert estimate_elo_ratings(["a", "b"], {("a", "b"): np.ones(1)})["a"]["low"] is None


def is_covered(estimate, value):
    low, high = estimate["low"], estimate["high"]
    return (low is None or low <= value) and (high is None or value <= high)


def measure_elo_coverage(opening_count, true_ratings, split_fraction):
    rng, labels, covered = np.random.default_rng(0), list(range(len(true_ratings))), []
    for _ in range(TRIAL_COUNT):
        opening_uniforms = rng.random(opening_count)
        scores = {
            (first, second): simulate_scores(
                rng,
                get_expected_score(true_ratings[first] - true_ratings[second]),
                split_fraction,
                opening_uniforms,
            )
            for first, second in itertools.combinations(labels, 2)
        }
        ratings, origin = (
            estimate_elo_ratings(labels, scores),
            np.mean([true_ratings[label] for label in find_anchor(scores)]),
        )
        covered.append([is_covered(ratings[label], true_ratings[label] - origin) for label in labels])
    return np.mean(covered, axis=0)


@pytest.mark.parametrize("opening_count", [5, 30, 300])
@pytest.mark.parametrize(
    ("true_ratings", "split_fraction"),
    [((0, 0), 0.0), ((-60, 10, 50), 0.5), ((-200, 200), 0.0), ((-300, 0, 100, 200), 0.0)],
)
def test_elo_intervals_cover(opening_count, true_ratings, split_fraction):
    covered = measure_elo_coverage(opening_count, true_ratings, split_fraction)
    assert covered.min() >= MIN_COVERAGE and (opening_count < 300 or covered.mean() < 0.98)


@pytest.mark.parametrize("true_ratings", [(-500, 500), (-900, 300, 600)])
def test_elo_intervals_cover_near_a_sweep_given_thirty_openings(true_ratings):
    assert measure_elo_coverage(30, true_ratings, 0.0).min() >= MIN_COVERAGE


@pytest.mark.parametrize("opening_count", [5, 50])
@pytest.mark.parametrize(
    "true_ratings",
    [
        (0, 100, 2500),
        (0, 900, 1800),
        (-2000, 0, 80, 200, 1500),
        (0, 50, 1200, 1300),
    ],
)
def test_elo_intervals_cover_after_clean_sweeps(opening_count, true_ratings):
    assert measure_elo_coverage(opening_count, true_ratings, 0.0).min() >= MIN_COVERAGE


@pytest.mark.parametrize("gap", [-2000, -700, 0, 500, 900])
def test_self_play_elo_interval_covers(gap):
    rng = np.random.default_rng(0)
    estimates = [
        estimate_elo_gap(simulate_scores(rng, get_expected_score(gap), 0.0, np.ones(50)))
        for _ in range(TRIAL_COUNT)
    ]
    assert np.mean([is_covered(estimate, gap) for estimate in estimates]) >= MIN_COVERAGE


@given(st.lists(st.sampled_from([0, 0.25, 0.5, 1]), min_size=9, max_size=9))
def test_swept_and_sweeping_agents_leave_other_ratings_unchanged(values):
    rows = [np.array([0.5, *values[start : start + 3]]) for start in (0, 3, 6)]
    scores = dict(zip(itertools.combinations("abc", 2), rows, strict=True))
    expected = estimate_elo_ratings(list("abc"), scores)
    scores |= {(label, "weak"): np.ones(4) for label in "abc"}
    scores |= {(label, "strong"): np.zeros(4) for label in ["a", "b", "c", "weak"]}
    ratings = estimate_elo_ratings([*"abc", "strong", "weak"], scores)
    strong, weak = ratings.pop("strong"), ratings.pop("weak")
    assert ratings == expected and find_anchor(scores) == list("abc")
    assert strong["high"] is None and strong["low"] < strong["mean"]
    assert weak["low"] is None and weak["mean"] < weak["high"]


def test_cycle_of_clean_sweeps_has_finite_bounds():
    ratings = estimate_elo_ratings(
        list("abc"), {("a", "b"): np.ones(9), ("b", "c"): np.ones(9), ("a", "c"): np.zeros(9)}
    )
    assert all(-400 < rating["low"] < 0 < rating["high"] < 400 for rating in ratings.values())
