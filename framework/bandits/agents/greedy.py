"""Greedy policies, on the sample mean or on a Beta posterior mean."""

import math
from functools import cached_property

from framework.core.component import Positive
from framework.core.index_policies.rule import Arm, Rule, Step
from framework.core.numerics.bits import select_branchless
from framework.core.numerics.random import Random


class Greedy(Rule, name="greedy"):
    """The arm of maximum sample mean. Any rewards; ties break at random.

    An arm with no reward yet is valued at `initial`; with null, each arm is pulled once first.
    Sutton and Barto (2018), Reinforcement learning, chapter 2, start from `initial` = 0.
    """

    initial: float | None = None
    forced_pulls = False

    @cached_property
    def unpulled_value(self) -> float:
        return math.inf if self.initial is None else self.initial

    def index(self, arm: Arm, step: Step, rng: Random) -> float:
        return select_branchless(arm.pulls == 0.0, self.unpulled_value, arm.mean)

    def estimate_seconds(self, arms: int) -> float:
        return 8e-9 + 3e-10 * arms


class GreedyBeta(Rule, name="greedy_beta"):
    """The arm of maximum mean under a Beta(prior_a, prior_b) posterior, for rewards in [0, 1]. No forced pulls.

    Ties break at random. Russo et al. (2018), A tutorial on Thompson sampling, algorithm 1.
    """

    prior_a: Positive = 1.0
    prior_b: Positive = 1.0
    rewards = "unit"
    forced_pulls = False

    def index(self, arm: Arm, step: Step, rng: Random) -> float:
        return (self.prior_a + arm.total) / (self.prior_a + self.prior_b + arm.pulls)
