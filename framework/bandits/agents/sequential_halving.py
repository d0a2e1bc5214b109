"""Sequential halving, for best-arm identification with a fixed budget."""

import math

import numpy as np

from framework.bandits.agents.policy import History, Policy
from framework.core.errors import ConfigError
from framework.core.numerics.bits import assume_non_negative, to_scalar64
from framework.core.numerics.random import Random

_NEXT_ARM, _PHASE_END, _ACTIVE_COUNT, _ORDER = range(4)
_SUCCESSOR, _START_PULLS, _START_TOTAL = range(1, 4)
"""Rows of the memory, by arm: its round-robin successor, and its statistics at the start of the phase."""


class SequentialHalving(Policy, name="sequential_halving"):
    """Best-arm identification: each of ceil(log2 arms) equal phases eliminates the worse half of the arms.

    Evaluate it by `simple_regret`. Any rewards; ties break at random. Karnin, Koren and Somekh (2013), Almost
    optimal exploration in multi-armed bandits. An arm is ranked by the mean of the rewards that arrived in
    the phase; if delay left it none, by its earlier ones. The winner gets the remaining rounds.
    """

    def check_compatibility(self, arms: int, horizon: int) -> None:
        if horizon < (min_horizon := arms * _count_phases(arms)):
            raise ConfigError(
                "", f"sequential_halving needs a horizon of at least {min_horizon:,} for {arms:,} arms."
            )

    def prepare(self, arms: int, horizon: int) -> np.ndarray:
        """Return the maximum number of rounds in a phase."""
        return np.array([horizon // max(1, _count_phases(arms))])

    def memory_size(self, arms: int) -> int:
        return _ORDER + 4 * arms

    def start(self, history: History, rng: Random) -> None:
        for arm in range(history.arms):
            history.memory[_ORDER + arm] = arm
        self.start_phase(history, history.arms, rng)

    def choose(self, history: History, rng: Random) -> int:
        memory = history.memory
        if history.t >= memory[_PHASE_END]:
            self.eliminate_half(history, rng)
        arm = int(memory[_NEXT_ARM])
        memory[_NEXT_ARM] = memory[_get_offset(history, _SUCCESSOR, arm)]
        return arm

    def recommend(self, history: History, rng: Random) -> int:
        if history.t >= history.memory[_PHASE_END]:
            self.eliminate_half(history, rng)
        return int(history.memory[_ORDER])

    def eliminate_half(self, history: History, rng: Random) -> None:
        active_count = int(history.memory[_ACTIVE_COUNT])
        _move_best_to_front(history.memory[_ORDER : _ORDER + active_count], history, (active_count + 1) // 2)
        self.start_phase(history, (active_count + 1) // 2, rng)

    def start_phase(self, history: History, active_count: int, rng: Random) -> None:
        memory = history.memory
        memory[_ACTIVE_COUNT] = active_count
        memory[_PHASE_END] = (
            history.t + history.shared[0] // active_count * active_count if active_count > 1 else math.inf
        )
        for index in range(_ORDER + 1, _ORDER + active_count):  # a random order breaks later ties
            other = _ORDER + rng.integers(index - _ORDER + 1)
            memory[index], memory[other] = memory[other], memory[index]
        memory[_NEXT_ARM] = memory[_ORDER]
        for index in range(active_count):
            arm = int(memory[_ORDER + index])
            memory[_get_offset(history, _SUCCESSOR, arm)] = memory[
                _ORDER + (index + 1 if index + 1 < active_count else 0)
            ]
            memory[_get_offset(history, _START_PULLS, arm)] = history.pulls[arm]
            memory[_get_offset(history, _START_TOTAL, arm)] = history.totals[arm]

    def estimate_seconds(self, arms: int) -> float:
        return 7e-9


def _get_offset(history: History, row: int, arm: int) -> int:
    return assume_non_negative(_ORDER + row * history.arms + arm)


def _count_phases(arms: int) -> int:
    return (arms - 1).bit_length()


def _move_best_to_front(order: np.ndarray, history: History, count: int) -> None:
    """Partition `order` by `_compute_phase_mean`, with Hoare's quickselect."""
    low, high = 0, len(order) - 1
    while low < high:
        pivot, left, right = _compute_phase_mean(history, order[count - 1]), low, high
        while left <= right:
            while _compute_phase_mean(history, order[left]) > pivot:
                left += 1
            while _compute_phase_mean(history, order[right]) < pivot:
                right -= 1
            if left <= right:
                order[left], order[right] = order[right], order[left]
                left, right = left + 1, right - 1
        low, high = (left if right < count - 1 else low), (right if left > count - 1 else high)


def _compute_phase_mean(history: History, arm: float) -> float:
    index = int(arm)
    pulls = history.pulls[index] - history.memory[_get_offset(history, _START_PULLS, index)]
    if pulls:
        return float(
            (history.totals[index] - history.memory[_get_offset(history, _START_TOTAL, index)]) / pulls
        )
    return to_scalar64(history.means[index]) if history.pulls[index] else -math.inf
