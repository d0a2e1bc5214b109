"""Thompson sampling for log-normal rewards."""

import numpy as np

from framework.bandits.agents.thompson_normal import ThompsonNormal
from framework.bandits.index_policy_state import IndexPolicyState
from framework.core.index_policies.rule import Rule
from framework.core.numerics.bits import to_scalar64
from framework.core.numerics.vector_math import log


class LogRewardState(IndexPolicyState):
    """Statistics of the logarithms of the rewards."""

    def learn(self, rule: Rule, lane_count: int, arms: np.ndarray, rewards: np.ndarray) -> None:
        for lane in range(lane_count):
            rewards[lane] = log(max(to_scalar64(rewards[lane]), 1e-307))
        self.add_rewards(rule, lane_count, arms, rewards, 1.0)


class ThompsonLogNormal(ThompsonNormal, name="thompson_lognormal"):
    """`thompson_normal` on the logarithms of the rewards, which must be above 0.

    All arms share `sd`, so the arm of maximum mean logarithm also has the maximum mean. Russo et al. (2018).
    """

    rewards = "positive"
    needs_horizon = True
    state_class = LogRewardState
