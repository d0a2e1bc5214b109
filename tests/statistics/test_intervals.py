"""Confidence intervals of means, against known distributions."""

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from framework.core.numerics.moments import Moments
from framework.statistics.intervals import (
    MeanEstimator,
    estimate_mean,
)

SAMPLES = st.lists(st.floats(0, 100).map(lambda value: round(value, 6)), min_size=4, max_size=30).map(
    np.array
)


@given(SAMPLES)
def test_interval_contains_t_interval_and_stays_within_bounds(values):
    t_interval, estimator = estimate_mean(values), MeanEstimator.from_values(values)
    unbounded, bounded = estimator.compute_estimate(), estimator.compute_estimate((0.0, 100.0))
    assert unbounded["low"] <= t_interval["low"] + 1e-9 and unbounded["high"] >= t_interval["high"] - 1e-9
    assert 0 <= bounded["low"] <= bounded["mean"] <= bounded["high"] <= 100


def test_symmetric_sample_has_t_interval():
    values = np.array([1.0, 2.0, 4.0, 6.0, 7.0])
    interval = MeanEstimator.from_values(values).compute_estimate()
    expected = scipy.stats.ttest_1samp(values, 0).confidence_interval()
    assert (interval["low"], interval["high"]) == pytest.approx(expected)


@pytest.mark.parametrize("event_count", [1, 4, 20])
def test_upper_bound_of_rare_events_matches_exact_poisson_bound(event_count):
    values = (np.arange(100_000) < event_count).astype(float)
    high = MeanEstimator.from_values(values).compute_estimate()["high"] * len(values)
    assert high == pytest.approx(scipy.stats.gamma.ppf(0.975, event_count + 1), rel=0.02)


@given(SAMPLES)
def test_remove_inverts_merge(values):
    remainder, expected = Moments.from_values(values).remove(Moments.from_values(values[:2])), values[2:]
    assert remainder == pytest.approx(
        (len(expected), expected.mean(), expected.var() * len(expected)), abs=1e-8
    )
