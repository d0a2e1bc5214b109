"""Hashing of states, compiled and interpreted."""

import numpy as np

from framework.core.jit.kernel import Kernel
from framework.core.numerics.hashing import hash_value


@Kernel
def hash_compiled(value):
    return hash_value(value)


def test_hash_matches_when_compiled_and_separates_similar_values():
    mixed = (3, (0.5, True), -1)
    assert hash_compiled(mixed) == hash_value(mixed)
    values = [
        (-1, 0),
        (-2, 0),
        (0, -1),
        (2**64, 0),
        (0, 0),
        (0, 0, 0),
        "ab",
        "ba",
        None,
        {1: 2},
        np.eye(2),
        np.ones((2, 2)),
    ]
    assert len(set(map(hash_value, values))) == len(values)
