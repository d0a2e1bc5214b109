"""64-bit integer operations and compiler hints that give the same results interpreted and compiled.

Python integers are unbounded while compiled ones wrap, so arithmetic that can exceed 2**63 must use these
functions. All values are signed 64-bit. `jit/intrinsics.py` lowers each function to LLVM instructions.
"""

import struct
from typing import Any, SupportsInt

import numpy as np

STATE_BUFFER_BYTES = 256
MAX_STACK_ELEMENTS = 64
_MASK64 = 2**64 - 1
_SIGN_BIT = 2**63


def to_signed64(value: int) -> int:
    """Interpret the low 64 bits of `value` as a signed integer. Kernels cannot call this."""
    return ((value + _SIGN_BIT) & _MASK64) - _SIGN_BIT


def wrapping_add(left: int, right: int) -> int:
    return to_signed64(int(left) + int(right))


def wrapping_multiply(left: int, right: int) -> int:
    return to_signed64(int(left) * int(right))


def multiply_high(left: int, right: int) -> int:
    """Return the high 64 bits of the unsigned 128-bit product."""
    return to_signed64((int(left) & _MASK64) * (int(right) & _MASK64) >> 64)


def shift_left(value: int, bit_count: int) -> int:
    return to_signed64(int(value) << int(bit_count))


def shift_right(value: int, bit_count: int) -> int:
    """Shift logically: the high bits become 0 regardless of the sign."""
    return to_signed64((int(value) & _MASK64) >> int(bit_count))


def count_bits(value: int) -> int:
    return (int(value) & _MASK64).bit_count()


def find_lowest_bit(value: int) -> int:
    """Return the index of the lowest set bit, or 64 if `value` is 0."""
    value = int(value) & _MASK64
    return (value & -value).bit_length() - 1 if value else 64


def find_highest_bit(value: int) -> int:
    """Return the index of the highest set bit, or -1 if `value` is 0."""
    return (int(value) & _MASK64).bit_length() - 1


def select_nth_bit(value: int, rank: int) -> int:
    """Return the mask of the set bit that has `rank` set bits below it."""
    value = int(value) & _MASK64
    for _ in range(rank):
        value &= value - 1
    return to_signed64(value & -value)


def to_scalar64(element: Any) -> Any:
    """Convert an array element to a 64-bit integer or float. Compiled, `int` and `float` keep its width."""
    return element.item()


def prefetch(array: np.ndarray, offset: int) -> None:
    """Prefetch the byte at `offset` of `array` into the CPU cache. An out-of-bounds `offset` is safe."""


def assume_non_negative(value: SupportsInt) -> int:
    """Declare that an index is not negative, so that compiled code omits the wraparound check."""
    return int(value)


def select_branchless[Number: (int, float)](condition: bool, if_true: Number, if_false: Number) -> Number:
    """Return `if_true if condition else if_false` without a branch, for an unpredictable `condition`."""
    return if_true if condition else if_false


def float_to_bits(value: float) -> int:
    """Reinterpret a float64 as an int64."""
    return int.from_bytes(struct.pack("<d", value), "little", signed=True)


def bits_to_float(value: int) -> float:
    """Reinterpret an int64 as a float64."""
    return struct.unpack("<d", struct.pack("<q", value))[0]


def allocate_on_stack[T](template: T) -> T:
    """Return an uninitialized temporary like `template`, valid until the caller returns.

    `template` is a random stream or an array of up to `MAX_STACK_ELEMENTS` numbers. Compiled, the temporary is
    on the stack and so has no aliases: it can be kept in registers, and loops that write to it can be vectorized.
    """
    return template


def store_state(buffer: np.ndarray, index: int, state: object) -> None:
    """Store a number or a tuple of numbers in `buffer[index]`.

    Interpreted, `buffer` is an object array; compiled, it has rows of `STATE_BUFFER_BYTES` bytes.
    """
    buffer[index] = state


def load_state[T](buffer: np.ndarray, index: int, template: T) -> T:
    """Return the state that `store_state` wrote at `index`, which must have the type of `template`."""
    return buffer[index]


def replace_fields[T](instance: T, fields: tuple[object, ...]) -> T:
    """Return a struct of the type of `instance` with new `fields`, none a constant. Compiled, this is free."""
    return type(instance)(*fields)


def interleave_last_loop() -> None:
    """Make the preceding loop process four vectors at once, to hide the latency of dependent instructions."""
