"""Thompson sampling with Beta posteriors."""

from framework.core.component import Positive
from framework.core.index_policies.rule import Arm, Rule, Step
from framework.core.numerics.random import Random


class Thompson(Rule, name="thompson"):
    """A sample from Beta(prior_a + total, prior_b + pulls - total), for rewards in [0, 1]. No forced pulls.

    Thompson (1933); Russo et al. (2018), A tutorial on Thompson sampling. A reward strictly between
    0 and 1, such as a drawn game, counts as a fractional success.
    """

    prior_a: Positive = 1.0
    prior_b: Positive = 1.0
    rewards = "unit"
    forced_pulls = False

    def index(self, arm: Arm, step: Step, rng: Random) -> float:
        return rng.beta(self.prior_a + arm.total, self.prior_b + (arm.pulls - arm.total))

    def estimate_seconds(self, arms: int) -> float:
        return 1e-8 + 6e-9 * arms
