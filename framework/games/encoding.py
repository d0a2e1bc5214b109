"""Converts bitboards to action lists and features, and heuristic leads to estimated scores."""

import numpy as np

from framework.core.numerics.bits import assume_non_negative, find_lowest_bit, shift_left, wrapping_add


def list_bits(bits: int, moves: np.ndarray) -> int:
    """Write the indices of the set bits to the front of `moves`, and return their number."""
    count = 0
    while bits:
        moves[count] = find_lowest_bit(bits)
        bits ^= shift_left(1, find_lowest_bit(bits))
        count += 1
    return count


def write_bits(bits: int, features: np.ndarray, offset: int) -> None:
    """Set `features[offset + i]` to 1 for each set bit i. The caller has zeroed `features`."""
    while bits:
        features[assume_non_negative(offset + find_lowest_bit(bits))] = 1.0
        bits &= wrapping_add(bits, -1)


def squash_lead(lead: float) -> float:
    """Map player 0's lead to an estimated score in (0, 1). A lead of 1 gives 3/4."""
    return 0.5 + 0.5 * lead / (1.0 + abs(lead))
