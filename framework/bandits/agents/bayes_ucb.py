"""Bayes-UCB, and the Beta quantile that it needs."""

import math

from framework.bandits.agents.policy import History, Policy
from framework.core.numerics.bits import to_scalar64
from framework.core.numerics.random import Random


class BayesUCB(Policy, name="bayes_ucb"):
    """In round n, the arm of maximum 1 - 1/n posterior quantile, from a uniform prior. No forced pulls.

    For rewards in [0, 1]; one strictly between counts as that fraction of a success. Ties break at random.
    Kaufmann, Cappe and Garivier (2012), On Bayesian upper confidence bounds for bandit problems, with c = 0.
    """

    rewards = "unit"

    def memory_size(self, arms: int) -> int:
        """The memory holds an upper bound on each index (or 0), the round at which those expire, and the last arm.

        An index increases while its arm is not pulled. So its value at a later round is an upper bound, which
        excludes most arms without computing their quantile.
        """
        return arms + 2

    def choose(self, history: History, rng: Random) -> int:
        memory, arms, round_number = history.memory, history.arms, history.t + 1.0
        if round_number == 1.0:
            return rng.integers(arms)
        if round_number > memory[arms]:
            memory[arms] = 1.125 * round_number + 2.0
            for arm in range(arms):
                memory[arm] = 0.0
        last_arm = choice = int(memory[arms + 1])
        best, tie_count = _compute_index(history, last_arm, round_number), 1
        for arm in range(arms):
            if arm != last_arm and memory[arm] == 0.0:
                memory[arm] = _compute_index(history, arm, to_scalar64(memory[arms]))
            if arm != last_arm and memory[arm] >= best:
                index = _compute_index(history, arm, round_number)
                if index >= best:
                    tie_count = 1 if index > best else tie_count + 1
                    best, choice = index, (arm if tie_count == 1 or rng.integers(tie_count) == 0 else choice)
        memory[arms + 1] = choice
        return choice

    def update(self, history: History, arm: int, reward: float) -> None:
        history.memory[arm] = 0.0

    def estimate_seconds(self, arms: int) -> float:
        return 4e-7 + 1e-8 * arms


def _compute_index(history: History, arm: int, round_number: float) -> float:
    total = to_scalar64(history.totals[arm])
    return compute_upper_quantile(
        1.0 + total, 1.0 + (to_scalar64(history.pulls[arm]) - total), 1.0 / round_number
    )


def compute_upper_quantile(a: float, b: float, tail: float) -> float:
    """Return the value that Beta(a, b) exceeds with probability `tail`, for a, b >= 1 and tail <= 1/2.

    Halley's method on the log of the tail, which is concave in u = ln(1 - value).
    """
    if b == 1.0:
        return math.exp(math.log1p(-tail) / a)
    if a == 1.0:
        return -math.expm1(math.log(tail) / b)
    if a == b and tail == 0.5:  # exactly, so that it ties with an arm that has no reward yet
        return 0.5
    offset = math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b) - math.log(b * tail)
    u = _approximate_log_quantile(b, a, tail)
    while True:
        z = math.exp(u)
        fraction = _evaluate_continued_fraction(b, a, z)
        residual = offset + b * u + a * math.log1p(-z) + math.log(fraction)
        slope = b / ((1.0 - z) * fraction)
        curvature = (b - (a - 1.0) * z / (1.0 - z) - slope) / slope
        u = min(u - residual / slope / max(0.5, 1.0 - 0.5 * residual * curvature), 0.5 * u)
        if abs(residual) < 1e-3:
            return -math.expm1(u)


def _approximate_log_quantile(p: float, q: float, tail: float) -> float:
    """The log of a lower quantile of Beta(p, q). Abramowitz and Stegun (1964), 26.2.22 and 26.5.22."""
    root = math.sqrt(-2.0 * math.log(tail))
    normal = root - (2.30753 + 0.27061 * root) / (1.0 + root * (0.99229 + 0.04481 * root))
    skew, first, second = (normal * normal - 3.0) / 6.0, 1.0 / (2.0 * p - 1.0), 1.0 / (2.0 * q - 1.0)
    size = 2.0 / (first + second)
    w = normal * math.sqrt(size + skew) / size - (second - first) * (skew + 5.0 / 6.0 - 2.0 / (3.0 * size))
    return -math.log1p(q / p * math.exp(2.0 * w))


def _evaluate_continued_fraction(p: float, q: float, z: float) -> float:
    """The incomplete beta function over z^p (1 - z)^q / (p B(p, q)). Abramowitz and Stegun, 26.5.8."""
    previous_numerator = 1.0
    previous_denominator = 1.0
    numerator = 1.0
    denominator = 1.0 - (p + q) * z / (p + 1.0)
    m = 0.0
    while True:
        m += 1.0
        even = m * (q - m) * z / ((p + 2.0 * m - 1.0) * (p + 2.0 * m))
        odd = -(p + m) * (p + q + m) * z / ((p + 2.0 * m) * (p + 2.0 * m + 1.0))
        even_numerator = numerator + even * previous_numerator
        even_denominator = denominator + even * previous_denominator
        scale = 1.0 / (even_denominator + odd * denominator)
        value = (even_numerator + odd * numerator) * scale
        if not abs(value - numerator) > 1e-12 * abs(value) and m > 1.0:
            return value
        previous_numerator = even_numerator * scale
        previous_denominator = even_denominator * scale
        numerator = value
        denominator = 1.0
