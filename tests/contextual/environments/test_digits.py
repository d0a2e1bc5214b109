"""The order in which the rows of the digits are played."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support.contextual import generate_batch

from framework.contextual.environments.dataset import permute_index
from framework.contextual.environments.digits import Digits


def test_pretraining_rows_are_not_played():
    rows = np.vstack(
        [
            generate_batch(Digits(), count, first=first).features[:, 0]
            for first, count in ((-297, 297), (0, 1500))
        ]
    )
    assert sorted(map(bytes, rows)) == sorted(map(bytes, Digits().encoded_features.numbers))


@given(st.integers(1, 600), st.integers(-(2**63), 2**63 - 1))
def test_row_order_is_permutation(count, key):
    assert sorted(permute_index(index, count, key) for index in range(count)) == list(range(count))


def test_row_order_is_uniform():
    first_pairs = [generate_batch(Digits(), 2, run).means.argmax(axis=1) @ [10, 1] for run in range(3000)]
    counts = np.bincount(Digits().outcomes)
    pairs = (np.outer(counts, counts) - np.diag(counts)).ravel()
    assert stats.chisquare(np.bincount(first_pairs, minlength=100), 3000 * pairs / pairs.sum()).pvalue > 0.001
