"""UCB1-Tuned, whose confidence radius depends on the sample variance."""

import math

from framework.core.index_policies.rule import Arm, Rule, Step
from framework.core.numerics.random import Random


class UCBTuned(Rule, name="ucb_tuned"):
    """mean + sqrt(ln t / pulls * min(1/4, variance + sqrt(2 ln t / pulls))), for rewards in [0, 1].

    Ties break at random. Auer, Cesa-Bianchi and Fischer (2002), section 4.
    """

    rewards = "unit"

    def index(self, arm: Arm, step: Step, rng: Random) -> float:
        radius = step.root_log_t * arm.inverse_root
        return arm.mean + radius * math.sqrt(min(0.25, arm.variance + math.sqrt(2.0) * radius))
