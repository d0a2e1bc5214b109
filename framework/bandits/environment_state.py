"""The environment's state in a group of runs: true means, reward streams and running metrics."""

import math

import numpy as np

from framework.bandits.environments.bandit import Bandit
from framework.bandits.reward_kinds import get_reward_bounds
from framework.core.code_digest import is_builtin
from framework.core.component import Struct
from framework.core.errors import ComponentError
from framework.core.numerics.bits import (
    MAX_STACK_ELEMENTS,
    allocate_on_stack,
    assume_non_negative,
    find_lowest_bit,
    interleave_last_loop,
    shift_left,
    to_scalar64,
    wrapping_add,
)
from framework.core.numerics.random import Random, SingleAttemptRandom, StreamKind, derive_key, offset_key

MAX_LANES = MAX_STACK_ELEMENTS
CACHE_FLOATS = 2**16
"""The working set, in floats, above which fewer lanes are faster."""
# Offsets into `EnvironmentState.metrics`. They are constants, so that loops over the lanes vectorise.
BEST_MEAN, REGRET, REWARD, BEST_PULLS, CHECKPOINT_BEST_PULLS, MAX_GAP, PAST_MAX_GAPS = range(
    0, 7 * MAX_LANES, MAX_LANES
)


class EnvironmentState(Struct):
    """Each of the simultaneous runs occupies one lane.

    An environment whose actions are not single arms names a subclass in `Bandit.state_class`.
    """

    metrics: np.ndarray
    """By offset and lane: the current best mean; regret; reward; pulls of a best arm, now and at the last
    checkpoint; the current best mean minus the worst, and its sum over past rounds if means change."""
    instance_keys: np.ndarray
    reward_keys: np.ndarray
    means: np.ndarray
    """Shape (lanes, arms), like the next two fields."""
    pulls: np.ndarray
    cumulative_means: np.ndarray
    """In an adversarial environment, each arm's total reward so far."""
    chosen_means: np.ndarray
    draw_indices: np.ndarray
    invalid_value: np.ndarray
    """A mean or reward that violated the contract, for the error message."""
    rng: Random
    single_attempt_rng: SingleAttemptRandom
    is_batched: bool
    """False compiles the loop for a single lane."""
    is_checked: bool
    """Whether the environment is a user's, whose means and rewards are validated against `rewards`."""
    is_binary: bool
    min_reward: float
    max_reward: float

    @staticmethod
    def allocate(env: Bandit, lane_count: int, is_batched: bool = False) -> EnvironmentState:
        """Create an instance of `env.state_class`, by default this class."""
        cls: type[EnvironmentState] = env.state_class or EnvironmentState
        shape, (min_reward, max_reward) = (lane_count, env.arm_count), get_reward_bounds(env.rewards)
        return cls(
            metrics=np.zeros(PAST_MAX_GAPS + MAX_LANES),
            instance_keys=np.zeros(lane_count, np.int64),
            reward_keys=np.zeros(lane_count, np.int64),
            means=np.zeros(shape),
            pulls=np.zeros(shape, np.int64),
            cumulative_means=np.zeros(shape),
            chosen_means=np.zeros(lane_count),
            draw_indices=np.zeros(lane_count, np.int64),
            invalid_value=np.zeros(1),
            rng=Random.from_key(0),
            single_attempt_rng=SingleAttemptRandom(np.zeros(2, np.int64)),
            is_batched=is_batched,
            is_checked=not is_builtin(type(env)),
            is_binary=env.rewards == "binary",
            min_reward=min_reward,
            max_reward=max_reward,
            **cls.allocate_extra_fields(env),
        )

    @staticmethod
    def allocate_extra_fields(env: Bandit) -> dict[str, object]:
        """Return the fields that a subclass adds."""
        return {}

    def collect_worst_regrets(self, recorded: np.ndarray, means: np.ndarray, horizon: int) -> np.ndarray:
        """Return a block's worst-case regrets, given those `recorded` and each run's `means`. It is not compiled."""
        return recorded

    def start(self, env: Bandit, lane: int, run_key: int) -> None:
        rng = allocate_on_stack(self.rng)
        self.instance_keys[lane] = derive_key(run_key, StreamKind.INSTANCE.value)
        self.reward_keys[lane] = derive_key(run_key, StreamKind.ENVIRONMENT.value)
        for index in range(lane, len(self.metrics), MAX_LANES):
            self.metrics[index] = 0.0
        for arm in range(self.means.shape[1]):
            self.means[lane, arm], self.pulls[lane, arm], self.cumulative_means[lane, arm] = math.nan, 0, 0.0
        rng.restart(to_scalar64(self.instance_keys[lane]))
        env.start(self.means[lane], rng)
        self.update_best_mean(lane)

    def update_best_mean(self, lane: int) -> None:
        """Store the best mean and the maximum gap, after the environment has written the means."""
        best, worst = -math.inf, math.inf
        for arm in range(self.means.shape[1]):
            mean = to_scalar64(self.means[lane, arm])
            if self.is_checked and not self.min_reward <= mean <= self.max_reward:
                self.invalid_value[0] = mean
                raise ComponentError(
                    "a mean is {}: each must be set, finite and within what `rewards` declares"
                )
            best, worst = max(best, mean), min(worst, mean)
        self.metrics[BEST_MEAN + lane], self.metrics[MAX_GAP + lane] = best, best - worst

    def pull_arms(self, env: Bandit, t: int, lane_count: int, arms: np.ndarray, rewards: np.ndarray) -> None:
        """Write each lane's reward into `rewards`, and update the metrics.

        With fixed means, the n-th pull of an arm has the same reward for every agent (common random numbers).
        """
        means, draw_indices = allocate_on_stack(self.chosen_means), allocate_on_stack(self.draw_indices)
        if env.is_nonstationary:
            self.move_means(env, t, lane_count)
        for lane in range(lane_count):
            arm = assume_non_negative(arms[lane])
            draw_index, means[lane] = self.count_pull(lane, arm, t), self.get_mean(lane, arm)
            draw_indices[lane] = t * self.means.shape[1] + arm if env.is_nonstationary else draw_index
        self.draw_rewards(env, lane_count, arms, means, draw_indices, rewards)
        metrics, are_valid = self.metrics, True
        for lane in range(lane_count):
            mean, best = to_scalar64(means[lane]), to_scalar64(metrics[BEST_MEAN + lane])
            metrics[REWARD + lane] += rewards[lane]
            if self.is_checked:
                are_valid &= self.is_valid_reward(to_scalar64(rewards[lane]))
            if env.adversarial:
                metrics[REGRET + lane] -= mean
            else:
                metrics[REGRET + lane] += best - mean
                metrics[BEST_PULLS + lane] += mean == best
        if not are_valid:
            self.invalid_value[0] = rewards[0]  # a failing run is replayed in lane 0
            raise ComponentError("a reward is {}: each must be finite and within what `rewards` declares")
        if env.adversarial:
            for lane in range(lane_count):
                for arm in range(self.means.shape[1]):
                    self.cumulative_means[lane, arm] += self.means[lane, arm]

    def draw_rewards(
        self,
        env: Bandit,
        lane_count: int,
        arms: np.ndarray,
        means: np.ndarray,
        draw_indices: np.ndarray,
        rewards: np.ndarray,
    ) -> None:
        """Draw in all lanes with SIMD, then redo the lanes whose first attempt was rejected."""
        single_attempt_rng, rng = allocate_on_stack(self.single_attempt_rng), allocate_on_stack(self.rng)
        rejected_lanes = 1  # without batching, lane 0 draws from `rng` directly
        if self.is_batched:
            rejected_lanes = 0
            for lane in range(lane_count):
                key = offset_key(to_scalar64(self.reward_keys[lane]), to_scalar64(draw_indices[lane]))
                single_attempt_rng.restart(key)
                arm, mean = to_scalar64(arms[lane]), to_scalar64(means[lane])
                rewards[lane] = float(env.reward(arm, mean, single_attempt_rng))
                rejected_lanes |= shift_left(int(single_attempt_rng.is_rejected()), lane)
            interleave_last_loop()
        while rejected_lanes:
            lane = assume_non_negative(find_lowest_bit(rejected_lanes))
            rejected_lanes &= wrapping_add(rejected_lanes, -1)
            rng.restart(offset_key(to_scalar64(self.reward_keys[lane]), to_scalar64(draw_indices[lane])))
            rewards[lane] = float(env.reward(to_scalar64(arms[lane]), to_scalar64(means[lane]), rng))

    def move_means(self, env: Bandit, t: int, lane_count: int) -> None:
        rng = allocate_on_stack(self.rng)
        for lane in range(lane_count if t > 0 else 0):
            self.metrics[PAST_MAX_GAPS + lane] += self.metrics[MAX_GAP + lane]
            rng.restart(offset_key(to_scalar64(self.instance_keys[lane]), t))
            if _is_change_possible(env.move(self.means[lane], t, rng)):
                self.update_best_mean(lane)

    def count_pull(self, lane: int, arm: int, t: int) -> int:
        """Count a pull, and return the index of the random substream of its reward."""
        pull_count = to_scalar64(self.pulls[lane, arm])
        self.pulls[lane, arm] = pull_count + 1
        return pull_count * self.pulls.shape[1] + arm

    def get_mean(self, lane: int, arm: int) -> float:
        return to_scalar64(self.means[lane, assume_non_negative(arm)])

    def is_valid_reward(self, reward: float) -> bool:
        if self.is_binary:
            return (reward == 0.0) | (reward == 1.0)
        return (self.min_reward <= reward) & (reward <= self.max_reward)

    def compute_regret(self, env: Bandit, lane: int) -> float:
        regret = to_scalar64(self.metrics[REGRET + lane])
        if env.adversarial:
            return regret + self.compute_best_total(lane)
        return regret

    def compute_worst_regret(self, env: Bandit, lane: int, horizon: int) -> float:
        """Return the regret, to each round's best arm, of pulling the worst arm throughout a finished run."""
        gap = to_scalar64(self.metrics[MAX_GAP + lane])
        if env.is_nonstationary:
            return to_scalar64(self.metrics[PAST_MAX_GAPS + lane]) + gap
        return gap * horizon

    def count_best_pulls(self, env: Bandit, lane: int) -> float:
        if env.adversarial:
            best_total, best_pulls = self.compute_best_total(lane), 0.0
            for arm in range(self.pulls.shape[1]):
                is_best = self.cumulative_means[lane, arm] == best_total
                best_pulls += to_scalar64(self.pulls[lane, arm]) if is_best else 0
            return best_pulls
        return to_scalar64(self.metrics[BEST_PULLS + lane])

    def compute_best_total(self, lane: int) -> float:
        best_total = -math.inf
        for arm in range(self.cumulative_means.shape[1]):
            best_total = max(best_total, to_scalar64(self.cumulative_means[lane, arm]))
        return best_total


def _is_change_possible(move_result: bool | None) -> bool:
    if move_result is None:
        return True
    return bool(move_result)
