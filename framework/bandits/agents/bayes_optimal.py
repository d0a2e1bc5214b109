"""The Bayes-optimal policy for a finite horizon and Beta priors, by dynamic programming over all histories' counts.

A state after t rounds splits t into each arm's successes and failures. With s(i) the sum of its first i + 1
counts, its rank among such states is the sum of C(s(i) + i, i + 1), over all but the last count.
"""

import math
from functools import lru_cache

import numpy as np

from framework.bandits.agents.policy import History, Policy
from framework.core.component import Positive
from framework.core.errors import ConfigError
from framework.core.jit.kernel import Kernel
from framework.core.numerics.bits import (
    assume_non_negative,
    count_bits,
    find_lowest_bit,
    select_nth_bit,
    to_scalar64,
)
from framework.core.numerics.random import Random

MAX_STATES = 10**8
MAX_ARMS = 8
_TIE_TOLERANCE = 1e-12
_MAX_HORIZON = 219
_RANK_TERMS = np.array(
    [
        [min(math.comb(total + i, i + 1), MAX_STATES) for total in range(_MAX_HORIZON)]
        for i in range(2 * MAX_ARMS)
    ],
    np.int32,
)
"""By i and s(i). The cap alters no term of a problem that passes `check`."""


class BayesOptimal(Policy, name="bayes_optimal"):
    """Exactly maximises the expected successes within the horizon, for means from Beta(prior_a, prior_b).

    For rewards of 0 or 1, without delay. It takes up to 8 arms and 10^8 states: a horizon of 219 with one
    or two arms, 62 with three, 34 with four. Ties break at random. `bayes_value` is its expected reward under that
    prior. Bellman (1956), A problem in the sequential design of experiments.
    """

    prior_a: Positive = 1.0
    prior_b: Positive = 1.0
    rewards = "binary"
    supports_delay = False

    def check_compatibility(self, arms: int, horizon: int) -> None:
        if arms > MAX_ARMS:
            raise ConfigError("", f"bayes_optimal takes up to {MAX_ARMS} arms, not {arms:,}. Try gittins.")
        max_horizon = max(t for t in range(_MAX_HORIZON + 1) if _count_states_before(t, arms) <= MAX_STATES)
        if horizon > max_horizon:
            raise ConfigError(
                "", f"with {arms} arms bayes_optimal takes a horizon of up to {max_horizon:,}. Try gittins."
            )

    def prepare(self, arms: int, horizon: int) -> np.ndarray:
        return solve_bellman((self.prior_a, self.prior_b) * arms, horizon)[0]

    def compute_exact_metrics(self, arms: int, horizon: int) -> dict[str, float]:
        return {"bayes_value": float(solve_bellman((self.prior_a, self.prior_b) * arms, horizon)[1].max())}

    def choose(self, history: History, rng: Random) -> int:
        best = to_scalar64(history.shared[_rank_state(history)])
        if best & (best - 1):
            best = select_nth_bit(best, rng.integers(count_bits(best)))
        return find_lowest_bit(best)

    def estimate_seconds(self, arms: int) -> float:
        return 4e-9 * arms


def _rank_state(history: History) -> int:
    """The last term of the rank counts the states of earlier rounds."""
    rank = prefix_sum = 0
    for arm in range(history.arms):
        rank += to_scalar64(_RANK_TERMS[2 * arm, assume_non_negative(prefix_sum + int(history.totals[arm]))])
        prefix_sum += int(history.pulls[arm])
        rank += to_scalar64(_RANK_TERMS[2 * arm + 1, assume_non_negative(prefix_sum)])
    return assume_non_negative(rank)


def _count_states_before(t: int, arms: int) -> int:
    return math.comb(t + 2 * arms - 1, 2 * arms)


@lru_cache(maxsize=1)
def solve_bellman(priors: tuple[float, ...], horizon: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a mask of the optimal arms in each state, and each first pull's value. `priors` is a, b by arm."""
    arms, part_count = len(priors) // 2, len(priors)
    rank_increments = np.array(
        [[math.comb(total + part, part) for total in range(horizon)] for part in range(part_count - 1)]
    )
    best = np.zeros(_count_states_before(horizon, arms), np.uint8)
    values, arm_values = np.zeros(math.comb(horizon + part_count - 1, part_count - 1)), np.zeros(arms)
    for t in reversed(range(horizon)):
        prefix_sums = np.array([*[0] * part_count, t])
        masks = best[_count_states_before(t, arms) : _count_states_before(t + 1, arms)]
        _back_up_round(np.array(priors, float), rank_increments, prefix_sums, values, masks, arm_values)
    return best, arm_values


@Kernel
def _back_up_round(
    priors: np.ndarray,
    rank_increments: np.ndarray,
    prefix_sums: np.ndarray,
    values: np.ndarray,
    masks: np.ndarray,
    arm_values: np.ndarray,
) -> None:
    """Replace the next round's state values by this round's, in place: no successor has a lower rank.

    `prefix_sums` is 0, then s(0), s(1), ... of the current state. A pull increments every s(i) from that of
    its own count on, and `rank_increments` holds the change of rank for each.
    """
    last = len(priors) - 1
    for rank in range(len(masks)):
        successor, best = rank, 0.0
        for arm in range(len(arm_values) - 1, -1, -1):
            success, failure = 2 * arm, 2 * arm + 1
            a = priors[success] + (prefix_sums[success + 1] - prefix_sums[success])
            b = priors[failure] + (prefix_sums[failure + 1] - prefix_sums[failure])
            successor += rank_increments[failure, prefix_sums[failure + 1]] if failure < last else 0
            failure_value = values[successor]
            successor += rank_increments[success, prefix_sums[success + 1]]
            arm_values[arm] = (a * (1.0 + values[successor]) + b * failure_value) / (a + b)
            best = max(best, arm_values[arm])
        values[rank], mask = best, 0
        for arm in range(len(arm_values)):
            mask |= int(arm_values[arm] >= best * (1.0 - _TIE_TOLERANCE)) << arm
        masks[rank], part = mask, 1
        while part < last and prefix_sums[part] == prefix_sums[part + 1]:
            prefix_sums[part] = 0
            part += 1
        prefix_sums[part] += 1
