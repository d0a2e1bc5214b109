"""Records the metrics of a block of runs: curves at checkpoints, and outcomes at the end of each run."""

import numpy as np

from framework.bandits.environment_state import (
    BEST_MEAN,
    BEST_PULLS,
    CHECKPOINT_BEST_PULLS,
    REWARD,
    EnvironmentState,
)
from framework.bandits.environments.bandit import Bandit
from framework.core.component import Struct
from framework.core.numerics.bits import allocate_on_stack, to_scalar64
from framework.core.numerics.moments import add_to_sums, get_checkpoint_steps

OUTCOMES = ("regret", "reward", "best_arm_rate", "simple_regret")


class BanditRecorder(Struct):
    checkpoints: np.ndarray
    """The round counts at which the curves are sampled. Runs stop at the last one."""
    regret: np.ndarray
    best_arm_rate: np.ndarray
    """Both hold sums over the runs, by checkpoint. The rate covers the rounds since the previous checkpoint."""
    outcomes: np.ndarray
    """Shape (len(OUTCOMES), runs)."""
    pulls: np.ndarray
    means: np.ndarray
    """Both have shape (runs, arms), and hold the values at the end of each run."""
    worst_regret: np.ndarray
    regret_traces: np.ndarray
    """Shape (checkpoints, runs) if runs stop before the horizon and so have no outcomes; otherwise empty."""
    lane_buffer: np.ndarray

    @staticmethod
    def allocate(
        arm_count: int, horizon: int, run_count: int, lane_count: int, trace_checkpoints: list[int] | None
    ) -> BanditRecorder:
        checkpoints = np.array(trace_checkpoints) if trace_checkpoints else get_checkpoint_steps(horizon)
        return BanditRecorder(
            checkpoints=checkpoints,
            regret=np.empty((len(checkpoints), 3)),
            best_arm_rate=np.empty((len(checkpoints), 3)),
            outcomes=np.empty((len(OUTCOMES), run_count)),
            pulls=np.empty((run_count, arm_count)),
            means=np.empty((run_count, arm_count)),
            worst_regret=np.empty(run_count),
            regret_traces=np.empty((len(trace_checkpoints or ()), run_count)),
            lane_buffer=np.zeros(lane_count),
        )

    def record_checkpoint(
        self, env: Bandit, env_state: EnvironmentState, lane_count: int, checkpoint: int, first_run: int
    ) -> None:
        is_first_group = first_run == 0
        round_count = self.checkpoints[checkpoint] - (self.checkpoints[checkpoint - 1] if checkpoint else 0)
        metrics, values = env_state.metrics, allocate_on_stack(self.lane_buffer)
        for lane in range(lane_count):
            values[lane] = env_state.compute_regret(env, lane)
        add_to_sums(self.regret[checkpoint], values, lane_count, is_first_group)
        for lane in range(lane_count if len(self.regret_traces) else 0):
            self.regret_traces[checkpoint, first_run + lane] = values[lane]
        for lane in range(lane_count):
            values[lane] = (metrics[BEST_PULLS + lane] - metrics[CHECKPOINT_BEST_PULLS + lane]) / round_count
            metrics[CHECKPOINT_BEST_PULLS + lane] = metrics[BEST_PULLS + lane]
        add_to_sums(self.best_arm_rate[checkpoint], values, lane_count, is_first_group)

    def record_outcomes(
        self, env: Bandit, env_state: EnvironmentState, lane: int, run: int, recommended_arm: int
    ) -> None:
        horizon = to_scalar64(self.checkpoints[-1])
        self.outcomes[0, run] = env_state.compute_regret(env, lane)
        self.outcomes[1, run] = env_state.metrics[REWARD + lane]
        self.outcomes[2, run] = env_state.count_best_pulls(env, lane) / horizon
        self.outcomes[3, run] = env_state.metrics[BEST_MEAN + lane] - env_state.get_mean(
            lane, recommended_arm
        )
        self.worst_regret[run] = env_state.compute_worst_regret(env, lane, horizon)
        for arm in range(self.pulls.shape[1]):
            self.pulls[run, arm] = env_state.pulls[lane, arm]
            self.means[run, arm] = env_state.means[lane, arm]
