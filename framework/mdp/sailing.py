"""Sailing across a lake under a shifting wind."""

import math
from typing import Annotated, NamedTuple

import numpy as np
from annotated_types import Ge

from framework.core.component import NonNegative
from framework.mdp.environment import Label, MapLayout, TabularMDP
from framework.mdp.model.sparse_model import (
    SparseModel,
    broadcast_transitions,
    build_model,
    check_transition_count,
)

HEADINGS = ["N", "NE", "E", "SE", "S", "SW", "W", "NW"]
EAST_STEPS = np.array([0, 1, 1, 1, 0, -1, -1, -1])
NORTH_STEPS = np.array([1, 1, 0, -1, -1, -1, 0, 1])
WIND_TURN_PROBABILITIES = np.array(
    [[0.3, 0.4, 0.3], *[[0.4, 0.3, 0.3]] * 3, [0.4, 0.2, 0.4], *[[0.3, 0.3, 0.4]] * 3]
)
"""By wind heading, the probabilities that the wind turns anticlockwise, stays, and turns clockwise."""


class Boat(NamedTuple):
    """The state that heuristic policies receive. Its repr names the states in result tables."""

    x: int
    y: int
    wind: int
    """The heading that the wind blows to."""
    tack: int
    """0 for none; 1 after a leg clockwise of the wind, and 2 after one anticlockwise of it."""


class Sailing(TabularMDP, name="sailing"):
    """Cross a `size` by `size` lake from corner to corner, at minimum cost, as the wind shifts.

    A leg costs 1, 2, 3 or 4 at 0, 45, 90 or 135 degrees from the downwind heading, times sqrt(2) on a
    diagonal, plus `delay` for changing tack. Sailing directly upwind is illegal, and sailing downwind clears
    the tack. The initial wind is uniform. After Vanderbei's problem, as in Kocsis and Szepesvari (2006),
    Bandit based Monte-Carlo planning; the delay and the diagonal factor are this implementation's conventions.
    """

    size: Annotated[int, Ge(2)] = 10
    delay: NonNegative = 3.0

    def validate(self) -> None:
        check_transition_count(self.size**2 * 24 * 21, "size")

    @property
    def shape(self) -> tuple[int, int, int, int]:
        return self.size, self.size, 8, 3

    def build_model(self) -> SparseModel:
        x, y, wind, tack, heading, turn = np.indices((*self.shape, 8, 3), np.int32, sparse=True)
        angle, last = (heading - wind) % 8, self.size - 1
        new_tack = np.where(angle == 0, 0, np.where(angle < 4, 1, 2))
        cost = (1 + np.minimum(angle, 8 - angle)) * np.where(heading % 2, math.sqrt(2), 1.0)
        cost = cost + self.delay * (tack * new_tack == 2)
        new_x, new_y = x + EAST_STEPS[heading], y + NORTH_STEPS[heading]
        is_on_lake = (np.minimum(new_x, new_y) >= 0) & (np.maximum(new_x, new_y) <= last)
        rows = broadcast_transitions(
            np.ravel_multi_index((x, y, wind, tack), self.shape),
            heading,
            np.ravel_multi_index((new_x, new_y, wind + turn - 1, new_tack), self.shape, "wrap"),
            WIND_TURN_PROBABILITIES[wind, turn],
            -cost,
            where=is_on_lake & (angle != 4) & (x + y < 2 * last),
        )
        start = np.zeros(self.shape)
        start[0, 0, :, 0] = 1 / 8
        return build_model(rows, start.ravel())

    def describe_state(self, state: int) -> Boat:
        cell, wind_and_tack = divmod(state, 24)
        return Boat(*divmod(cell, self.size), *divmod(wind_and_tack, 3))

    def get_action_names(self) -> list[Label]:
        return HEADINGS

    def get_layout(self) -> MapLayout:
        states = np.arange(math.prod(self.shape)).reshape(self.shape)[:, ::-1, 5, 0].T
        return MapLayout(states, list("↑↗→↘↓↙←↖"), "with the wind blowing to the south-west, and no tack")
