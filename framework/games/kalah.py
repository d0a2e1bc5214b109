"""Kalah, with one byte for each pit."""

from typing import Annotated, NamedTuple

import numpy as np
from annotated_types import Interval

from framework.core.component import Constant, constant
from framework.core.numerics.bits import (
    count_bits,
    find_lowest_bit,
    select_branchless,
    select_nth_bit,
    shift_right,
    wrapping_multiply,
)
from framework.core.numerics.random import Random
from framework.games.encoding import squash_lead
from framework.games.game import Game

_ONES = 0x01_01_01_01_01_01_01
_LOW_BITS = 0x7F * _ONES
_STORE_DISTANCES = 0x01_02_03_04_05_06


class KalahState(NamedTuple):
    """Each side packs its pits in sowing order, from the lowest byte, followed by its store."""

    own: int
    other: int
    player: int


class Kalah(Game, name="kalah"):
    """Sow the seeds of one of your pits. A position is the pits emptied, from 1, towards the mover's store.

    A last seed in your store gives another turn. A last seed in an empty pit of yours, opposite seeds,
    takes itself and them. The game ends when a side is empty, and each player keeps their own side.
    """

    pits: Constant[Annotated[int, Interval(ge=1, le=6)]] = 6
    seeds: Annotated[int, Interval(ge=1, le=20)] = 4

    @constant
    def actions(self) -> int:
        return self.pits

    @constant
    def observation_shape(self) -> tuple[int, ...]:
        return 2, self.pits + 1

    @property
    def solvable_moves(self) -> tuple[int, int]:  # type: ignore[override]
        total = self.pits * self.seeds
        return (0, total) if total <= 9 else (total * 5 // 4, total * 7 // 4)

    def start(self) -> KalahState:
        return KalahState(self.seeds * _make_ones(self.pits), self.seeds * _make_ones(self.pits), 0)

    def player(self, state: KalahState) -> int:
        return state.player

    def is_legal(self, state: KalahState, action: int) -> bool:
        return _get_seeds(state.own, action) != 0

    def play(self, state: KalahState, action: int) -> KalahState:
        pits, cycle_length, seed_count = self.pits, 2 * self.pits + 1, _get_seeds(state.own, action)
        laps, end = seed_count // cycle_length, action + seed_count % cycle_length
        own = state.own - (seed_count << 8 * action) + laps * _make_ones(pits + 1)
        own += _make_ones(min(end, pits) + 1) - _make_ones(action + 1) + _make_ones(max(end - 2 * pits, 0))
        other = state.other + laps * _make_ones(pits) + _make_ones(min(max(end - pits, 0), pits))
        last_pit = end % cycle_length
        if last_pit == pits:
            return KalahState(own, other, state.player)
        if last_pit < pits and _get_seeds(own, last_pit) == 1 and _get_seeds(other, pits - 1 - last_pit) != 0:
            captured = _get_seeds(other, pits - 1 - last_pit)
            own += (captured + 1 << 8 * pits) - (1 << 8 * last_pit)
            other -= captured << 8 * (pits - 1 - last_pit)
        return KalahState(other, own, 1 - state.player)

    def finished(self, state: KalahState) -> bool:
        pit_mask = 255 * _make_ones(self.pits)
        return state.own & pit_mask == 0 or state.other & pit_mask == 0

    def score(self, state: KalahState) -> float:
        lead = (_sum_seeds(state.own) - _sum_seeds(state.other)) * (1 - 2 * state.player)
        return 1.0 if lead > 0 else 0.0 if lead < 0 else 0.5

    def random_action(self, state: KalahState, moves: np.ndarray, rng: Random) -> int:
        filled = self.find_filled_pits(state.own)
        return find_lowest_bit(select_nth_bit(filled, rng.integers(count_bits(filled)))) >> 3

    def rule_action(self, state: KalahState, moves: np.ndarray, rng: Random) -> int:
        """Play the pit nearest the store that gives an extra turn, or else a random pit."""
        extra_turn_pits = self.find_extra_turn_pits(state)
        nearest = (
            find_lowest_bit(select_nth_bit(extra_turn_pits, max(count_bits(extra_turn_pits) - 1, 0))) >> 3
        )
        return select_branchless(extra_turn_pits != 0, nearest, self.random_action(state, moves, rng))

    def prior(self, state: KalahState, action: int) -> float:
        return 4.0 if _get_seeds(self.find_extra_turn_pits(state), action) else 1.0

    def evaluate(self, state: KalahState) -> float:
        """Score the difference between the stores."""
        lead = _get_seeds(state.own, self.pits) - _get_seeds(state.other, self.pits)
        return squash_lead(lead * (1 - 2 * state.player) / 6)

    def observe(self, state: KalahState, features: np.ndarray) -> None:
        """Write each side's pits and store, divided by the initial number of seeds in a pit."""
        for index in range(self.pits + 1):
            features[index] = _get_seeds(state.own, index) / self.seeds
            features[self.pits + 1 + index] = _get_seeds(state.other, index) / self.seeds

    def find_filled_pits(self, side: int) -> int:
        """Return a mask with 1 in the byte of each non-empty pit."""
        return ((side & _LOW_BITS) + _LOW_BITS | side) >> 7 & _make_ones(self.pits)

    def find_extra_turn_pits(self, state: KalahState) -> int:
        return _make_ones(self.pits) ^ self.find_filled_pits(
            state.own ^ _STORE_DISTANCES >> 8 * (6 - self.pits)
        )

    def show(self, state: KalahState) -> str:
        first, second = (state.other, state.own) if state.player else (state.own, state.other)
        top, bottom = (
            " ".join(f"{_get_seeds(side, pit):2}" for pit in pits)
            for side, pits in ((second, range(self.pits)[::-1]), (first, range(self.pits)))
        )
        return f"O [{_get_seeds(second, self.pits):2}] {top}\n       {bottom} [{_get_seeds(first, self.pits):2}] X"


def _make_ones(count: int) -> int:
    """Return a mask with 1 in each of the lowest `count` bytes."""
    return _ONES & (1 << 8 * count) - 1


def _get_seeds(side: int, index: int) -> int:
    return side >> 8 * index & 255


def _sum_seeds(side: int) -> int:
    return shift_right(wrapping_multiply(side, _ONES), 48) & 255
