"""Random streams are SplitMix64, uniform, uncorrelated, and equal compiled and interpreted."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from framework.core.jit.kernel import Kernel
from framework.core.numerics.random import Random, StreamKind, derive_stream_key

INT64S = st.integers(-(2**63), 2**63 - 1) | st.sampled_from([0, 1, -1, -(2**63), 2**63 - 1])


@Kernel
def fill_draws(rng, raw_bits, uniforms, integers):
    for index in range(len(raw_bits)):
        raw_bits[index], uniforms[index], integers[index] = rng.bits(), rng.random(), rng.integers(7)


def collect_draws(function, key, count):
    arrays = np.zeros(count, np.int64), np.zeros(count), np.zeros(count, np.int64)
    function(Random.from_key(key), *arrays)
    return arrays


@pytest.mark.parametrize(
    ("seed", "expected"),
    [
        (0, [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]),
        (1234567, [6457827717110365317, 3203168211198807973, 9817491932198370423, 4593380528125082431]),
    ],
)
def test_generator_matches_splitmix64_reference_values(seed, expected):
    rng = Random.from_key(seed)
    assert [rng.bits() % 2**64 for _ in expected] == expected


@given(INT64S)
def test_compiled_streams_match_interpreted(key):
    assert np.array_equal(
        collect_draws(fill_draws, key, 5)[0], collect_draws(fill_draws.__wrapped__, key, 5)[0]
    )
    assert np.array_equal(
        collect_draws(fill_draws, key, 5)[1:], collect_draws(fill_draws.__wrapped__, key, 5)[1:]
    )


def test_draws_are_uniform():
    _, uniforms, integers = collect_draws(fill_draws, 0, 100_000)
    assert stats.kstest(uniforms, "uniform").pvalue > 1e-3
    assert stats.chisquare(np.bincount(integers)).pvalue > 1e-3 and integers.max() == 6


def test_adjacent_key_paths_give_distinct_uncorrelated_streams():
    keys = [
        derive_stream_key(seed, run, kind) for seed in range(30) for run in range(30) for kind in StreamKind
    ]
    assert len(set(keys)) == len(keys)
    first_draws = np.array([Random.from_key(key).random() for key in keys])
    assert stats.kstest(first_draws, "uniform").pvalue > 1e-3
    for lag in (1, len(StreamKind), 30 * len(StreamKind)):
        assert stats.pearsonr(first_draws[lag:], first_draws[:-lag]).pvalue > 1e-3
