"""MOSS, the minimax optimal index policy for a known horizon."""

import math

from framework.core.component import NonNegative
from framework.core.index_policies.rule import Arm, Rule, Step
from framework.core.numerics.random import Random
from framework.core.numerics.vector_math import log


class MOSS(Rule, name="moss"):
    """mean + c sqrt(max(0, ln(horizon / (arms pulls))) / pulls), with c = 1 for rewards in [0, 1].

    For other rewards scale c with their range. Ties break at random.
    Audibert and Bubeck (2009), Minimax policies for adversarial and stochastic bandits.
    """

    c: NonNegative = 1.0
    needs_horizon = True

    def index(self, arm: Arm, step: Step, rng: Random) -> float:
        ratio = max(1.0, step.horizon / (step.arms * arm.pulls))
        return arm.mean + self.c * math.sqrt(log(ratio)) * arm.inverse_root
