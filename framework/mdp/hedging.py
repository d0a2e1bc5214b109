"""Hedging a short call option on a trinomial lattice."""

import math
from functools import cached_property
from typing import Annotated, Any, NamedTuple

import numpy as np
from annotated_types import Interval

from framework.core.component import NonNegative, Positive, Struct
from framework.core.numerics.bits import to_scalar64
from framework.core.numerics.random import Random
from framework.mdp.environment import Label, MapLayout, Simulator, TabularMDP
from framework.mdp.model.sampling import sample_index
from framework.mdp.model.sparse_model import (
    SparseModel,
    broadcast_transitions,
    build_model,
    check_transition_count,
    create_start_distribution,
)

YEARS_PER_DAY = 1 / 365
HOLDINGS = np.arange(-10, 11) / 10
_ZERO_HOLDING_INDEX = 10


type Broadcastable = Any
"""A scalar in simulations, or an array when the whole table is built."""


class Book(NamedTuple):
    """The hedger's state. Its repr names the states in result tables."""

    day: int
    level: int
    """The number of up moves of the price minus the number of down moves."""
    holding: float


class TrinomialLattice(Struct):
    """Spot prices by [level + steps], and the frictionless option price and delta by [day, level + steps]."""

    steps: int
    probabilities: np.ndarray
    """The probabilities of a down move, no move and an up move."""
    thresholds: np.ndarray
    spot: np.ndarray
    option: np.ndarray
    delta: np.ndarray
    cost: float
    cost_weight: float

    def compute_gain(
        self, day: Broadcastable, level: Broadcastable, move: Broadcastable, holding: Broadcastable
    ) -> Broadcastable:
        """Return the day's profit on the shares, minus the increase in the option's price."""
        spot_index = level + self.steps
        rise = self.option[day + 1, spot_index + move] - self.option[day, spot_index]
        return holding * (self.spot[spot_index + move] - self.spot[spot_index]) - rise

    def compute_fee(
        self, level: Broadcastable, previous_holding: Broadcastable, holding: Broadcastable
    ) -> Broadcastable:
        return self.cost * self.spot[level + self.steps] * np.abs(holding - previous_holding)

    def compute_reward(
        self,
        day: Broadcastable,
        level: Broadcastable,
        previous_holding: Broadcastable,
        move: Broadcastable,
        holding: Broadcastable,
    ) -> Broadcastable:
        gain = self.compute_gain(day, level, move, holding)
        return -gain * gain - self.cost_weight * self.compute_fee(level, previous_holding, holding)

    def sample_move(self, rng: Random) -> int:
        return sample_index(self.thresholds, 0, 3, rng) - 1


