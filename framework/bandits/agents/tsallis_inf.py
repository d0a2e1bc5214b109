"""Tsallis-INF: mirror descent with Tsallis entropy on importance-weighted losses."""

import math

from framework.bandits.agents.policy import History, Policy
from framework.core.numerics.bits import assume_non_negative, to_scalar64
from framework.core.numerics.random import Random

_TOLERANCE = 1e-7


class TsallisINF(Policy, name="tsallis_inf"):
    """In round n draws an arm with probability n / (its estimated loss + x)^2, where x normalises them.

    For rewards in [0, 1]. Zimmert and Seldin (2021), Tsallis-INF: an optimal algorithm for stochastic and
    adversarial bandits, with importance-weighted losses and rate 2 / sqrt(n). When feedback is not delayed,
    expected regret to any fixed arm is under 4 sqrt(T k) + 1 for k arms and horizon T.
    """

    rewards = "unit"

    def memory_size(self, arms: int) -> int:
        """The memory holds the losses, the cumulative weights, x, the minimum loss, and Newton's two sums."""
        return 2 * arms + 4

    def choose(self, history: History, rng: Random) -> int:
        memory, arms = history.memory, history.arms
        total = self.normalize_weights(history)
        threshold, arm = rng.random() * total, 0
        for index in range(arms, 2 * arms - 1):
            arm += int(memory[assume_non_negative(index)] <= threshold)
        shifted_loss = memory[arm] + memory[2 * arms]
        history.note[0] = total * shifted_loss * shifted_loss  # the importance weight
        return arm

    def normalize_weights(self, history: History) -> float:
        """Solve for x, starting from its previous value, and return the sum of the weights 1 / (loss + x)^2.

        That sum to the power -1/2 is concave in x and nearly linear, so Newton's method on it converges.
        """
        memory, arms, rounds = history.memory, history.arms, history.t + 1.0
        root_rounds = math.sqrt(rounds)
        min_x = root_rounds - to_scalar64(memory[2 * arms + 1])
        x = to_scalar64(memory[2 * arms])
        total = to_scalar64(memory[2 * arms + 2])
        slope = to_scalar64(memory[2 * arms + 3])
        while True:
            if total > 0.0 and slope > 0.0:
                x += total / slope * (root_rounds * math.sqrt(total) - 1.0)
            x, total, slope = max(x, min_x), 0.0, 0.0
            for arm in range(arms):
                inverse = 1.0 / (to_scalar64(memory[arm]) + x)
                total += inverse * inverse
                slope += inverse * inverse * inverse
                memory[assume_non_negative(arms + arm)] = total
            if abs(total * rounds - 1.0) < _TOLERANCE:
                memory[2 * arms], memory[2 * arms + 2], memory[2 * arms + 3] = x, total, slope
                return total

    def update(self, history: History, arm: int, reward: float) -> None:
        memory, arms = history.memory, history.arms
        was_minimum = memory[arm] == memory[2 * arms + 1]
        old_inverse = 1.0 / to_scalar64(memory[arm] + memory[2 * arms])
        memory[arm] += (1.0 - reward) * history.note[0]
        new_inverse = 1.0 / to_scalar64(memory[arm] + memory[2 * arms])
        memory[2 * arms + 2] += (
            new_inverse * new_inverse - old_inverse * old_inverse
        )  # saves Newton's first pass
        memory[2 * arms + 3] += (
            new_inverse * new_inverse * new_inverse - old_inverse * old_inverse * old_inverse
        )
        if was_minimum and reward < 1.0:
            min_loss = math.inf
            for other in range(arms):
                min_loss = min(min_loss, to_scalar64(memory[other]))
            memory[2 * arms + 1] = min_loss

    def estimate_seconds(self, arms: int) -> float:
        return 5e-8 + 4e-9 * arms
