"""Explicit SIMD vectors, for sums that the compiler may not reassociate and loops that it does not vectorize.

Interpreted, a vector is a NumPy array; compiled, it is an LLVM vector (`jit/simd_lowering.py`). Its dtype is
that of the array it was loaded from. Arrays must be C-contiguous, indices are flat, and bounds are not checked.

- A float64 vector has `FLOAT64_LANES` lanes on every processor, so its reductions give the same bits everywhere. It
  supports +, -, * and / with another vector or a float.
- A float32 vector has `get_float32_lane_count()` lanes. Its operations are all elementwise, so the lane count
  affects only the speed.
"""

import numpy as np

FLOAT64_LANES = 8
MAX_FLOAT32_LANES = 32
type Vector = np.ndarray


def load_vector(array: np.ndarray, start: int) -> Vector:
    lane_count = FLOAT64_LANES if array.itemsize == 8 else MAX_FLOAT32_LANES
    return array.reshape(-1)[start : start + lane_count].copy()


def store_vector(array: np.ndarray, start: int, vector: Vector) -> None:
    array.reshape(-1)[start : start + len(vector)] = vector


def broadcast_scalar(value: float) -> Vector:
    """Return a float64 vector with `value` in every lane."""
    return np.full(FLOAT64_LANES, value, float)


def shift_lanes(vector: Vector) -> Vector:
    """Move each lane of a float64 vector up by one index, and set lane 0 to 0."""
    return np.concatenate([[0.0], vector[:-1]])


def compute_prefix_sums(vector: Vector) -> Vector:
    """Return the inclusive prefix sums of a float64 vector, by a Hillis-Steele scan."""
    for offset in (1, 2, 4):
        vector = vector + np.concatenate([np.full(offset, -0.0), vector[:-offset]])
    return vector


def get_last_lane(vector: Vector) -> float:
    return float(vector[-1])


def sum_lanes(vector: Vector) -> float:
    """Sum a float64 vector by repeatedly adding its two halves."""
    while len(vector) > 1:
        vector = vector[: len(vector) // 2] + vector[len(vector) // 2 :]
    return float(vector[0])


def get_float32_lane_count() -> int:
    """Return the divisor of `MAX_FLOAT32_LANES` that suits this processor's registers."""
    return MAX_FLOAT32_LANES


def multiply_add(factor: np.float32, vector: Vector, addend: Vector) -> Vector:
    """Return the fused `factor * vector + addend` of float32 vectors: the product is not rounded."""
    return (float(factor) * vector.astype(float) + addend).astype(np.float32)


def apply_relu(vector: Vector) -> Vector:
    """Set the negative lanes of a float32 vector to 0. NaN is propagated."""
    return np.maximum(vector, 0)


def copy_into(target: np.ndarray, source: np.ndarray) -> None:
    """Copy between two arrays of the same shape and dtype, which must not overlap."""
    target[...] = source


def compute_dot_product(left: np.ndarray, right: np.ndarray) -> float:
    """Return the dot product of the float64 arrays `left` and `right[: len(left)]`."""
    tail_start, sums = len(left) - len(left) % FLOAT64_LANES, broadcast_scalar(0.0)
    for start in range(0, tail_start, FLOAT64_LANES):
        sums = sums + load_vector(left, start) * load_vector(right, start)
    product = sum_lanes(sums)
    for index in range(tail_start, len(left)):
        product += left[index] * right[index]
    return product


def pad_length(length: int) -> int:
    """Round `length` up to a multiple of `FLOAT64_LANES`."""
    return (length + FLOAT64_LANES - 1) // FLOAT64_LANES * FLOAT64_LANES


def allocate_aligned(size: int) -> np.ndarray:
    """Return `size` float64 zeros aligned to a 64-byte cache line. Kernels cannot call this."""
    buffer = np.zeros(size + FLOAT64_LANES)
    start = -buffer.ctypes.data % 64 // 8
    return buffer[start : start + size]