class Hedging(TabularMDP, name="hedging"):
    """Hedge a short European call for `steps` days, holding -1 to 1 shares in steps of 0.1.

    Spot is 1 and there is no interest. The price moves by u = exp(volatility sqrt(2 / 365)), 1 or 1 / u,
    as a martingale (Boyle's trinomial lattice). A day's reward is -(dC - h dS)^2 - cost_weight cost S |dh|,
    with C the frictionless price. Without costs the expected return is minus the mean squared final error,
    and the holding is not part of the state. The last holding is not sold.
    """

    steps: Annotated[int, Interval(ge=1, le=1000)] = 20
    strike: Positive = 1.0
    volatility: Annotated[float, Interval(ge=1e-4, le=3)] = 0.3
    cost: NonNegative = 0.0
    cost_weight: NonNegative = 0.01

    def validate(self) -> None:
        check_transition_count(self.steps**2 * self.holding_count * 63, "steps")

    @property
    def holding_count(self) -> int:
        """The number of holdings that the state distinguishes."""
        return len(HOLDINGS) if self.cost else 1

    @cached_property
    def lattice(self) -> TrinomialLattice:
        from scipy.special import ndtr

        half_move = math.exp(self.volatility * math.sqrt(YEARS_PER_DAY / 2))
        rise, fall = (1 / (1 + half_move)) ** 2, (half_move / (1 + half_move)) ** 2
        probabilities = np.array([fall, 1 - rise - fall, rise])
        spot = half_move ** (2.0 * np.arange(-self.steps, self.steps + 1))
        option = np.tile(np.maximum(spot - self.strike, 0.0), (self.steps + 1, 1))
        for day in reversed(range(self.steps)):
            next_prices = option[day + 1]
            option[day, 1:-1] = (
                fall * next_prices[:-2] + probabilities[1] * next_prices[1:-1] + rise * next_prices[2:]
            )
        total_volatility = self.volatility * np.sqrt(YEARS_PER_DAY * np.arange(self.steps, 0, -1))[:, None]
        delta = ndtr(np.log(spot / self.strike) / total_volatility + total_volatility / 2)
        return TrinomialLattice(
            self.steps,
            probabilities,
            probabilities.cumsum(),
            spot,
            option,
            delta,
            self.cost,
            self.cost_weight,
        )

    @property
    def price(self) -> float:
        return float(self.lattice.option[0, self.steps])

    def get_state_index(
        self, day: Broadcastable, level: Broadcastable, action: Broadcastable
    ) -> Broadcastable:
        """Return the index of the state at `day` and `level` whose holding was set by `action`."""
        return (day * day + day + level) * self.holding_count + (action if self.cost else 0)

    def build_model(self) -> SparseModel:
        node, holding_index, action, move = np.indices(
            (self.steps**2, self.holding_count, len(HOLDINGS), 3), sparse=True
        )
        day = np.sqrt(node).astype(int)
        level = node - day * day - day
        rows = broadcast_transitions(
            self.get_state_index(day, level, holding_index),
            action,
            self.get_state_index(day + 1, level + move - 1, action),
            self.lattice.probabilities,
            self.lattice.compute_reward(day, level, HOLDINGS[holding_index], move - 1, HOLDINGS[action]),
        )
        start = self.get_state_index(0, 0, _ZERO_HOLDING_INDEX)
        return build_model(rows, create_start_distribution(start, (self.steps + 1) ** 2 * self.holding_count))

    def describe_state(self, state: int) -> Book:
        node, holding_index = divmod(state, self.holding_count)
        day = math.isqrt(node)
        return Book(
            day, node - day * day - day, float(HOLDINGS[holding_index if self.cost else _ZERO_HOLDING_INDEX])
        )

    def get_action_names(self) -> list[Label]:
        return HOLDINGS.tolist()

    def get_delta(self, book: Book) -> float:
        """Return the holding nearest to the Black-Scholes delta."""
        return float(
            HOLDINGS[np.abs(HOLDINGS - self.lattice.delta[book.day, book.level + self.steps]).argmin()]
        )

    def get_layout(self) -> MapLayout:
        level, day = np.mgrid[self.steps - 1 : -self.steps : -1, : self.steps]
        states = np.where(abs(level) <= day, self.get_state_index(day, level, _ZERO_HOLDING_INDEX), -1)
        symbols = [f"{holding:g}".replace("0.", ".") for holding in HOLDINGS]
        return MapLayout(states, symbols, "by day (across) and price (up), holding no shares")


class ContinuousHedging(Simulator):
    """The hedging problem with any holding in [-1, 1]."""

    lattice: Any  # a `TrinomialLattice`, which pydantic must not validate field by field

    action_range = (-1.0, 1.0)

    def start(self, rng: Random) -> Book:
        return Book(0, 0, 0.0)

    def step(self, state: Book, action: float, rng: Random) -> tuple[Book, float, bool]:
        move = self.lattice.sample_move(rng)
        reward = float(self.lattice.compute_reward(state.day, state.level, state.holding, move, action))
        return Book(state.day + 1, state.level + move, action), reward, state.day + 1 == self.lattice.steps

    def identify(self, state: Book) -> int:
        """Index by level only: a search tree needs to distinguish just the outcomes of one action."""
        return state.level + self.lattice.steps

    def get_delta(self, book: Book) -> float:
        return to_scalar64(self.lattice.delta[book.day, book.level + self.lattice.steps])
