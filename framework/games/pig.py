"""Pig, a small dice game."""

from functools import cached_property
from typing import Annotated, NamedTuple

import numpy as np
from annotated_types import Interval

from framework.games.encoding import squash_lead
from framework.games.game import CHANCE, Game

ROLL, HOLD, _FIRST_FACE = range(3)


class PigState(NamedTuple):
    own: int
    """The banked points of the player whose turn it is."""
    other: int
    at_stake: int
    turn: int
    rolling: int


class Pig(Game, name="pig"):
    """Roll (r) to add a die to this turn's points, or hold (h) to bank them; a 1 loses them and the turn.

    Reaching `target` wins at once. After `turns` turns each, the greater bank wins. A position names the
    faces too: r5r3hr1.
    """

    target: Annotated[int, Interval(ge=2, le=100)] = 20
    turns: Annotated[int, Interval(ge=1, le=50)] = 4

    actions = _FIRST_FACE + 6
    stochastic = True
    solvable_moves = (0, 16)
    observation_shape = (4,)

    @cached_property
    def max_length(self) -> int:  # type: ignore[override]
        return 2 * self.turns * (self.target + 2)

    def start(self) -> PigState:
        return PigState(0, 0, 0, 0, 0)

    def player(self, state: PigState) -> int:
        return CHANCE if state.rolling else state.turn & 1

    def is_legal(self, state: PigState, action: int) -> bool:
        if state.rolling:
            return action >= _FIRST_FACE
        return action == ROLL or (action == HOLD and state.at_stake > 0)

    def play(self, state: PigState, action: int) -> PigState:
        own, other, at_stake, turn, _ = state
        if action == ROLL:
            return PigState(own, other, at_stake, turn, 1)
        if action > _FIRST_FACE:
            return PigState(own, other, at_stake + action - _FIRST_FACE + 1, turn, 0)
        return PigState(other, own + at_stake if action == HOLD else own, 0, turn + 1, 0)

    def finished(self, state: PigState) -> bool:
        return state.own + state.at_stake >= self.target or state.turn == 2 * self.turns

    def score(self, state: PigState) -> float:
        lead = self.compute_lead(state)
        return 1.0 if lead > 0 else 0.0 if lead < 0 else 0.5

    def compute_lead(self, state: PigState) -> int:
        return (state.own + state.at_stake - state.other) * (1 - 2 * (state.turn & 1))

    def evaluate(self, state: PigState) -> float:
        return squash_lead(2 * self.compute_lead(state) / self.target)

    def observe(self, state: PigState, features: np.ndarray) -> None:
        features[0], features[1] = state.own / self.target, state.other / self.target
        features[2], features[3] = state.at_stake / self.target, state.turn / (2 * self.turns)

    def action_name(self, action: int) -> str:
        return "rh123456"[action]

    def show(self, state: PigState) -> str:
        first, second = (state.other, state.own) if state.turn & 1 else (state.own, state.other)
        turn = min(state.turn // 2 + 1, self.turns)
        return f"X {first}, O {second}; turn {turn} of {self.turns}, {state.at_stake} at stake"
