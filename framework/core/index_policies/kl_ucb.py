"""KL-UCB for rewards in [0, 1]."""

import math

from framework.core.component import NonNegative
from framework.core.index_policies.rule import Arm, Rule, Step
from framework.core.numerics.bits import select_branchless
from framework.core.numerics.random import Random
from framework.core.numerics.vector_math import exp, log


class KLUCB(Rule, name="kl_ucb"):
    """The largest q with pulls * kl(mean, q) <= ln t + c ln ln t, for rewards in [0, 1].

    kl is the Bernoulli KL divergence, and a negative ln ln t is clipped to 0. Ties break at random.
    Garivier and Cappe (2011), The KL-UCB algorithm for bounded stochastic bandits and beyond: they prove
    their bound for c = 3 and recommend c = 0.
    """

    c: NonNegative = 0.0
    rewards = "unit"

    def index(self, arm: Arm, step: Step, rng: Random) -> float:
        threshold = step.log_t + self.c * log(max(1.0, step.log_t))
        return compute_kl_upper_bound(arm.mean, threshold / arm.pulls)

    def estimate_seconds(self, arms: int) -> float:
        return 1e-8 + 1e-8 * arms


def compute_kl_upper_bound(mean: float, divergence: float) -> float:
    """Return the q above `mean` with kl(mean, q) = `divergence`, to within 1e-9 and without branching.

    In y = -ln(1 - q) the divergence is convex and asymptotically linear. Two steps of Halley's method start from
    its series expansion.
    """
    m, radius = min(max(mean, 1e-300), 1.0 - 1e-15), max(divergence, 1e-14)
    y_at_mean = -log(1.0 - m)
    target = radius + (1.0 - m) * y_at_mean - m * log(m)
    scaled = radius / (1.0 - m)
    y = y_at_mean + math.sqrt(2.0 * m * scaled) + scaled * (2.0 - m) * (1 / 3)
    y = _apply_halley_step(_apply_halley_step(y, m, target), m, target)
    return select_branchless(divergence > 0.0, 1.0 - exp(-y), mean)


def _apply_halley_step(y: float, m: float, target: float) -> float:
    q = 1.0 - exp(-y)
    residual, slope = (1.0 - m) * y - m * log(q) - target, q - m
    return y - residual * q * slope / (slope * slope - 0.5 * residual * m * (1.0 - q))
