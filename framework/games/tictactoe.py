"""Tic-tac-toe on two nine-bit boards."""

from typing import NamedTuple

import numpy as np

from framework.core.numerics.bits import count_bits, find_lowest_bit, select_nth_bit
from framework.core.numerics.random import Random
from framework.games.encoding import list_bits, write_bits
from framework.games.game import Game

_CELLS = 0b111_111_111
_LINES = (0o007, 0o070, 0o700, 0o111, 0o222, 0o444, 0o421, 0o124)
_HAS_LINE = np.array([any(marks & line == line for line in _LINES) for marks in range(_CELLS + 1)])


class TicTacToeState(NamedTuple):
    last: int
    """The marks of the player who has just moved."""
    taken: int


class TicTacToe(Game, name="tictactoe"):
    """Three in a line win. A position is the cells taken, numbered 1 to 9 row by row."""

    actions = 9
    max_length = 9
    solvable_moves = (0, 6)
    observation_shape = (2, 3, 3)

    def start(self) -> TicTacToeState:
        return TicTacToeState(0, 0)

    def player(self, state: TicTacToeState) -> int:
        return count_bits(state.taken) & 1

    def is_legal(self, state: TicTacToeState, action: int) -> bool:
        return state.taken >> action & 1 == 0

    def play(self, state: TicTacToeState, action: int) -> TicTacToeState:
        return TicTacToeState(state.last ^ state.taken | 1 << action, state.taken | 1 << action)

    def finished(self, state: TicTacToeState) -> bool:
        return bool(_HAS_LINE[state.last & _CELLS]) | (state.taken == _CELLS)

    def score(self, state: TicTacToeState) -> float:
        return 0.5 + (self.player(state) - 0.5) * bool(_HAS_LINE[state.last & _CELLS])

    def legal_actions(self, state: TicTacToeState, moves: np.ndarray) -> int:
        return list_bits(_CELLS ^ state.taken, moves)

    def random_action(self, state: TicTacToeState, moves: np.ndarray, rng: Random) -> int:
        empty = _CELLS ^ state.taken
        return find_lowest_bit(select_nth_bit(empty, rng.integers(count_bits(empty))))

    def observe(self, state: TicTacToeState, features: np.ndarray) -> None:
        write_bits(state.last << 9 | state.last ^ state.taken, features, 0)

    def board(self, state: TicTacToeState) -> np.ndarray:
        first = state.last if self.player(state) else state.last ^ state.taken
        bit_indices = np.arange(9).reshape(3, 3)
        return (state.taken >> bit_indices & 1) * (2 - (first >> bit_indices & 1))
