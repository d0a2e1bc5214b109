"""Stratified means and their variances, against enumeration and simulation."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from framework.core.numerics.moments import Moments
from framework.statistics.stratification import Stratum, combine_moments, create_estimator


@given(st.lists(st.integers(0, 1000), min_size=6, max_size=6))
def test_stratified_mean_is_unbiased_over_all_run_orders(population):
    """The ranking is by the last digit, so it is uninformative about the value."""
    values, ranks = np.array(population, float), np.argsort(np.argsort(np.array(population) % 10))
    means = []
    for order in map(list, itertools.permutations(range(6))):
        strata = [Stratum(np.flatnonzero(ranks[order] < 4), 2), Stratum(np.flatnonzero(ranks[order] >= 4), 2)]
        means.append(create_estimator(strata, [values[order][stratum.sample] for stratum in strata], 2).mean)
    assert np.mean(means) == pytest.approx(values.mean())


def test_stratified_variance_matches_variance_over_repetitions():
    rng, means, variances = np.random.default_rng(0), [], []
    for _ in range(3000):
        scores = rng.exponential(size=400)
        values, order = scores + rng.normal(0, 0.3, 400), np.argsort(scores)
        strata = [Stratum(np.sort(order[:300]), 40), Stratum(np.sort(order[300:]), 50)]
        samples = [values[stratum.sample] for stratum in strata]
        estimator = create_estimator(strata, samples, 50)
        means.append(estimator.mean)
        variances.append(estimator.variance)
    assert np.mean(variances) == pytest.approx(np.var(means), rel=0.08)
    moments = combine_moments(strata, [Moments.from_values(sample) for sample in samples], 50)
    assert moments == pytest.approx((50, estimator.mean, estimator.variance * 50 * 49))
