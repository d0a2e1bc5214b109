"""Gittins indices of Bernoulli arms, computed on demand and cached."""

import math
import threading
from functools import cached_property, lru_cache
from typing import Annotated

import numpy as np
from annotated_types import Interval

from framework.bandits.agents.policy import History, Policy, argmax
from framework.core.component import Positive
from framework.core.numerics.bits import assume_non_negative, multiply_high, select_branchless, to_scalar64
from framework.core.numerics.random import Random, derive_key, mix_bits

_STALE = -1.0
_LEADER, _RUNNER_UP, _LEADER_STATUS, _INDICES = range(4)
"""Offsets in `History.memory`: the last arm, the best index of the others, their order, each arm's index."""
_UNKNOWN, _TIED_OR_AHEAD, _AHEAD = 0.0, 1.0, 2.0
_SLOT_COUNT = 2**19
_SUCCESSES, _PULLS, _DEPTH, _INDEX = range(4)
_TRUNCATION_DISCOUNT = 1e-6
"""The discount at the depth where the recursion is truncated. It leaves an error under 1e-7 in an index."""


class Gittins(Policy, name="gittins"):
    """The arm of maximum Gittins index under a Beta(prior_a, prior_b) posterior, for rewards of 0 or 1.

    It is optimal for that prior when round n has the weight discount^n. Regret is undiscounted, and it may
    pull a suboptimal arm forever. Indices come from dynamic programming, to within 1e-7 after any number of
    pulls, at a cost that grows as (1 - discount)^-1.5. Ties break at random.
    Gittins (1979), Bandit processes and dynamic allocation indices.
    """

    discount: Annotated[float, Interval(gt=0, le=0.9999)] = 0.99
    prior_a: Positive = 1.0
    prior_b: Positive = 1.0
    rewards = "binary"

    @cached_property
    def depth(self) -> int:
        return math.ceil(math.log(_TRUNCATION_DISCOUNT) / math.log(self.discount)) + 1

    def prepare(self, arms: int, horizon: int) -> np.ndarray:
        return get_index_cache(self.discount, self.prior_a, self.prior_b, self.depth, threading.get_ident())

    def memory_size(self, arms: int) -> int:
        return _INDICES + arms

    def start(self, history: History, rng: Random) -> None:
        for arm in range(history.arms):
            history.memory[_INDICES + arm] = _STALE
        history.memory[_RUNNER_UP] = math.inf

    def choose(self, history: History, rng: Random) -> int:
        memory = history.memory
        leader, runner_up = assume_non_negative(int(memory[_LEADER])), to_scalar64(memory[_RUNNER_UP])
        # The posterior mean and a shallow lookahead are lower bounds on the index, and usually suffice.
        a = self.prior_a + history.totals[leader]
        a_and_b = self.prior_a + self.prior_b + history.pulls[leader]
        if (memory[_LEADER_STATUS] == _AHEAD) | (a > runner_up * a_and_b) or (
            self.get_index(history, leader, self.depth // 16) > runner_up + _TRUNCATION_DISCOUNT
        ):
            memory[_LEADER_STATUS] = _AHEAD
            return leader
        indices = memory[_INDICES:]
        for arm in range(history.arms):
            if indices[arm] == _STALE:
                indices[arm] = self.get_index(history, arm, self.depth)
        leader, runner_up = argmax(indices, rng), 0.0
        for arm in range(history.arms):
            runner_up = max(runner_up, to_scalar64(indices[arm]) if arm != leader else 0.0)
        memory[_LEADER], memory[_RUNNER_UP], memory[_LEADER_STATUS] = leader, runner_up, _TIED_OR_AHEAD
        return leader

    def update(self, history: History, arm: int, reward: float) -> None:
        """A success raises an index, so the leader remains the leader after one."""
        memory = history.memory
        memory[_INDICES + arm], is_leader = _STALE, arm == memory[_LEADER]
        memory[_LEADER_STATUS] = select_branchless(
            is_leader & (reward == 1.0) & (memory[_LEADER_STATUS] != _UNKNOWN), _AHEAD, _UNKNOWN
        )
        memory[_RUNNER_UP] = select_branchless(is_leader, to_scalar64(memory[_RUNNER_UP]), math.inf)

    def get_index(self, history: History, arm: int, depth: int) -> float:
        cache = history.shared
        successes = to_scalar64(history.totals[arm])
        pulls = to_scalar64(history.pulls[arm])
        key = derive_key(mix_bits(int(pulls)), 2 * int(successes) + int(depth == self.depth))
        slot = cache[4 * multiply_high(key, _SLOT_COUNT) :]
        if not (slot[_PULLS] == pulls and slot[_SUCCESSES] == successes and slot[_DEPTH] == depth + 1):
            a = self.prior_a + successes
            b = self.prior_b + (pulls - successes)
            buffer = cache[4 * _SLOT_COUNT :]
            slot[_INDEX] = compute_gittins_index(a, b, self.discount, depth, buffer, buffer[self.depth + 3 :])
            slot[_SUCCESSES], slot[_PULLS], slot[_DEPTH] = successes, pulls, depth + 1
        return to_scalar64(slot[_INDEX])

    def estimate_seconds(self, arms: int) -> float:
        return 3e-8 + 1e-10 * arms


@lru_cache(maxsize=4)
def get_index_cache(
    discount: float, prior_a: float, prior_b: float, depth: int, thread_id: int
) -> np.ndarray:
    """Return a direct-mapped hash table of indices, followed by the buffers for computing one."""
    return np.zeros(4 * _SLOT_COUNT + 2 * (depth + 3))


def compute_gittins_index(
    a: float, b: float, discount: float, depth: int, surpluses: np.ndarray, durations: np.ndarray
) -> float:
    """Return the maximum discounted reward per discounted pull of Beta(a, b), if learning ends after `depth` pulls.

    Each pass solves the optimal stopping problem against a constant reward of `rate` per pull, and sets `rate`
    to that of the solution (Dinkelbach's method, which converges quadratically). The first passes are
    shallower. `surpluses` and `durations` are buffers of max(depth, 1) + 3 floats.
    """
    rate = mean = a / (a + b)
    pass_depth = max(1, depth // 64)
    while True:
        _solve_stopping_problem(a, b, discount, pass_depth, rate, surpluses, durations)
        surplus = mean - rate + discount * (mean * surpluses[2] + (1.0 - mean) * surpluses[1])
        increment = surplus / (1.0 + discount * (mean * durations[2] + (1.0 - mean) * durations[1]))
        rate += increment
        if pass_depth >= depth and increment < 1e-10 + 1e-3 * min(1.0 - discount, rate - mean):
            return rate
        if increment < 0.1 * (1.0 - discount):
            pass_depth = max(pass_depth, depth) if 8 * pass_depth > depth else 4 * pass_depth


def _solve_stopping_problem(
    a: float, b: float, discount: float, depth: int, rate: float, surpluses: np.ndarray, durations: np.ndarray
) -> None:
    """Write the discounted surplus over `rate` and the discounted pulls after one pull, at index 1 + successes.

    Only a band of states is computed: below it the policy stops immediately, and above it never.
    """
    effective_horizon = 1.0 / (1.0 - discount)
    lower_margin = 0.5 * math.sqrt(effective_horizon) + 2.0
    upper_margin = 6.0 * math.sqrt(effective_horizon) + 6.0
    for pulls in range(depth, 0, -1):
        inverse_count, break_even = 1.0 / (a + b + pulls), rate * (a + b + pulls) - a
        low = max(0, min(pulls, int(break_even - lower_margin)))
        high = max(0, min(pulls, int(break_even + upper_margin)))
        for successes in range(assume_non_negative(low), high + 1 if pulls < depth else 0):
            mean, state = (a + successes) * inverse_count, assume_non_negative(successes + 1)
            surplus = (
                mean - rate + discount * (surpluses[state] + mean * (surpluses[state + 1] - surpluses[state]))
            )
            duration = 1.0 + discount * (durations[state] + mean * (durations[state + 1] - durations[state]))
            surpluses[state], durations[state] = max(surplus, 0.0), (duration if surplus > 0.0 else 0.0)
        for successes in range(low - 1, high + 2, 1 if pulls == depth else high + 2 - low):
            surplus = (a + successes) * inverse_count - rate
            surpluses[successes + 1] = max(surplus, 0.0) * effective_horizon
            durations[successes + 1] = (surplus > 0.0) * effective_horizon
