"""Runs an index policy (a `Rule`) in up to 64 runs at once, so that the argmax is vectorised over runs.

Every random draw is keyed by run, round and arm, so a run's result does not depend on the other lanes.
"""

import math
from typing import Any, ClassVar

import numpy as np

from framework.bandits.agent_state import AgentState
from framework.bandits.agents.policy import select_best_observed_arm
from framework.bandits.environment_state import CACHE_FLOATS, MAX_LANES
from framework.core.errors import ComponentError
from framework.core.index_policies.rule import Arm, Rule, Step
from framework.core.numerics.bits import (
    allocate_on_stack,
    assume_non_negative,
    count_bits,
    find_lowest_bit,
    interleave_last_loop,
    select_branchless,
    select_nth_bit,
    shift_left,
    to_scalar64,
    wrapping_add,
)
from framework.core.numerics.random import Random, SingleAttemptRandom, StreamKind, derive_key, offset_key
from framework.core.numerics.simd import allocate_aligned
from framework.core.numerics.vector_math import log

_MASK_BITS = 64
_STATISTIC_COUNT = 7
PULLS, TOTAL, MEAN, INVERSE_ROOT, SQUARES, VARIANCE, INDEX = range(_STATISTIC_COUNT)
MIN_PULLS = 1e-200
"""A smaller weighted number of pulls counts as zero."""


