"""64-bit integer operations give the same results compiled and interpreted."""

from hypothesis import given
from hypothesis import strategies as st

from framework.core.jit.kernel import Kernel
from framework.core.numerics import bits
from framework.core.numerics.random import derive_key

INT64S = st.integers(-(2**63), 2**63 - 1) | st.sampled_from([0, 1, -1, -(2**63), 2**63 - 1])


@Kernel
def apply_all_operations(left, right, bit_count):
    return (
        bits.wrapping_add(left, right),
        bits.wrapping_multiply(left, right),
        bits.multiply_high(left, right),
        bits.shift_left(left, bit_count),
        bits.shift_right(left, bit_count),
        bits.count_bits(left),
        bits.find_lowest_bit(left),
        bits.select_nth_bit(left, bit_count),
        bits.select_branchless(left < right, left, right),
        bits.assume_non_negative(bit_count),
        derive_key(left, bit_count),
    )


@given(INT64S, INT64S, st.integers(0, 63))
def test_compiled_operations_match_interpreted(left, right, bit_count):
    assert apply_all_operations(left, right, bit_count) == apply_all_operations.__wrapped__(
        left, right, bit_count
    )


def test_operations_match_known_values():
    assert apply_all_operations(-4, 3, 1)[:10] == (-1, -12, 2, -8, 2**63 - 2, 62, 2, 8, -4, 1)
    assert apply_all_operations(0, 0, 0)[5:8] == (0, 64, 0)
