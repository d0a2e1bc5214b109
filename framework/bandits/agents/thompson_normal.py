"""Thompson sampling with normal posteriors."""

import math
from functools import cached_property
from typing import Annotated

from annotated_types import Interval

from framework.core.index_policies.rule import Arm, Rule, Step
from framework.core.numerics.random import Random

PositiveScale = Annotated[float, Interval(ge=1e-50, le=1e50)]


class ThompsonNormal(Rule, name="thompson_normal"):
    """A draw from the posterior of the mean, for a normal prior and normal noise of known `sd`.

    Any rewards; no forced pulls. Russo et al. (2018), A tutorial on Thompson sampling.
    """

    sd: PositiveScale = 1.0
    prior_mean: Annotated[float, Interval(ge=-1e50, le=1e50)] = 0.0
    prior_sd: PositiveScale = 1.0
    forced_pulls = False

    @cached_property
    def prior_pulls(self) -> float:
        """The prior's equivalent sample size."""
        return (self.sd / self.prior_sd) ** 2

    def index(self, arm: Arm, step: Step, rng: Random) -> float:
        total_pulls = self.prior_pulls + arm.pulls
        noise = self.sd * math.sqrt(total_pulls) * rng.normal()
        return (self.prior_pulls * self.prior_mean + arm.total + noise) / total_pulls
