"""Uniformly random play, the baseline."""

from framework.bandits.agents.policy import History, Policy
from framework.core.numerics.random import Random


class Uniform(Policy, name="uniform"):
    """A uniformly random arm in every round: the baseline that does not learn. Any rewards."""

    def choose(self, history: History, rng: Random) -> int:
        return rng.integers(history.arms)

    def estimate_seconds(self, arms: int) -> float:
        return 5e-9
