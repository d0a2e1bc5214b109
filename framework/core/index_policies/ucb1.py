"""UCB1, with the constant of Auer et al. or that of Hoeffding's inequality."""

import math

from framework.core.component import NonNegative
from framework.core.index_policies.rule import Arm, Rule, Step
from framework.core.numerics.random import Random


class UCB1(Rule, name="ucb1"):
    """mean + c sqrt(ln t / pulls), with c = sqrt(2) for rewards in [0, 1].

    For other rewards scale c with their range, or use sqrt(2) sd for Gaussian ones. Ties break at random.
    Auer, Cesa-Bianchi and Fischer (2002), Finite-time analysis of the multiarmed bandit problem.
    """

    c: NonNegative = math.sqrt(2)

    def index(self, arm: Arm, step: Step, rng: Random) -> float:
        return arm.mean + self.c * step.root_log_t * arm.inverse_root

    def estimate_seconds(self, arms: int) -> float:
        return 8e-9 + 3e-10 * arms


class UCB(UCB1, name="ucb"):
    """mean + sqrt(ln t / (2 pulls)): UCB1 with Hoeffding's constant, for rewards in [0, 1].

    Ties break at random.
    """

    c: NonNegative = math.sqrt(0.5)
