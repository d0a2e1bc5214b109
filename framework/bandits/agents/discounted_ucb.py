"""Discounted UCB, for nonstationary bandits."""

import math
from typing import Annotated

import numpy as np
from annotated_types import Interval

from framework.bandits.index_policy_state import (
    INVERSE_ROOT,
    MIN_PULLS,
    PULLS,
    SQUARES,
    TOTAL,
    IndexPolicyState,
)
from framework.core.index_policies.rule import Rule
from framework.core.index_policies.ucb1 import UCB
from framework.core.numerics.bits import select_branchless, to_scalar64

_MAX_WEIGHT = 1e50


class DiscountedState(IndexPolicyState):
    """Discounted statistics. The n-th reward gets the weight discount^-n, so an update touches only one arm."""

    weight: np.ndarray
    """The weight of the latest reward, and its square root."""
    decays_rewards = True

    @staticmethod
    def allocate_extra_fields(rule: Rule, horizon: int, lane_count: int) -> dict[str, np.ndarray]:
        return {"weight": np.ones(2)}

    def start(self, rule: Rule, lane: int, run_key: int) -> None:
        self.weight[0] = self.weight[1] = 1.0
        self.reset_lane(rule, lane, run_key)

    def count_rounds(self, rule: DiscountedUCB, t: int) -> float:
        return (1.0 - rule.discount ** float(t)) / (1.0 - rule.discount)

    def get_reward_weight(self) -> tuple[float, float]:
        return to_scalar64(self.weight[0]), to_scalar64(self.weight[1])

    def learn(self, rule: DiscountedUCB, lane_count: int, arms: np.ndarray, rewards: np.ndarray) -> None:
        self.apply_discount(rule, lane_count)
        self.add_rewards(rule, lane_count, arms, rewards, to_scalar64(self.weight[0]))

    def apply_discount(self, rule: DiscountedUCB, lane_count: int) -> None:
        """Divide the weight by the discount. Above `_MAX_WEIGHT`, rescale it and all sums to a weight of 1."""
        statistics, weight = self.statistics, min(to_scalar64(self.weight[0]) / rule.discount, 1e300)
        root_weight, needs_rescaling = math.sqrt(weight), weight > _MAX_WEIGHT
        self.weight[0], self.weight[1] = (1.0, 1.0) if needs_rescaling else (weight, root_weight)
        for arm in range(statistics.shape[1] if needs_rescaling else 0):
            for lane in range(lane_count):
                has_pulls = statistics[PULLS, arm, lane] >= MIN_PULLS * weight
                factor = select_branchless(has_pulls, 1.0 / weight, 0.0)
                statistics[PULLS, arm, lane] *= factor
                statistics[TOTAL, arm, lane] *= factor
                statistics[INVERSE_ROOT, arm, lane] *= select_branchless(has_pulls, root_weight, math.inf)
                if rule.reads_variance:
                    statistics[SQUARES, arm, lane] *= factor


class DiscountedUCB(UCB, name="discounted_ucb"):
    """mean + c sqrt(ln n / pulls), where a reward's weight is multiplied by `discount` with each newer one.

    n is the sum of all weights. Ties break at random. Garivier and Moulines (2011), with c = 2 B sqrt(xi);
    their proof needs c above sqrt(2), and the default is the smaller constant of `ucb`.
    """

    discount: Annotated[float, Interval(gt=0, lt=1)] = 0.998
    needs_horizon = True
    state_class = DiscountedState

    def estimate_seconds(self, arms: int) -> float:
        return 1e-8 + 2e-9 * arms
