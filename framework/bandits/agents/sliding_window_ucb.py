"""Sliding-window UCB, for nonstationary bandits."""

from typing import Annotated

import numpy as np
from annotated_types import Interval

from framework.bandits.index_policy_state import IndexPolicyState
from framework.core.index_policies.rule import Rule
from framework.core.index_policies.ucb1 import UCB
from framework.core.numerics.bits import to_scalar64

_OBSERVATION = np.dtype([("arm", "i8"), ("reward", "f8")])


class SlidingWindowState(IndexPolicyState):
    """Statistics of the last `rule.window` rewards."""

    observations: np.ndarray
    """A ring buffer of shape (window, lanes)."""
    reward_count: np.ndarray
    removes_rewards = True

    @staticmethod
    def allocate_extra_fields(rule: SlidingWindowUCB, horizon: int, lane_count: int) -> dict[str, np.ndarray]:
        observations = np.zeros((min(rule.window, horizon), lane_count), _OBSERVATION)
        return {"observations": observations, "reward_count": np.zeros(1, np.int64)}

    @staticmethod
    def count_extra_floats(rule: SlidingWindowUCB, horizon: int) -> int:
        return 2 * min(rule.window, horizon)

    def start(self, rule: Rule, lane: int, run_key: int) -> None:
        self.reward_count[0] = 0
        self.reset_lane(rule, lane, run_key)

    def count_rounds(self, rule: SlidingWindowUCB, t: int) -> float:
        return min(float(t), float(rule.window))

    def learn(self, rule: Rule, lane_count: int, arms: np.ndarray, rewards: np.ndarray) -> None:
        """Add the new reward, swap it with the oldest one, and subtract that if the window is full."""
        self.add_rewards(rule, lane_count, arms, rewards, 1.0)
        slots = self.observations[self.reward_count[0] % len(self.observations)]
        for lane in range(lane_count):
            oldest, arm, reward = slots[lane], to_scalar64(arms[lane]), to_scalar64(rewards[lane])
            arms[lane], rewards[lane] = oldest["arm"], oldest["reward"]
            oldest["arm"], oldest["reward"] = arm, reward
        self.reward_count[0] += 1
        is_full = self.reward_count[0] > len(self.observations)
        self.add_rewards(rule, lane_count if is_full else 0, arms, rewards, -1.0)


class SlidingWindowUCB(UCB, name="sliding_window_ucb"):
    """mean + c sqrt(ln min(t, window) / pulls), over the last `window` rewards only.

    c = sqrt(1/2) suits rewards in [0, 1]. An arm that has left the window is pulled again; ties break at
    random. Garivier and Moulines (2011), On upper-confidence bound policies for switching bandit problems,
    with c = B sqrt(xi).
    """

    window: Annotated[int, Interval(ge=1, le=10**7)] = 500
    needs_horizon = True
    state_class = SlidingWindowState