class IndexPolicyState(AgentState):
    """Sample statistics of each arm, and the argmax of the rule's index over them.

    A variant overrides `start`, `choose`, `learn`, `count_rounds` or `get_reward_weight`. Compiled code has no
    `super()`, so an override calls `reset_lane`, `select_best_arms` or `add_rewards` instead.
    """

    statistics: np.ndarray
    """Shape (statistic, arm, lane). If indices are recomputed in every round, INDEX holds four arms at a time."""
    keys: np.ndarray
    tie_keys: np.ndarray
    float_buffers: np.ndarray
    integer_buffers: np.ndarray
    rng: Random
    single_attempt_rng: SingleAttemptRandom
    horizon: int

    removes_rewards: ClassVar[bool] = False
    """Whether `add_rewards` gets negative weights, so that an arm's pulls can return to zero."""
    decays_rewards: ClassVar[bool] = False
    """Whether `get_reward_weight` varies, so that the indices of all arms change in every round."""

    @staticmethod
    def allocate(
        rule: Rule, arm_count: int, horizon: int, lane_count: int, is_batched: bool
    ) -> IndexPolicyState:
        """Create an instance of the rule's `state_class`, by default this class."""
        cls: type[IndexPolicyState] = getattr(rule, "state_class", IndexPolicyState)
        shape = _STATISTIC_COUNT, arm_count, lane_count
        return cls(
            notes=np.zeros((lane_count, 1)),
            is_batched=is_batched,
            statistics=allocate_aligned(math.prod(shape)).reshape(shape),
            keys=np.zeros(lane_count, np.int64),
            tie_keys=np.zeros(lane_count, np.int64),
            float_buffers=np.zeros((8, lane_count)),
            integer_buffers=np.zeros((2, lane_count), np.int64),
            rng=Random.from_key(0),
            single_attempt_rng=SingleAttemptRandom(np.zeros(2, np.int64)),
            horizon=horizon,
            **cls.allocate_extra_fields(rule, horizon, lane_count),
        )

    @staticmethod
    def allocate_extra_fields(rule: Any, horizon: int, lane_count: int) -> dict[str, np.ndarray]:
        """Return the fields that a subclass adds."""
        return {}

    @staticmethod
    def count_extra_floats(rule: Any, horizon: int) -> int:
        """Return the size per lane of the fields that a subclass adds."""
        return 0

    @classmethod
    def plan_lanes(cls, rule: Rule, arm_count: int, horizon: int) -> tuple[int, int]:
        lane_count = MAX_LANES if MAX_LANES * arm_count <= CACHE_FLOATS else MAX_LANES // 2
        return lane_count, _STATISTIC_COUNT * arm_count + cls.count_extra_floats(rule, horizon)

    def get_counts(self) -> np.ndarray:
        return self.statistics[[PULLS, TOTAL], :, 0]

    def count_rounds(self, rule: Any, t: int) -> float:
        """Return the value of `Step.t` after `t` rounds."""
        return float(t)

    def get_reward_weight(self) -> tuple[float, float]:
        """Return the weight that counts as one pull in `statistics`, and its square root."""
        return 1.0, 1.0

    def reset_lane(self, rule: Any, lane: int, run_key: int) -> None:
        self.keys[lane] = derive_key(run_key, StreamKind.AGENT.value)
        self.tie_keys[lane] = derive_key(run_key, StreamKind.TIES.value)
        statistics, index = self.statistics, math.inf
        if not rule.reads_time:
            index = _evaluate_rule(
                rule, Arm(0.0, 0.0, 0.0, 0.0, math.inf), self.create_step(rule, 0), self.rng
            )
        for arm in range(statistics.shape[1]):
            statistics[PULLS, arm, lane] = statistics[TOTAL, arm, lane] = statistics[MEAN, arm, lane] = 0.0
            statistics[INVERSE_ROOT, arm, lane], statistics[INDEX, arm, lane] = math.inf, index
            statistics[SQUARES, arm, lane] = statistics[VARIANCE, arm, lane] = 0.0

    def select_best_arms(self, rule: Any, t: int, lane_count: int, arms: np.ndarray) -> None:
        """Write each lane's arm of maximum index into `arms`. Ties are broken uniformly at random."""
        arm_count = self.statistics.shape[1]
        step = self.create_step(rule, t)
        rng = allocate_on_stack(self.rng)
        maxima = allocate_on_stack(self.float_buffers[0])
        previous_maxima = allocate_on_stack(self.float_buffers[1])
        tie_masks = allocate_on_stack(self.integer_buffers[0])
        tie_counts = allocate_on_stack(self.integer_buffers[1])
        for lane in range(lane_count):
            maxima[lane], tie_counts[lane], arms[lane] = -math.inf, 0, 0
        for first_arm in range(0, arm_count, _MASK_BITS):
            for lane in range(lane_count):
                previous_maxima[lane], tie_masks[lane] = maxima[lane], 0
            for arm in range(first_arm, min(first_arm + _MASK_BITS, arm_count), 4):
                if self.update_maxima(rule, assume_non_negative(arm), t, step, lane_count, maxima, tie_masks):
                    raise ComponentError("it gave an index of NaN")
            tied_lanes = 0
            for lane in range(lane_count):
                mask = to_scalar64(tie_masks[lane])
                tie_counts[lane] = count_bits(mask) + select_branchless(
                    maxima[lane] == previous_maxima[lane], to_scalar64(tie_counts[lane]), 0
                )
                is_unique = tie_counts[lane] == 1
                arms[lane] = select_branchless(
                    (mask != 0) & is_unique, first_arm + find_lowest_bit(mask), to_scalar64(arms[lane])
                )
                tied_lanes |= shift_left(int((mask != 0) & (not is_unique)), lane)
            while tied_lanes:
                lane = assume_non_negative(find_lowest_bit(tied_lanes))
                tied_lanes &= wrapping_add(tied_lanes, -1)
                rng.restart(offset_key(to_scalar64(self.tie_keys[lane]), t * arm_count + first_arm))
                rank, mask = rng.integers(to_scalar64(tie_counts[lane])), to_scalar64(tie_masks[lane])
                if rank < count_bits(mask):
                    arms[lane] = first_arm + find_lowest_bit(select_nth_bit(mask, rank))

    # Aliases, because each wrapper would make the compiler optimise the inlined body once more.
    start = reset_lane
    choose = select_best_arms

    def learn(self, rule: Any, lane_count: int, arms: np.ndarray, rewards: np.ndarray) -> None:
        self.add_rewards(rule, lane_count, arms, rewards, 1.0)

    def recommend(self, rule: Rule, lane: int) -> int:
        rng = allocate_on_stack(self.rng)
        rng.restart(offset_key(to_scalar64(self.tie_keys[lane]), -1))
        return select_best_observed_arm(self.statistics[PULLS, :, lane], self.statistics[MEAN, :, lane], rng)

    def create_step(self, rule: Rule, t: int) -> Step:
        rounds = self.count_rounds(rule, t)
        log_t = log(max(rounds, 1.0))
        return Step(rounds, log_t, math.sqrt(log_t), self.statistics.shape[1], float(self.horizon))

    def update_maxima(
        self,
        rule: Rule,
        first_arm: int,
        t: int,
        step: Step,
        lane_count: int,
        maxima: np.ndarray,
        tie_masks: np.ndarray,
    ) -> bool:
        """Compare the indices of four arms with each lane's running maximum. Return whether any is NaN."""
        indices, last_arm, has_nan = self.statistics[INDEX], min(first_arm + 3, step.arms - 1), False
        rows = (
            first_arm,
            assume_non_negative(min(first_arm + 1, last_arm)),
            assume_non_negative(min(first_arm + 2, last_arm)),
            assume_non_negative(last_arm),
        )
        bits = _get_bit(rows[0]), _get_bit(rows[1]), _get_bit(rows[2]), _get_bit(rows[3])
        if rule.reads_time or self.decays_rewards:
            rows = 0, rows[1] & 3, rows[2] & 3, rows[3] & 3
            for arm in range(first_arm, last_arm + 1):
                self.compute_indices(rule, assume_non_negative(arm), t, step, lane_count, indices[arm & 3])
        for lane in range(lane_count):
            previous, mask = to_scalar64(maxima[lane]), to_scalar64(tie_masks[lane])
            a, b = to_scalar64(indices[rows[0], lane]), to_scalar64(indices[rows[1], lane])
            c, d = to_scalar64(indices[rows[2], lane]), to_scalar64(indices[rows[3], lane])
            maxima[lane] = maximum = _fast_max(previous, _fast_max(_fast_max(a, b), _fast_max(c, d)))
            tie_masks[lane] = (
                select_branchless(previous == maximum, mask, 0)
                | select_branchless(a == maximum, bits[0], 0)
                | select_branchless(b == maximum, bits[1], 0)
                | select_branchless(c == maximum, bits[2], 0)
                | select_branchless(d == maximum, bits[3], 0)
            )
            has_nan |= (a != a) | (b != b) | (c != c) | (d != d)
        return has_nan

    def compute_indices(
        self, rule: Rule, arm: int, t: int, step: Step, lane_count: int, out: np.ndarray
    ) -> None:
        """Compute one arm's index in all lanes with SIMD, then redo the lanes whose draw was rejected."""
        single_attempt_rng, rng = allocate_on_stack(self.single_attempt_rng), allocate_on_stack(self.rng)
        rejected_lanes = 0
        for lane in range(lane_count):
            out[lane] = self.compute_index(rule, arm, lane, t, step, single_attempt_rng)
            if rule.uses_rng:
                rejected_lanes |= shift_left(int(single_attempt_rng.is_rejected()), lane)
        interleave_last_loop()
        if rule.uses_rng:
            while rejected_lanes:
                lane = assume_non_negative(find_lowest_bit(rejected_lanes))
                rejected_lanes &= wrapping_add(rejected_lanes, -1)
                out[lane] = self.compute_index(rule, arm, lane, t, step, rng)

    def compute_index(self, rule: Rule, arm: int, lane: int, t: int, step: Step, rng: Random) -> float:
        statistics = self.statistics
        if rule.uses_rng:
            rng.restart(offset_key(to_scalar64(self.keys[lane]), t * step.arms + arm))
        weight, root_weight = self.get_reward_weight()
        arm_statistics = Arm(
            to_scalar64(statistics[PULLS, arm, lane]) / weight,
            to_scalar64(statistics[TOTAL, arm, lane]) / weight,
            to_scalar64(statistics[MEAN, arm, lane]),
            to_scalar64(statistics[VARIANCE, arm, lane]),
            to_scalar64(statistics[INVERSE_ROOT, arm, lane]) * root_weight,
        )
        return _evaluate_rule(rule, arm_statistics, step, rng)

    def add_rewards(
        self, rule: Rule, lane_count: int, arms: np.ndarray, rewards: np.ndarray, weight: float
    ) -> None:
        """Add a weighted reward to one arm of each lane, in three passes: gather, compute with SIMD, scatter."""
        statistics, buffers, step = self.statistics, self.float_buffers, self.create_step(rule, 0)
        pulls, totals = allocate_on_stack(buffers[2]), allocate_on_stack(buffers[3])
        means, inverse_roots = allocate_on_stack(buffers[4]), allocate_on_stack(buffers[5])
        variances, indices = allocate_on_stack(buffers[6]), allocate_on_stack(buffers[7])
        for lane in range(lane_count):
            arm, reward = assume_non_negative(arms[lane]), to_scalar64(rewards[lane])
            count = statistics[PULLS, arm, lane] + weight
            total = statistics[TOTAL, arm, lane] + weight * reward
            if self.removes_rewards:
                total = select_branchless(count > 0.0, total, 0.0)
            pulls[lane] = statistics[PULLS, arm, lane] = count
            totals[lane] = statistics[TOTAL, arm, lane] = total
            if rule.reads_variance:  # from raw sums, so that permutations of binary rewards tie exactly
                variances[lane] = statistics[SQUARES, arm, lane] = (
                    statistics[SQUARES, arm, lane] + weight * reward * reward
                )
        for lane in range(lane_count):
            count, total, variance = to_scalar64(pulls[lane]), to_scalar64(totals[lane]), 0.0
            divisor = max(count, MIN_PULLS) if self.removes_rewards else count
            means[lane] = mean = total / divisor
            inverse_roots[lane] = inverse_root = select_branchless(
                count > 0.0, 1.0 / math.sqrt(divisor), math.inf
            )
            if rule.reads_variance:
                variances[lane] = variance = max(0.0, to_scalar64(variances[lane]) / divisor - mean * mean)
            if not rule.reads_time:
                indices[lane] = _evaluate_rule(
                    rule, Arm(count, total, mean, variance, inverse_root), step, self.rng
                )
        interleave_last_loop()
        for lane in range(lane_count):
            arm = assume_non_negative(arms[lane])
            statistics[MEAN, arm, lane] = means[lane]
            if rule.reads_time or self.decays_rewards:
                statistics[INVERSE_ROOT, arm, lane] = inverse_roots[lane]
                if rule.reads_variance:
                    statistics[VARIANCE, arm, lane] = variances[lane]
            else:
                statistics[INDEX, arm, lane] = indices[lane]


def _evaluate_rule(rule: Rule, arm: Arm, step: Step, rng: Random) -> float:
    if rule.forced_pulls and arm.inverse_root == math.inf:
        return math.inf
    return float(rule.index(arm, step, rng))


def _get_bit(arm: int) -> int:
    return shift_left(1, arm & (_MASK_BITS - 1))


def _fast_max(a: float, b: float) -> float:
    """Unlike `max`, this compiles to a single instruction."""
    return a if a > b else b
