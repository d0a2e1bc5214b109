"""Random variates against their distributions, and the vectorisable `log` and `exp` against `math`."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from framework.core.jit.kernel import Kernel
from framework.core.numerics.moments import Moments
from framework.core.numerics.random import (
    Random,
    SingleAttemptRandom,
    _is_gamma_accepted,
    _propose_gamma,
    derive_key,
    offset_key,
)
from framework.core.numerics.vector_math import exp, log

NORMAL, EXPONENTIAL, GAMMA, BETA, UNIFORM = range(5)


def draw_value(rng, distribution, a, b):
    if distribution == NORMAL:
        return rng.normal()
    if distribution == EXPONENTIAL:
        return rng.exponential()
    if distribution == UNIFORM:
        return rng.random()
    return rng.gamma(a) if distribution == GAMMA else rng.beta(a, b)


@Kernel
def fill_samples(values, rng, distribution, a, b, stride):
    """Draw each value from its own substream, as the bandit loop does."""
    key = derive_key(7, distribution)
    for index in range(len(values)):
        rng.restart(offset_key(key, index * stride))
        values[index] = draw_value(rng, distribution, a, b)


def draw_samples(count, distribution, a=1.0, b=1.0, stride=1):
    fill_samples(values := np.empty(count), Random.from_key(0), distribution, float(a), float(b), stride)
    return values


CASES = [
    (NORMAL, 1, 1, stats.norm()),
    (EXPONENTIAL, 1, 1, stats.expon()),
    *((GAMMA, a, 1, stats.gamma(a)) for a in (0.05, 0.7, 1, 1.01, 2, 30, 1e8)),
    *(
        (BETA, a, b, stats.beta(a, b))
        for a, b in [(1, 1), (0.5, 0.5), (0.1, 3), (2, 1), (900, 101), (2, 1e7)]
    ),
]


@pytest.mark.parametrize(("distribution", "a", "b", "expected"), CASES)
def test_draws_fit_distribution_including_tails(distribution, a, b, expected):
    tail = [1e-5, 1e-4, 1e-3]
    levels = np.array([0, *tail, *np.linspace(0.01, 0.99, 99), *(1 - np.array(tail[::-1])), 1])
    counts = np.histogram(draw_samples(2_000_000, distribution, a, b), expected.ppf(levels))[0]
    assert stats.chisquare(counts, 2_000_000 * np.diff(levels)).pvalue > 1e-4


@pytest.mark.parametrize("shape", [1, 1.5, 3, 40, 1000])
def test_gamma_squeeze_agrees_with_exact_acceptance_test(shape):
    """Uniforms just above and below the acceptance probability expose a squeeze that is too wide."""
    centre, squeezed_count = shape - 1 / 3, 0
    for normal in np.linspace(-6, 6, 240).tolist():
        cube = (1 + normal / math.sqrt(9 * centre)) ** 3
        probability = math.exp(normal**2 / 2 + centre * (1 - cube + math.log(cube))) if cube > 0 else 0.0
        for uniform in (
            probability * (1 - 1e-3),
            probability * (1 - 1e-10),
            probability * (1 + 1e-10),
            1e-300,
        ):
            if 0 < uniform <= 1:
                root, is_squeezed = _propose_gamma(centre, normal, uniform)
                assert (is_squeezed or (root > 0 and _is_gamma_accepted(centre, normal, root, uniform))) == (
                    uniform < probability
                )
                squeezed_count += is_squeezed
    assert squeezed_count > 100


def test_beta_with_tiny_parameters_is_bernoulli():
    values = draw_samples(100_000, BETA, 1e-9, 1e-9)
    assert ((values >= 0) & (values <= 1)).all() and abs(values.mean() - 0.5) < 4 * 0.5 / math.sqrt(100_000)


@pytest.mark.parametrize("stride", [1, 2, 10, 1024, 100_000])
def test_strided_substreams_are_independent(stride):
    values = draw_samples(1_000_000, UNIFORM, stride=stride)
    counts = np.histogram2d(values[::2], values[1::2], 20, [[0, 1], [0, 1]])[0]
    assert stats.chisquare(counts.ravel()).pvalue > 1e-4


@pytest.mark.parametrize(
    ("distribution", "a", "b"), [(NORMAL, 1, 1), (GAMMA, 1, 1), (GAMMA, 0.5, 1), (BETA, 3, 40)]
)
def test_compiled_interpreted_and_single_attempt_draws_agree(distribution, a, b):
    compiled = draw_samples(1500, distribution, a, b)
    single_attempt_rng = SingleAttemptRandom(np.zeros(2, np.int64))
    rejected_count = 0
    fill_samples.__wrapped__(interpreted := np.empty(1500), Random.from_key(0), distribution, a, b, 1)
    assert np.array_equal(interpreted, compiled)
    for index, value in enumerate(compiled):
        single_attempt_rng.restart(offset_key(derive_key(7, distribution), index))
        assert draw_value(single_attempt_rng, distribution, a, b) == value or single_attempt_rng.is_rejected()
        rejected_count += single_attempt_rng.is_rejected()
    assert 0 < rejected_count < 150 or a < 1


@given(st.floats(1e-300, 1e300), st.floats(-700, 700))
def test_log_and_exp_match_math(positive, power):
    assert log(positive) == pytest.approx(math.log(positive), rel=1e-15, abs=0)
    assert exp(power) == pytest.approx(math.exp(power), rel=1e-15, abs=0)


@given(st.lists(st.lists(st.floats(-1e3, 1e3), min_size=1, max_size=9), min_size=1, max_size=5))
def test_merged_moments_equal_moments_of_all_values(blocks):
    merged, all_values = Moments(), np.concatenate(blocks)
    for block in blocks:
        merged = merged.merge(Moments.from_array(Moments.from_values(np.array(block)).to_array()))
    assert merged == pytest.approx(
        (len(all_values), all_values.mean(), all_values.var() * len(all_values)), abs=1e-7
    )


@Kernel
def fill_binomial(values, rng, trials, probability):
    for index in range(len(values)):
        values[index] = rng.binomial(trials, probability)


@pytest.mark.parametrize(
    ("trials", "probability"), [(5, 0.5), (17, 0.2), (40, 0.5), (1001, 0.01), (10**6, 0.7)]
)
def test_binomial_draws_fit_distribution(trials, probability):
    fill_binomial(values := np.empty(200_000), Random.from_key(0), trials, probability)
    exact = stats.binom(trials, probability)
    edges = np.unique(exact.ppf(np.linspace(0.01, 0.95, 30)))
    counts = np.bincount(np.searchsorted(edges, values), minlength=len(edges) + 1)
    assert stats.chisquare(counts, np.diff([0, *exact.cdf(edges), 1]) * len(values)).pvalue > 1e-3
    rng = Random.from_key(0)
    assert [rng.binomial(trials, probability) for _ in range(20)] == values[:20].tolist()
    assert [rng.binomial(trials, 0.0), rng.binomial(trials, 1.0), rng.binomial(0, probability)] == [
        0,
        trials,
        0,
    ]
