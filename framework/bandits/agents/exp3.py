"""Exp3: exponential weights on importance-weighted losses."""

import math

import numpy as np

from framework.bandits.agents.policy import History, Policy
from framework.core.component import Positive
from framework.core.numerics.bits import assume_non_negative, select_branchless, to_scalar64
from framework.core.numerics.random import Random
from framework.core.numerics.vector_math import exp

_MIN_TOTAL_WEIGHT = 1e-100


class Exp3(Policy, name="exp3"):
    """Draws an arm with probability proportional to exp(-rate * its estimated loss), for rewards in [0, 1].

    The default rate, sqrt(2 ln k / (T k)) for k arms and horizon T, keeps expected regret to any fixed arm
    under sqrt(2 T k ln k) when feedback is not delayed. Bubeck and Cesa-Bianchi (2012), Regret analysis of
    stochastic and nonstochastic multi-armed bandit problems, theorem 3.1. There is no added exploration.
    """

    rate: Positive | None = None
    rewards = "unit"

    def prepare(self, arms: int, horizon: int) -> np.ndarray:
        return np.array([min(self.rate or math.sqrt(2 * math.log(arms) / (horizon * arms)), 1e100)])

    def memory_size(self, arms: int) -> int:
        """The memory is a sum tree, with its root at index 1 and the weights as leaves, then the log weights."""
        return 3 * arms

    def start(self, history: History, rng: Random) -> None:
        self.rescale_weights(history)

    def choose(self, history: History, rng: Random) -> int:
        sums, node = history.memory, 1
        threshold = rng.random() * to_scalar64(sums[1])
        while node < history.arms:
            left = to_scalar64(sums[assume_non_negative(2 * node)])
            is_right = threshold >= left
            node = 2 * node + int(is_right)
            threshold = select_branchless(is_right, threshold - left, threshold)
        history.note[0] = sums[1] / sums[node]  # the importance weight
        return node - history.arms

    def update(self, history: History, arm: int, reward: float) -> None:
        sums, node = history.memory, assume_non_negative(history.arms + arm)
        rate, importance_weight = to_scalar64(history.shared[0]), min(to_scalar64(history.note[0]), 1e100)
        log_weight = to_scalar64(sums[node + history.arms]) - rate * (1.0 - reward) * importance_weight
        total = exp(log_weight)
        sums[node + history.arms], sums[node] = log_weight, total
        while node > 1:
            total += to_scalar64(sums[assume_non_negative(node ^ 1)])
            node >>= 1
            sums[node] = total
        if total < _MIN_TOTAL_WEIGHT:
            self.rescale_weights(history)

    def rescale_weights(self, history: History) -> None:
        """Scale the maximum weight to 1, so that the weights never all underflow."""
        sums, arms, max_log_weight = history.memory, history.arms, -math.inf
        for arm in range(arms):
            max_log_weight = max(max_log_weight, to_scalar64(sums[2 * arms + arm]))
        for arm in range(arms):
            sums[2 * arms + arm] -= max_log_weight
            sums[arms + arm] = exp(to_scalar64(sums[2 * arms + arm]))
        for node in range(arms - 1, 0, -1):
            sums[node] = sums[2 * node] + sums[2 * node + 1]

    def estimate_seconds(self, arms: int) -> float:
        return 2e-8 + 5e-9 * math.log2(arms)
