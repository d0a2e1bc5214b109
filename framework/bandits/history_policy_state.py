"""Runs a `Policy`. Compiled runs are interleaved round by round, for instruction-level parallelism."""

import numpy as np

from framework.bandits.agent_state import AgentState
from framework.bandits.agents.policy import History, Policy
from framework.bandits.environment_state import CACHE_FLOATS, MAX_LANES
from framework.core.code_digest import is_builtin
from framework.core.errors import ComponentError
from framework.core.numerics.bits import assume_non_negative, replace_fields, to_scalar64
from framework.core.numerics.random import Random, StreamKind, derive_key


class HistoryPolicyState(AgentState):
    """The arrays behind each lane's `History`, with one row per lane."""

    pulls: np.ndarray
    totals: np.ndarray
    means: np.ndarray
    memory: np.ndarray
    clock: np.ndarray
    """`History.t` and `History.observed`, which are the same in all lanes."""
    rng_states: np.ndarray
    first: History
    """The history of lane 0."""
    rng: Random
    """The random stream of lane 0."""
    invalid_value: np.ndarray
    """An invalid arm that the policy returned, for the error message."""
    is_checked: bool
    """Whether the policy is a user's, whose choices and memory are validated."""

    @staticmethod
    def allocate(
        policy: Policy, arm_count: int, horizon: int, lane_count: int, is_batched: bool
    ) -> HistoryPolicyState:
        pulls, totals, means = np.zeros((3, lane_count, arm_count))
        memory, notes = np.zeros((lane_count, policy.memory_size(arm_count))), np.zeros((lane_count, 1))
        clock, rng_states = np.zeros(2, np.int64), np.zeros((lane_count, 1), np.int64)
        shared = np.asarray(policy.prepare(arm_count, horizon)).view()
        if not is_builtin(type(policy).prepare):
            shared.flags.writeable = False
        return HistoryPolicyState(
            notes=notes,
            is_batched=is_batched,
            pulls=pulls,
            totals=totals,
            means=means,
            memory=memory,
            clock=clock,
            rng_states=rng_states,
            first=History(
                int(arm_count), horizon, pulls[0], totals[0], means[0], memory[0], notes[0], shared, clock
            ),
            rng=Random(rng_states[0]),
            invalid_value=np.zeros(1),
            is_checked=not is_builtin(type(policy)),
        )

    @classmethod
    def plan_lanes(cls, policy: Policy, arm_count: int, horizon: int) -> tuple[int, int]:
        float_count = 3 * arm_count + policy.memory_size(arm_count)
        return MAX_LANES if MAX_LANES * float_count <= CACHE_FLOATS else MAX_LANES // 8, float_count

    def get_counts(self) -> np.ndarray:
        return np.array([self.pulls[0], self.totals[0]])

    def get_history(self, lane: int) -> History:
        first = self.first
        if self.is_batched:
            rows = self.pulls[lane], self.totals[lane], self.means[lane], self.memory[lane], self.notes[lane]
            return replace_fields(first, (first.arms, first.horizon) + rows + (first.shared, first.clock))  # noqa: RUF005
        return first

    def get_rng(self, lane: int) -> Random:
        if self.is_batched:
            return replace_fields(self.rng, (self.rng_states[lane],))
        return self.rng

    def start(self, policy: Policy, lane: int, run_key: int) -> None:
        history, rng = self.get_history(lane), self.get_rng(lane)
        for arm in range(history.arms):
            history.pulls[arm] = history.totals[arm] = history.means[arm] = 0.0
        for index in range(len(history.memory)):
            history.memory[index] = 0.0
        history.clock[0], history.clock[1], history.note[0] = 0, 0, 0.0
        rng.restart(derive_key(run_key, StreamKind.AGENT.value))
        policy.start(history, rng)

    def choose(self, policy: Policy, t: int, lane_count: int, arms: np.ndarray) -> None:
        for lane in range(lane_count):
            arms[lane] = self.validate_arm(policy.choose(self.get_history(lane), self.get_rng(lane)))
        self.clock[0] = t + 1

    def learn(self, policy: Policy, lane_count: int, arms: np.ndarray, rewards: np.ndarray) -> None:
        self.clock[1] += 1
        for lane in range(lane_count):
            history = self.get_history(lane)
            arm, reward = assume_non_negative(arms[lane]), to_scalar64(rewards[lane])
            pulls, total = history.pulls[arm] + 1.0, history.totals[arm] + reward
            history.pulls[arm], history.totals[arm], history.means[arm] = pulls, total, total / pulls
            policy.update(history, arm, reward)

    def inspect(self, lane: int) -> None:
        if self.is_checked:
            for value in self.memory[lane]:
                if value != value:
                    raise ComponentError("its memory holds a NaN, written at or before this step")
            for arm in range(self.first.arms):
                pulls = self.pulls[lane, arm]
                if pulls > 0.0 and self.means[lane, arm] != self.totals[lane, arm] / pulls:
                    raise ComponentError(
                        "it wrote to history.means, totals or pulls, at or before this step. "
                        "Modify a copy, or use history.memory"
                    )

    def recommend(self, policy: Policy, lane: int) -> int:
        return self.validate_arm(policy.recommend(self.get_history(lane), self.get_rng(lane)))

    def validate_arm(self, arm: int) -> int:
        if self.is_checked:
            if arm is None:
                raise ComponentError("it returned None instead of an arm")
            if not (0 <= arm < self.first.arms and arm == int(arm)):
                self.invalid_value[0] = arm
                raise ComponentError("it chose arm {}, and the arms are 0 to {last}")
        return int(arm)
