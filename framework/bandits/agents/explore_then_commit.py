"""Explore-then-commit."""

import math

import numpy as np

from framework.bandits.agents.policy import History, Policy, select_best_observed_arm
from framework.core.component import Count, Probability
from framework.core.errors import ConfigError
from framework.core.numerics.random import Random

_ARM, _IS_COMMITTED = range(2)


class ExploreThenCommit(Policy, name="explore_then_commit"):
    """The A/B test: pull each arm `samples` times in turn, then commit to the best sample mean.

    Or set `share`, the test's fraction of the horizon. With neither, samples is (horizon / arms)^(2/3), rounded up.
    Under delayed feedback exploration continues until the test's rewards are observed. Any rewards; the first
    arm and ties are random. Lattimore and Szepesvari (2020), Bandit algorithms, chapter 6.
    """

    samples: Count | None = None
    share: Probability | None = None
    """Used when `samples` is null."""

    exclusive_parameters = ("samples", "share")

    def check_compatibility(self, arms: int, horizon: int) -> None:
        if self.samples and self.samples * arms > horizon:
            raise ConfigError(
                "samples",
                f"{self.samples:,} of each of {arms:,} arms is more than the horizon of {horizon:,}.",
            )

    def prepare(self, arms: int, horizon: int) -> np.ndarray:
        """Return the number of exploration rounds."""
        samples = (horizon / arms) ** (2 / 3) if self.share is None else self.share * horizon / arms
        return np.array([arms * (self.samples or max(1, math.ceil(samples - 1e-9)))])

    def memory_size(self, arms: int) -> int:
        return 2

    def start(self, history: History, rng: Random) -> None:
        history.memory[_ARM] = rng.integers(history.arms)

    def choose(self, history: History, rng: Random) -> int:
        memory = history.memory
        if not memory[_IS_COMMITTED]:
            if history.observed < history.shared[0]:
                memory[_ARM] = memory[_ARM] + 1 if memory[_ARM] + 1 < history.arms else 0.0
            else:
                memory[_ARM] = select_best_observed_arm(history.pulls, history.means, rng)
                memory[_IS_COMMITTED] = 1.0
        return int(memory[_ARM])

    def recommend(self, history: History, rng: Random) -> int:
        if history.memory[_IS_COMMITTED]:
            return int(history.memory[_ARM])
        return select_best_observed_arm(history.pulls, history.means, rng)

    def estimate_seconds(self, arms: int) -> float:
        return 5e-9
