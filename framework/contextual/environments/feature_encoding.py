"""Stores the feature columns of a table as arrays, and encodes a row of them as a context vector."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from framework.contextual.limits import MAX_GROUPS, MAX_MAGNITUDE
from framework.core.component import Struct
from framework.core.errors import ConfigError
from framework.core.numerics.bits import to_scalar64

if TYPE_CHECKING:
    from framework.tables.reader import Table

_COUNT, _MEAN, _SQUARES = range(3)
IS_FROZEN, SHUFFLE_KEY = range(2)
"""Indices into the last row of a scaler: whether it is frozen, and the key of the run's row permutation."""
_MAX_Z_SCORE = 5.0


class EncodedFeatures(Struct):
    """A context is the numeric columns, missing-value indicators, one-hot categories and a constant 1.

    The arrays are read-only, as they are when Ray shares them among the workers of a node.
    """

    numbers: np.ndarray
    """The numeric values by row and column, with NaN for a missing value."""
    missing_columns: np.ndarray
    """The indices of the columns of `numbers` that have a missing-value indicator."""
    codes: np.ndarray
    """The category codes by row and column, with -1 for a missing or rare value."""
    levels: np.ndarray
    """The number of levels of each categorical column."""
    is_preprocessed: int
    """1 if `numbers` are final features: they are then not standardised, and no constant is added."""

    @staticmethod
    def from_arrays(
        numbers: np.ndarray,
        is_preprocessed: bool,
        missing_columns: Sequence[int] = (),
        codes: np.ndarray | None = None,
        levels: Sequence[int] = (),
    ) -> EncodedFeatures:
        codes = np.zeros((len(numbers), 0)) if codes is None else codes
        arrays = (
            make_read_only(numbers),
            make_read_only(missing_columns, int),
            make_read_only(codes, np.int16),
            make_read_only(levels, int),
        )
        return EncodedFeatures(*arrays, int(is_preprocessed))

    @property
    def features(self) -> int:
        return (
            self.numbers.shape[1]
            + len(self.missing_columns)
            + int(self.levels.sum())
            + 1
            - self.is_preprocessed
        )

    @property
    def groups(self) -> int:
        """The number of category combinations, or 0 if there is a numeric column or it exceeds `MAX_GROUPS`."""
        count = math.prod(level + 1 for level in self.levels.tolist())
        return count if count <= MAX_GROUPS and not self.numbers.shape[1] else 0

    def get_scaler_shape(self) -> tuple[int, int]:
        return self.numbers.shape[1] + 1, 3

    def encode_row(self, row: int, context: np.ndarray, scaler: np.ndarray) -> int:
        """Write the features of `row` into `context`, and return the index of its category combination."""
        offset, group = self.numbers.shape[1], 0
        for column in range(offset):
            value = to_scalar64(self.numbers[row, column])
            context[column] = value if self.is_preprocessed else _standardise_online(value, scaler, column)
        for column in self.missing_columns:
            context[offset], offset = 1.0 if math.isnan(self.numbers[row, column]) else 0.0, offset + 1
        for column in range(len(self.levels)):
            code, levels = to_scalar64(self.codes[row, column]), to_scalar64(self.levels[column])
            for level in range(levels):
                context[offset + level] = 1.0 if level == code else 0.0
            offset, group = offset + levels, (group * (levels + 1) + code + 1) % MAX_GROUPS
        if self.is_preprocessed:
            return max(0, group - 1)
        context[offset] = 1.0
        return group


def _standardise_online(value: float, scaler: np.ndarray, column: int) -> float:
    """Return the clipped z-score of `value` among the earlier values (0 for NaN), then update `scaler`."""
    if math.isnan(value):
        return 0.0
    count, deviation = to_scalar64(scaler[column, _COUNT]), value - to_scalar64(scaler[column, _MEAN])
    limit, squares = min(_MAX_Z_SCORE, math.sqrt(count)), to_scalar64(scaler[column, _SQUARES])
    if not scaler[-1, IS_FROZEN]:
        scaler[column, _COUNT] = count + 1.0
        scaler[column, _MEAN] += deviation / (count + 1.0)
        scaler[column, _SQUARES] = squares + deviation * deviation * (count / (count + 1.0))
    if squares == 0.0:
        return math.copysign(limit, deviation) if deviation else 0.0
    return max(-limit, min(limit, deviation * math.sqrt(count / squares)))


def make_read_only(values: np.ndarray | Sequence[float], dtype: type = float) -> np.ndarray:
    array: np.ndarray = np.ascontiguousarray(values, dtype)
    array.flags.writeable = False
    return array


def read_bounded_numbers(table: Table, name: str) -> np.ndarray:
    values = table.numbers(name)
    for row in np.flatnonzero(np.abs(values) > MAX_MAGNITUDE)[:1]:
        raise table.error(
            row,
            f"column {table.get_column_name(name)!r} holds {values[row]:g}, and the limit is {MAX_MAGNITUDE:g}.",
        )
    return values


def encode_raw_features(log: Table, outcome_columns: Sequence[str], feature_count: int) -> EncodedFeatures:
    """Encode a log whose columns other than `outcome_columns` are the features, in order."""
    excluded = {log.get_column_name(name) for name in outcome_columns}
    names = [name for name in log.columns if name not in excluded]
    if len(names) != feature_count:
        raise ConfigError(
            log.key,
            f"{log.path} has {len(names):,} columns besides {' and '.join(outcome_columns)}, and needs "
            f"one for each of the environment's {feature_count:,} features.",
        )
    return EncodedFeatures.from_arrays(
        np.column_stack([read_bounded_numbers(log, name) for name in names]), is_preprocessed=True
    )


def encode_discrete_contexts(log: Table, count: int) -> EncodedFeatures:
    """Encode a log whose column `context` holds indices from 0 to `count - 1`."""
    contexts = log.numbers("context")
    for row in np.flatnonzero(~np.isin(contexts, np.arange(count)))[:1]:
        raise log.error(
            row, f"column 'context' holds {contexts[row]:g}, and the contexts are 0 to {count - 1}."
        )
    return EncodedFeatures.from_arrays(
        np.zeros((len(log), 0)), is_preprocessed=True, codes=contexts[:, None], levels=[count]
    )
