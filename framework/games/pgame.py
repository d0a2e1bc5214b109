"""P-games: random game trees that are generated from a seed and never stored."""

import dataclasses
from functools import cached_property
from typing import Annotated, NamedTuple

import numpy as np
from annotated_types import Interval

from framework.core.component import Constant, constant
from framework.core.numerics.bits import shift_right
from framework.core.numerics.random import Random, derive_key, mix_bits, offset_key
from framework.games.game import Game


class PGameState(NamedTuple):
    key: int
    """The key of the random stream that generates the subtree."""
    depth: int
    total: int


class PGame(Game, name="pgame"):
    """A uniform tree with 0 to 127 on the first player's moves and -127 to 0 on the second's.

    The sign of a path's sum decides, and no agent sees a partial sum. Each opening of a match and each
    scored position has a tree of its own. Kocsis and Szepesvari (2006), Bandit based Monte-Carlo planning.
    """

    branching: Constant[Annotated[int, Interval(ge=2, le=64)]] = 2
    depth: Annotated[int, Interval(ge=1, le=200)] = 20
    seed: Annotated[int, Interval(ge=0, lt=2**63)] = 0

    solvable_moves = (0, 0)

    @constant
    def actions(self) -> int:
        return self.branching

    @cached_property
    def max_length(self) -> int:  # type: ignore[override]
        return self.depth

    def instance(self, key: int) -> PGame:
        return dataclasses.replace(self, seed=shift_right(derive_key(key, self.seed), 1))

    def start(self) -> PGameState:
        return PGameState(derive_key(self.seed, 0), 0, 0)

    def player(self, state: PGameState) -> int:
        return state.depth & 1

    def is_legal(self, state: PGameState, action: int) -> bool:
        return True

    def play(self, state: PGameState, action: int) -> PGameState:
        key = mix_bits(offset_key(state.key, action + 1))
        return PGameState(
            key, state.depth + 1, state.total + shift_right(key, 57) * (1 - 2 * self.player(state))
        )

    def finished(self, state: PGameState) -> bool:
        return state.depth == self.depth

    def score(self, state: PGameState) -> float:
        return 0.5 * (state.total >= 0) + 0.5 * (state.total > 0)

    def key(self, state: PGameState) -> int:
        return state.key

    def random_action(self, state: PGameState, moves: np.ndarray, rng: Random) -> int:
        return rng.integers(self.branching)

    rule_action = random_action
    sound_actions = Game.legal_actions

    def show(self, state: PGameState) -> str:
        return f"{state.depth} of {self.depth} moves played"
