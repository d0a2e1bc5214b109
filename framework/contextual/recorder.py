"""Records the regret and the reward curves of a block of contextual runs."""

import math

import numpy as np

from framework.contextual.loop import RoundBatch
from framework.core.component import Struct
from framework.core.jit.kernel import Kernel
from framework.core.numerics.bits import assume_non_negative, to_scalar64

ROLLING_WINDOW = 100
"""The number of rounds in the rolling mean reward."""
_RING_SIZE = 128
REGRET, REWARD, BEST_ARM_PULLS, CHECKPOINT_BEST_ARM_PULLS, WORST_REGRET, CHECKPOINT_INDEX = range(6)


class ContextualRecorder(Struct):
    """The metrics of a block of runs. `regret` to `totals` have one row per run."""

    checkpoint_steps: np.ndarray
    """The round counts at which the curves are sampled. The last is the horizon."""
    regret: np.ndarray
    best_arm_rate: np.ndarray
    rolling_reward: np.ndarray
    pulls: np.ndarray
    totals: np.ndarray
    recent_totals: np.ndarray
    """A ring buffer of the cumulative reward after each recent round."""

    @staticmethod
    def allocate(checkpoint_steps: np.ndarray, run_count: int, arm_count: int) -> ContextualRecorder:
        regret, rate, rolling = np.zeros((3, run_count, len(checkpoint_steps)))
        pulls, totals = np.zeros((run_count, arm_count)), np.zeros((run_count, CHECKPOINT_INDEX + 1))
        return ContextualRecorder(
            checkpoint_steps, regret, rate, rolling, pulls, totals, np.zeros(_RING_SIZE)
        )

    def record_checkpoint(self, run: int, rounds: int) -> None:
        totals = self.totals[run]
        index, window = int(totals[CHECKPOINT_INDEX]), min(rounds, ROLLING_WINDOW)
        interval_length = rounds - (self.checkpoint_steps[index - 1] if index else 0)
        total_before_window = self.recent_totals[(rounds - window) % _RING_SIZE] if rounds > window else 0.0
        self.regret[run, index] = totals[REGRET]
        best_arm_pulls = totals[BEST_ARM_PULLS] - totals[CHECKPOINT_BEST_ARM_PULLS]
        self.best_arm_rate[run, index] = best_arm_pulls / interval_length
        self.rolling_reward[run, index] = (totals[REWARD] - total_before_window) / window
        totals[CHECKPOINT_INDEX], totals[CHECKPOINT_BEST_ARM_PULLS] = index + 1, totals[BEST_ARM_PULLS]


@Kernel
def record_rounds(
    recorder: ContextualRecorder, batch: RoundBatch, run: int, first_round: int, round_count: int
) -> None:
    totals = recorder.totals[run]
    for row in range(round_count):
        arm = assume_non_negative(to_scalar64(batch.arms[row]))
        rounds, best_mean, worst_mean = first_round + row + 1, -math.inf, math.inf
        for other_arm in range(batch.means.shape[1]):
            mean, is_available = batch.means[row, other_arm], batch.available[row, other_arm]
            worst_mean = min(worst_mean, mean if is_available else math.inf)
            best_mean = max(best_mean, mean if is_available else -math.inf)
        totals[REGRET] += best_mean - batch.means[row, arm]
        totals[WORST_REGRET] += best_mean - worst_mean
        totals[REWARD] += batch.rewards[row, arm]
        totals[BEST_ARM_PULLS] += batch.means[row, arm] == best_mean
        recorder.pulls[run, arm] += 1.0
        recorder.recent_totals[rounds & (_RING_SIZE - 1)] = totals[REWARD]
        if rounds == recorder.checkpoint_steps[int(totals[CHECKPOINT_INDEX])]:
            recorder.record_checkpoint(run, rounds)
