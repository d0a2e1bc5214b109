"""Othello on bitboards. Bit 8 * row + column is a cell, with a1 at the top left."""

from typing import NamedTuple

import numpy as np

from framework.core.numerics.bits import (
    count_bits,
    find_lowest_bit,
    select_branchless,
    select_nth_bit,
    shift_left,
    shift_right,
    to_signed64,
)
from framework.core.numerics.random import Random
from framework.games.encoding import list_bits, squash_lead, write_bits
from framework.games.game import NO_ACTION, Game, is_winning_action

PASS = 64
_INNER_COLUMNS = 0x7E7E7E7E7E7E7E7E
_CORNERS = to_signed64(0x8100000000000081)
_EDGES = to_signed64(0xFF818181818181FF)


class OthelloState(NamedTuple):
    own: int
    """The discs of the player to move."""
    other: int
    legal_cells: int
    """The cells where that player can move."""
    player: int


class Othello(Game, name="othello"):
    """8 by 8; a player who cannot move passes. A position is cells or `pass`, with hyphens: d3-c5."""

    actions = 65
    max_length = 120
    solvable_moves = (48, 54)
    observation_shape = (3, 8, 8)

    def start(self) -> OthelloState:
        return _make_state(1 << 28 | 1 << 35, 1 << 27 | 1 << 36, 0)

    def player(self, state: OthelloState) -> int:
        return state.player

    def is_legal(self, state: OthelloState, action: int) -> bool:
        return state.legal_cells == 0 if action == PASS else shift_right(state.legal_cells, action) & 1 == 1

    def play(self, state: OthelloState, action: int) -> OthelloState:
        own, other = state.own, state.other
        disc, inner = select_branchless(action == PASS, 0, shift_left(1, action & 63)), other & _INNER_COLUMNS
        flips = _find_flips(disc, own, inner, 1) | _find_flips(disc, own, inner, 7)
        flips |= _find_flips(disc, own, other, 8) | _find_flips(disc, own, inner, 9)
        return _make_state(other ^ flips, own | flips | disc, 1 - state.player)

    def finished(self, state: OthelloState) -> bool:
        return state.legal_cells == 0 and _find_legal_cells(state.other, state.own) == 0

    def score(self, state: OthelloState) -> float:
        lead = (count_bits(state.own) - count_bits(state.other)) * (1 - 2 * state.player)
        return 1.0 if lead > 0 else 0.0 if lead < 0 else 0.5

    def legal_actions(self, state: OthelloState, moves: np.ndarray) -> int:
        moves[0] = PASS
        return max(1, list_bits(state.legal_cells, moves))

    sound_actions = legal_actions  # games rarely end before the board is full

    def random_action(self, state: OthelloState, moves: np.ndarray, rng: Random) -> int:
        return _sample_cell(state.legal_cells, rng)

    def winning_action(self, state: OthelloState) -> int:
        legal = state.legal_cells
        while legal:
            if is_winning_action(self, state, find_lowest_bit(legal)):
                return find_lowest_bit(legal)
            legal ^= shift_left(1, find_lowest_bit(legal))
        return NO_ACTION

    def rule_action(self, state: OthelloState, moves: np.ndarray, rng: Random) -> int:
        """Play a corner, or else a cell that is not adjacent to an empty corner, or else any cell."""
        corners, safe_cells = state.legal_cells & _CORNERS, state.legal_cells & ~_find_corner_neighbors(state)
        return _sample_cell(
            select_branchless(
                corners != 0, corners, select_branchless(safe_cells != 0, safe_cells, state.legal_cells)
            ),
            rng,
        )

    def prior(self, state: OthelloState, action: int) -> float:
        disc = shift_left(1, action & 63)
        if disc & _find_corner_neighbors(state):
            return 0.5 if disc & _EDGES else 0.25
        return 5.0 if disc & _CORNERS else 1.0

    def evaluate(self, state: OthelloState) -> float:
        """Score corners, mobility, and discs adjacent to empty corners."""
        own, other, corner_neighbors = state.own, state.other, _find_corner_neighbors(state)
        lead = 8 * (count_bits(own & _CORNERS) - count_bits(other & _CORNERS))
        lead += count_bits(state.legal_cells) - count_bits(_find_legal_cells(other, own))
        lead -= 3 * (count_bits(own & corner_neighbors) - count_bits(other & corner_neighbors))
        return squash_lead(lead * (1 - 2 * state.player) / 10)

    def observe(self, state: OthelloState, features: np.ndarray) -> None:
        """Write three planes: the mover's discs, the opponent's discs and the legal cells."""
        for plane, cells in enumerate((state.own, state.other, state.legal_cells)):
            write_bits(cells, features, 64 * plane)

    def action_name(self, action: int) -> str:
        return "pass" if action == PASS else f"{'abcdefgh'[action % 8]}{action // 8 + 1}"

    def board(self, state: OthelloState) -> np.ndarray:
        first, second = (state.other, state.own) if state.player else (state.own, state.other)
        bit_indices = np.arange(64).reshape(8, 8)
        return (first >> bit_indices & 1) + 2 * (second >> bit_indices & 1)

    def show(self, state: OthelloState) -> str:
        rows = [f"{number} {row}" for number, row in enumerate(super().show(state).splitlines(), 1)]
        return "\n".join(["  a b c d e f g h", *rows])


def _make_state(own: int, other: int, player: int) -> OthelloState:
    return OthelloState(own, other, _find_legal_cells(own, other), player)


def _sample_cell(cells: int, rng: Random) -> int:
    """Return the index of a uniformly random set bit, or `PASS` if there is none."""
    return find_lowest_bit(select_nth_bit(cells, rng.integers(count_bits(cells))))


def _find_legal_cells(own: int, other: int) -> int:
    inner = other & _INNER_COLUMNS
    ends = (
        _find_run_ends(own, inner, 1)
        | _find_run_ends(own, inner, 7)
        | _find_run_ends(own, other, 8)
        | _find_run_ends(own, inner, 9)
    )
    return ends & ~(own | other)


def _find_run_ends(own: int, other: int, step: int) -> int:
    """Return the cells just past a run of `other` that starts next to `own`, in both directions of a line."""
    return shift_left(_find_run_up(own, other, step), step) | shift_right(
        _find_run_down(own, other, step), step
    )


def _find_flips(disc: int, own: int, other: int, step: int) -> int:
    up, down = _find_run_up(disc, other, step), _find_run_down(disc, other, step)
    return select_branchless(shift_left(up, step) & own != 0, up, 0) | select_branchless(
        shift_right(down, step) & own != 0, down, 0
    )


def _find_run_up(start: int, other: int, step: int) -> int:
    """Return the run of up to six `other` cells after `start`, by a parallel-prefix fill of 1 + 1 + 2 + 2."""
    run, pairs = other & shift_left(start, step), other & shift_left(other, step)
    run |= other & shift_left(run, step)
    run |= pairs & shift_left(run, 2 * step)
    return run | pairs & shift_left(run, 2 * step)


def _find_run_down(start: int, other: int, step: int) -> int:
    run, pairs = other & shift_right(start, step), other & shift_right(other, step)
    run |= other & shift_right(run, step)
    run |= pairs & shift_right(run, 2 * step)
    return run | pairs & shift_right(run, 2 * step)


def _find_corner_neighbors(state: OthelloState) -> int:
    empty = _CORNERS & ~(state.own | state.other)
    rows = empty | (shift_left(empty, 1) | shift_right(empty, 1)) & _INNER_COLUMNS
    return (rows | shift_left(rows, 8) | shift_right(rows, 8)) & ~_CORNERS
