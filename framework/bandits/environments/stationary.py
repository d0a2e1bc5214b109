"""Stationary bandits, whose means are given or drawn for each run from a prior."""

import math
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from annotated_types import Interval

from framework.bandits.environments.bandit import MAX_ARMS, ArmCount, Bandit
from framework.core.component import Positive, Probability
from framework.core.errors import ConfigError
from framework.core.numerics.bits import select_branchless
from framework.core.numerics.random import Random
from framework.core.numerics.vector_math import exp

_DEFAULT_ARM_COUNT = 10
Mean = Annotated[float, Interval(ge=-1e50, le=1e50)]
StandardDeviation = Annotated[float, Interval(ge=0, le=1e50)]


class ParametricBandit(Bandit):
    """With `means` null, each run draws `arms` means (ten by default) from the prior."""

    means: list[float] | None = None
    arms: ArmCount | None = None

    def validate(self) -> None:
        if self.means is None:
            return
        if not 1 <= len(self.means) <= MAX_ARMS:
            raise ConfigError("means", f"needs from 1 to {MAX_ARMS:,} arms, not {len(self.means):,}.")
        if self.arms not in (None, len(self.means)):
            raise ConfigError(
                "arms",
                f"is {self.arms}, but {len(self.means)} means are given. To draw them, add env.means=null.",
            )

    @property
    def arm_count(self) -> int:
        return len(self.means) if self.means else self.arms or _DEFAULT_ARM_COUNT

    @property
    def names(self) -> list[str] | None:
        return [str(arm) for arm in range(self.arm_count)] if self.means else super().names

    @cached_property
    def fixed_means(self) -> np.ndarray:
        return np.array(self.means or [], float)

    def start(self, means: np.ndarray, rng: Random) -> None:
        for arm in range(len(means)):
            means[arm] = self.fixed_means[arm] if len(self.fixed_means) else self.draw_mean(rng)

    def draw_mean(self, rng: Random) -> float:
        raise NotImplementedError

    def compute_kl_divergence(self, mean: float, best_mean: float) -> float:
        """Return KL(P, Q) for the reward distributions P with `mean` and Q with `best_mean`."""
        raise NotImplementedError

    def get_facts(self) -> dict[str, Any]:
        if not self.means or self.is_nonstationary:
            return {}
        best_mean = max(self.means)
        terms = [
            (best_mean - mean, self.compute_kl_divergence(mean, best_mean))
            for mean in self.means
            if mean < best_mean
        ]
        facts: dict[str, Any] = {"means": self.means, "best_mean": best_mean}
        if terms and all(1e-200 < divergence < math.inf for _, divergence in terms):
            facts["lai_robbins_constant"] = sum(gap / divergence for gap, divergence in terms)
        return facts


class Bernoulli(ParametricBandit, name="bernoulli"):
    """Arms that pay 1 or 0. Means are given, or drawn for each run from Beta(prior_a, prior_b)."""

    means: list[Probability] | None = None
    prior_a: Positive = 1.0
    prior_b: Positive = 1.0
    rewards = "binary"

    def draw_mean(self, rng: Random) -> float:
        return rng.beta(self.prior_a, self.prior_b)

    def reward(self, arm: int, mean: float, rng: Random) -> float:
        return select_branchless(rng.random() < mean, 1.0, 0.0)

    def compute_kl_divergence(self, mean: float, best_mean: float) -> float:
        if best_mean == 1.0:
            return math.inf
        gap = best_mean - mean
        return (1 - mean) * math.log1p(gap / (1 - best_mean)) - (
            mean * math.log1p(gap / mean) if mean else 0.0
        )


class Gaussian(ParametricBandit, name="gaussian"):
    """Normal rewards of standard deviation `sd`. Means are given, or drawn from N(prior_mean, prior_sd^2)."""

    means: list[Mean] | None = None
    sd: StandardDeviation = 1.0
    prior_mean: Mean = 0.0
    prior_sd: StandardDeviation = 1.0

    def draw_mean(self, rng: Random) -> float:
        return self.prior_mean + self.prior_sd * rng.normal()

    def reward(self, arm: int, mean: float, rng: Random) -> float:
        return mean + self.sd * rng.normal()

    def compute_kl_divergence(self, mean: float, best_mean: float) -> float:
        return (best_mean - mean) ** 2 / (2 * self.sd**2) if self.sd**2 else math.inf


class LogNormal(ParametricBandit, name="lognormal"):
    """Rewards whose logarithm is normal with standard deviation `sd`. `means` are those of the rewards.

    Without `means`, the mean of each arm's log reward is drawn from N(prior_mean, prior_sd^2).
    """

    means: list[Annotated[float, Interval(ge=1e-50, le=1e50)]] | None = None
    sd: Annotated[float, Interval(ge=0, le=10)] = 1.0
    prior_mean: Annotated[float, Interval(ge=-50, le=50)] = 0.0
    prior_sd: Annotated[float, Interval(ge=0, le=10)] = 1.0
    rewards = "positive"

    def draw_mean(self, rng: Random) -> float:
        return math.exp(self.prior_mean + self.prior_sd * rng.normal() + 0.5 * self.sd * self.sd)

    def reward(self, arm: int, mean: float, rng: Random) -> float:
        return mean * exp(self.sd * (rng.normal() - 0.5 * self.sd))

    def compute_kl_divergence(self, mean: float, best_mean: float) -> float:
        return math.log(best_mean / mean) ** 2 / (2 * self.sd**2) if self.sd**2 else math.inf
