"""SIMD operations match NumPy, and give the same bits compiled and interpreted."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from framework.core.jit.kernel import Kernel
from framework.core.numerics.simd import (
    MAX_FLOAT32_LANES,
    apply_relu,
    broadcast_scalar,
    compute_dot_product,
    compute_prefix_sums,
    copy_into,
    get_float32_lane_count,
    get_last_lane,
    load_vector,
    multiply_add,
    shift_lanes,
    store_vector,
    sum_lanes,
)


@Kernel
def apply_float64_operations(values, out):
    first, second = load_vector(values, 1), load_vector(values, 10)
    store_vector(out, 0, compute_prefix_sums(first))
    store_vector(out, 8, shift_lanes(first))
    store_vector(out, 16, (first + second) * 3.0 - 1.0 / (second * second + broadcast_scalar(2.0)))
    out[24], out[25], out[26] = (
        sum_lanes(first),
        get_last_lane(first),
        compute_dot_product(values[:11], values[8:]),
    )
    copy_into(out[27:], values[:3])


@given(arrays(float, 19, elements=st.floats(-1e9, 1e9)))
def test_compiled_float64_vectors_match_interpreted_bitwise(values):
    compiled, interpreted = np.zeros((2, 30))
    apply_float64_operations(values, compiled)
    apply_float64_operations.__wrapped__(values, interpreted)
    assert compiled.tobytes() == interpreted.tobytes()


def test_float64_vectors_match_numpy():
    values, out = np.arange(19.0) ** 2, np.zeros(30)
    apply_float64_operations(values, out)
    first, second = values[1:9], values[10:18]
    arithmetic = (first + second) * 3 - 1 / (second**2 + 2)
    scalars = first.sum(), first[-1], values[:11] @ values[8:], *values[:3]
    assert out.tolist() == [*first.cumsum(), 0, *first[:-1], *arithmetic, *scalars]


@Kernel
def apply_float32_operations(factor, values, out):
    for start in range(0, out.size, get_float32_lane_count()):
        vector = multiply_add(factor, load_vector(values, start), load_vector(values, out.size + start))
        store_vector(out, start, apply_relu(vector))


@pytest.mark.parametrize("function", [apply_float32_operations, apply_float32_operations.__wrapped__])
def test_float32_vectors_match_numpy_on_flat_indices(function):
    values = np.random.default_rng(0).integers(-99, 99, (2, 2, MAX_FLOAT32_LANES)).astype(np.float32)
    values[0, 1, 3] = np.nan
    out = np.full_like(values[0], -1)
    function(np.float32(0.5), values, out)
    np.testing.assert_array_equal(out, np.maximum(0.5 * values[0] + values[1], 0))
