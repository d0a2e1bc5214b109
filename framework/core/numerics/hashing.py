"""64-bit hashes of states, for transposition tables."""

import hashlib
import pickle
from collections.abc import Collection

import numpy as np

from framework.core.numerics.bits import float_to_bits
from framework.core.numerics.random import derive_key


def hash_value(value: object) -> int:
    """Return a hash with a collision probability of 2**-64. `jit/intrinsics.py` has the compiled overload."""
    if isinstance(value, int | np.integer | np.bool_) and -(2**63) <= value < 2**63:
        return int(value)
    if isinstance(value, float | np.floating):
        return float_to_bits(float(value))
    if isinstance(value, str):
        return hash_value([ord(character) for character in value])
    if isinstance(value, tuple | list) or (isinstance(value, np.ndarray) and value.ndim):
        return hash_items(value)
    return int.from_bytes(hashlib.blake2b(pickle.dumps(value), digest_size=8).digest(), signed=True)


def hash_items(items: Collection[object]) -> int:
    key = len(items)
    for item in items:
        key = derive_key(key, hash_value(item))
    return key
