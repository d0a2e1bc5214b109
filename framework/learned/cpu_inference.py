"""Compiled inference for dense layers. Unlike BLAS it skips zero features, which are most of a board's."""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from framework.core.jit.kernel import Kernel
from framework.core.numerics.bits import assume_non_negative, to_scalar64
from framework.core.numerics.simd import (
    MAX_FLOAT32_LANES,
    allocate_aligned,
    apply_relu,
    copy_into,
    get_float32_lane_count,
    load_vector,
    multiply_add,
    store_vector,
)

_TILE_ROWS = 6
"""The number of rows that are processed together, so that each load of a weight serves all of them."""
_LAYER_DTYPE = np.dtype([(name, "i8") for name in ("start", "features", "width", "has_relu", "is_residual")])


class Layer(NamedTuple):
    matrix: np.ndarray
    bias: np.ndarray
    has_relu: bool
    is_residual: bool


class CompiledLayers:
    """The forward pass. A row's outputs are summed in a fixed order, and do not depend on the other rows."""

    def __init__(self, layers: list[Layer]) -> None:
        self.features, self.outputs = len(layers[0].matrix), len(layers[-1].bias)
        tables: list[np.ndarray] = []
        shapes, features = [], self.features
        for layer in layers:
            table = np.zeros((features + 1, _pad_width(len(layer.bias))), np.float32)
            table[: len(layer.matrix), : len(layer.bias)] = layer.matrix
            table[-1, : len(layer.bias)] = layer.bias
            shapes.append(
                (sum(map(len, tables)), features, table.shape[1], layer.has_relu, layer.is_residual)
            )
            tables.append(table.ravel())
            features = table.shape[1]
        self.shapes = np.array(shapes, _LAYER_DTYPE)
        self.weights = np.concatenate(tables, out=_allocate_zeros(sum(map(len, tables))))
        self.max_width = max(_pad_width(self.features), int(self.shapes["width"].max()))

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        if inputs.shape[1] != self.features:
            raise ValueError(f"the network takes {self.features} features, not {inputs.shape[1]}")
        outputs = np.empty((len(inputs), self.outputs), np.float32)
        tiles = _allocate_zeros(2 * _TILE_ROWS * self.max_width).reshape(2, _TILE_ROWS, self.max_width)
        inputs, active = np.require(inputs, np.float32, ["C", "W"]), np.empty(self.max_width, np.int64)
        _bind_forward()(inputs, self.weights, self.shapes, outputs, tiles, active)
        return outputs


@cache
def _bind_forward() -> Callable[..., None]:
    table = np.zeros((1, 1), np.float32)
    return _forward.bind(
        table, table[0], np.zeros(1, _LAYER_DTYPE), table, table[None].copy(), np.zeros(1, np.int64)
    )


def _pad_width(size: int) -> int:
    return math.ceil(size / MAX_FLOAT32_LANES) * MAX_FLOAT32_LANES


def _allocate_zeros(size: int) -> np.ndarray:
    return allocate_aligned(size // 2).view(np.float32)


@Kernel
def _forward(
    inputs: np.ndarray,
    weights: np.ndarray,
    shapes: np.ndarray,
    outputs: np.ndarray,
    tiles: np.ndarray,
    active: np.ndarray,
) -> None:
    """Each tile of rows passes through all layers before the next tile, and so stays in the L1 cache."""
    for start in range(0, len(inputs), _TILE_ROWS):
        rows = min(_TILE_ROWS, len(inputs) - start)
        for row in range(rows):
            copy_into(tiles[0, row, : inputs.shape[1]], inputs[start + row])
        for layer in range(len(shapes)):
            count = to_scalar64(shapes[layer]["features"])
            if layer < 2:  # the inputs of later layers are residual sums, which are rarely 0
                count = _list_active_features(tiles[layer], count, active)
            else:
                for feature in range(count):
                    active[feature] = feature
            _apply_layer(tiles[layer & 1], weights, shapes[layer], active[:count], tiles[~layer & 1])
        for row in range(rows):
            copy_into(outputs[start + row], tiles[len(shapes) & 1, row, : outputs.shape[1]])


def _list_active_features(tile: np.ndarray, features: int, active: np.ndarray) -> int:
    """Write the features that are nonzero in some row to the front of `active`, and return their count."""
    for feature in range(features):
        norm = abs(tile[0, feature]) + abs(tile[1, feature]) + abs(tile[2, feature])
        active[feature] = norm + (abs(tile[3, feature]) + abs(tile[4, feature]) + abs(tile[5, feature])) != 0
    count = 0
    for feature in range(features):
        is_active, active[assume_non_negative(count)] = active[feature], feature
        count += is_active
    return count


def _apply_layer(
    tile: np.ndarray, weights: np.ndarray, shape: np.void, active: np.ndarray, results: np.ndarray
) -> None:
    """A layer's table has one row per feature, and a final row for the bias."""
    width = to_scalar64(shape["width"])
    for column in range(0, width, get_float32_lane_count()):
        offset = to_scalar64(shape["start"]) + column
        a = b = c = d = e = f = load_vector(weights, offset + to_scalar64(shape["features"]) * width)
        for index in range(len(active)):
            feature = assume_non_negative(active[index])
            vector = load_vector(weights, offset + feature * width)
            a, b = multiply_add(tile[0, feature], vector, a), multiply_add(tile[1, feature], vector, b)
            c, d = multiply_add(tile[2, feature], vector, c), multiply_add(tile[3, feature], vector, d)
            e, f = multiply_add(tile[4, feature], vector, e), multiply_add(tile[5, feature], vector, f)
        for row, vector in enumerate((a, b, c, d, e, f)):
            result = apply_relu(vector) if shape["has_relu"] else vector
            if shape["is_residual"]:
                result = multiply_add(np.float32(1), load_vector(tile[row], column), result)
            store_vector(results[row], column, result)
