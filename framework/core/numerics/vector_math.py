"""Logarithm and exponential in plain arithmetic, accurate to a few ulps.

LLVM vectorizes a loop that calls these functions, but not one that calls `math.log` or `math.exp`.
"""

import math

from framework.core.numerics.bits import bits_to_float, float_to_bits, shift_right

_SQRT_HALF_BITS = float_to_bits(math.sqrt(0.5))
_MANTISSA_MASK = 2**52 - 1
_LN2_HIGH, _LN2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10
_ROUNDING_CONSTANT = 1.5 * 2.0**52
"""Adding it rounds a float to an integer, which is left in the low bits."""
_ONE_BITS, _ROUNDING_BITS = float_to_bits(1.0), float_to_bits(_ROUNDING_CONSTANT)


def log(value: float) -> float:
    """Return the natural logarithm of a finite `value` of at least 1e-307."""
    bits = float_to_bits(value)
    # AVX2 has neither an arithmetic shift of 64-bit lanes nor their conversion to float, so both are avoided.
    biased_exponent = shift_right(bits + (_ONE_BITS - _SQRT_HALF_BITS), 52)
    exponent = bits_to_float(_ROUNDING_BITS + biased_exponent) - (_ROUNDING_CONSTANT + 1023)
    mantissa = bits_to_float(((bits - _SQRT_HALF_BITS) & _MANTISSA_MASK) + _SQRT_HALF_BITS)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    s2 = s * s
    s4 = s2 * s2
    s8 = s4 * s4
    first = (1 / 3 + s2 * (1 / 5)) + s4 * (1 / 7 + s2 * (1 / 9))
    second = (1 / 11 + s2 * (1 / 13)) + s4 * (1 / 15 + s2 * (1 / 17))
    return exponent * math.log(2.0) + 2.0 * (s + s * s2 * (first + s8 * (second + s8 * (1 / 19))))


def exp(value: float) -> float:
    """Return the exponential of a `value` of at most 700. A `value` below -700 is clipped to -700."""
    value = max(value, -700.0)
    shifted = value * (1 / math.log(2.0)) + _ROUNDING_CONSTANT
    exponent = shifted - _ROUNDING_CONSTANT
    r = (value - exponent * _LN2_HIGH) - exponent * _LN2_LOW
    r2 = r * r
    r4 = r2 * r2
    first = (1.0 + r * (1 / 2)) + r2 * (1 / 6 + r * (1 / 24))
    second = (1 / 120 + r * (1 / 720)) + r2 * (1 / 5040 + r * (1 / 40320))
    third = (1 / 362880 + r * (1 / 3628800)) + r2 * (1 / 39916800 + r * (1 / 479001600))
    power = bits_to_float(((float_to_bits(shifted) + 1023) & 2047) << 52)
    return (1.0 + r * (first + r4 * (second + r4 * third))) * power
