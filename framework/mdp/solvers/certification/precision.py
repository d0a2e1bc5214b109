"""Bellman backups with a bound on their rounding error, in double precision or with any number of digits."""

import decimal
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from framework.core.errors import RegretlabError
from framework.core.system.resources import format_bytes, get_available_memory
from framework.mdp.model.sparse_model import SparseModel, select_segments
from framework.mdp.solvers.bellman import EPSILON

MARGIN_FACTOR = 16
"""The ratio of a backup's margin to the bound on its rounding error."""
_UNDERFLOW_MARGIN = 1e-305
_BYTES_PER_TRANSITION = 400


type Scalar = Any
"""A float, or a `Decimal` in extended precision."""


class Backups(NamedTuple):
    """The backups of some pairs. Numbers are floats, or `Decimal` objects in extended precision."""

    discount: Scalar
    reward: np.ndarray
    first_outcome: np.ndarray
    successor: np.ndarray
    probability: np.ndarray
    relative_margin: Scalar
    absolute_margin: Scalar

    @property
    def is_extended(self) -> bool:
        return self.reward.dtype == object

    def convert_numbers(self, numbers: np.ndarray) -> np.ndarray:
        return _to_decimals(numbers) if self.is_extended else numbers.astype(float)

    def select_pairs(self, pairs: np.ndarray) -> Backups:
        first_outcome, outcomes = select_segments(self.first_outcome, pairs)
        return self._replace(
            reward=self.reward[pairs],
            first_outcome=first_outcome,
            successor=self.successor[outcomes],
            probability=self.probability[outcomes],
        )

    def compute_action_values(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return r + discount P values by pair, and a margin proportional to the terms of that sum."""
        terms, starts = self.probability * values[self.successor], self.first_outcome[:-1]
        magnitudes = np.abs(self.reward) + self.discount * np.add.reduceat(np.abs(terms), starts)
        return (
            self.reward + self.discount * np.add.reduceat(terms, starts),
            self.relative_margin * magnitudes + self.absolute_margin,
        )


@contextmanager
def use_precision(model: SparseModel, discount: float, digits: int | None) -> Iterator[Backups]:
    """Yield the backups of all pairs, with `digits` decimal digits or, for None, in double precision.

    The exact model is the stored one with each pair's probabilities divided by their exact sum.
    """
    counts = np.diff(model.first_outcome)
    factor = MARGIN_FACTOR * (int(counts.max()) + 4)
    backups = Backups(
        float(discount),
        model.expected_reward,
        model.first_outcome,
        model.successor,
        model.probability,
        factor * EPSILON,
        _UNDERFLOW_MARGIN,
    )
    if digits is None:
        yield backups
        return
    if (size := len(model.successor) * (_BYTES_PER_TRANSITION + digits)) > get_available_memory():
        raise RegretlabError(
            f"Certifying these values needs {digits} digits and about {format_bytes(size)}; this machine "
            f"has {format_bytes(get_available_memory())}. Lower discount, or narrow the range of the rewards."
        )
    with decimal.localcontext(decimal.Context(digits, decimal.ROUND_HALF_EVEN)):
        probability = _to_decimals(model.probability)
        yield backups._replace(
            discount=Decimal(backups.discount),
            reward=_to_decimals(model.expected_reward),
            probability=probability / np.repeat(model.reduce_outcomes(np.add, probability), counts),
            relative_margin=factor * Decimal(10) ** (1 - digits),
            absolute_margin=Decimal(10) ** -(digits + 305),
        )


def _to_decimals(numbers: np.ndarray) -> np.ndarray:
    distinct, indices = np.unique(numbers, return_inverse=True)
    return np.array([+Decimal(number) for number in distinct.tolist()], object)[indices]
