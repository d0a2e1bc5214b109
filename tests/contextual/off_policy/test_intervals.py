"""Off-policy intervals against SciPy's, and their coverage of known values."""

import numpy as np
import pytest
from benchmarks.off_policy_coverage import measure_coverage
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from framework.contextual.off_policy.estimators import (
    ImportanceSample,
    compute_paired_differences,
    compute_ranks,
)


def test_differences_keep_significance_level_for_rare_clicks():
    rng, propensities, false_positive_count = np.random.default_rng(2), np.array([0.96, 0.02, 0.02]), 0
    for _ in range(300):
        arms, clicks = rng.choice(3, 10_000, p=propensities), (rng.random(10_000) < 0.005).astype(float)
        model = np.full((2, 10_000), 0.005)
        policies = {
            "uniform": ImportanceSample(clicks, 1 / 3 / propensities[arms], *model),
            "logger": ImportanceSample(clicks, np.ones(10_000), *model),
        }
        false_positive_count += compute_paired_differences(policies)[0]["verdict"] != "cannot be told apart"
    assert false_positive_count <= 0.05 * 300


def estimate_all(rewards, weights, prediction=0.0):
    predictions = np.full(len(rewards), prediction)
    estimates = ImportanceSample(rewards, weights, predictions, predictions).compute_estimates(
        np.zeros(len(rewards))
    )
    return {name: interval for name, (interval, _) in estimates.items()}


@pytest.mark.parametrize(
    "case",
    [
        ("power_law", "clicks_0.004", "rising"),
        ("geometric", "revenue", "flat"),
        ("four_rare_arms", "losses", "rising"),
        ("four_rare_arms", "lognormal", "falling"),
    ],
    ids="-".join,
)
def test_every_interval_and_rank_covers(case):
    coverage = measure_coverage(*case, log_count=100)
    assert len(coverage) == 8 and min(coverage.values()) >= 0.9, coverage


@pytest.mark.parametrize("click_count", [0, 1, 4, 30])
def test_upper_bound_for_rare_clicks_is_wilsons_at_the_effective_sample_size(click_count):
    weights = np.repeat([25.0, 0.0], [400, 9600])
    rewards = (np.arange(10_000) % 400 < click_count) * 1.0
    expected = stats.binomtest(click_count, 400).proportion_ci(method="wilson").high
    for name, interval in estimate_all(rewards, weights).items():
        assert expected <= interval["high"] <= 1.1 * expected, name


def test_interval_for_symmetric_rewards_is_the_t_interval():
    rewards = np.random.default_rng(0).normal(3, 2, 2000)
    expected = stats.ttest_1samp(rewards, 0).confidence_interval()
    interval = estimate_all(rewards, np.ones(2000), 3.0)["doubly_robust"]
    assert (interval["low"], interval["high"]) == pytest.approx(tuple(expected), abs=1e-3)


def test_interval_allows_for_actions_that_the_log_lacks():
    """The target puts 0.015 on an action that has mean 1 and was never logged; the others have mean 0.5."""
    rewards = np.resize([0.0, 1.0], 10**5)
    for name, interval in estimate_all(rewards, np.full(10**5, 0.985), 0.5).items():
        assert interval["low"] < 0.985 * 0.5 + 0.015 < interval["high"], name


def test_rank_is_the_range_that_the_differences_allow():
    rng = np.random.default_rng(0)
    arms, zeros = rng.integers(4, size=8000), np.zeros(8000)
    rewards = (rng.random(8000) < np.array([0.9, 0.5, 0.5, 0.1])[arms]) * 1.0
    policies = {str(arm): ImportanceSample(rewards, 4.0 * (arms == arm), zeros, zeros) for arm in range(4)}
    pairs = compute_paired_differences(policies)
    assert compute_ranks(policies, pairs) == {"0": "1", "1": "2 to 3", "2": "2 to 3", "3": "4"}
    assert compute_ranks(["1", "3"], pairs) == {"1": "1", "3": "2"}


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(0, 2**32), st.sampled_from([0, 0.01, 0.5, 0.99, 1]), st.floats(0, 2), st.floats(0, 1))
def test_click_estimates_are_ordered_and_within_zero_and_one(seed, rate, spread, prediction):
    rng = np.random.default_rng(seed)
    rewards, weights = (rng.random(200) < rate) * 1.0, rng.lognormal(-(spread**2) / 2, spread, 200)
    for name, interval in estimate_all(rewards, weights, prediction).items():
        assert 0 <= interval["low"] <= interval["mean"] <= interval["high"] <= 1, name
        assert interval["low"] < interval["high"], name


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.integers(0, 2**32), st.sampled_from([-1e40, -1, 1e-40, 1e40]))
def test_intervals_scale_with_the_rewards(seed, scale):
    rng = np.random.default_rng(seed)
    rewards, weights = rng.lognormal(size=200), rng.lognormal(-0.5, 1, 200)
    scaled = estimate_all(scale * rewards, weights, scale)
    for name, interval in estimate_all(rewards, weights, 1.0).items():
        bounds = sorted(scaled[name][bound] / scale for bound in ("low", "high"))
        assert bounds == pytest.approx([interval["low"], interval["high"]]), name
