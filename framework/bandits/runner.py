"""The work units of bandit experiments: each runs the loop over a block of runs and returns a summary."""

import time
from dataclasses import FrozenInstanceError
from functools import cached_property

import numpy as np

from framework.bandits.agents.policy import Policy
from framework.bandits.compatibility import get_state_class
from framework.bandits.environment_state import MAX_LANES, EnvironmentState
from framework.bandits.environments.bandit import Bandit
from framework.bandits.history_policy_state import HistoryPolicyState
from framework.bandits.loop import FEEDBACK, ROUND, RUN, BanditLoopState, simulate
from framework.bandits.recorder import BanditRecorder
from framework.core.code_digest import is_builtin
from framework.core.component import Component, Struct
from framework.core.component_errors import wrap_component_error
from framework.core.errors import ComponentError
from framework.core.index_policies.rule import BanditAgent
from framework.core.numerics.moments import Moments
from framework.core.work_unit import Arrays, get_block_size

type RunIndices = range | np.ndarray

_SLICE_SECONDS = 0.2
_MAX_GROUP_BYTES = 2**26
_SINGLE_LANE_MIN_HORIZON = 10**7
"""A single run is faster in a kernel of its own, which repays its compilation only from this horizon on."""
_MAX_BLOCK_RUNS = 2**14
_MAX_BLOCK_CELLS = 2**20
_INTERPRETED_SLOWDOWN = 1000


def estimate_run_seconds(agent: BanditAgent, env: Bandit, horizon: int) -> float:
    round_seconds = agent.estimate_seconds(env.arm_count) + env.is_nonstationary * 3e-9 * env.arm_count
    slowdown = 1 if agent.is_compiled and env.is_compiled else _INTERPRETED_SLOWDOWN
    return (horizon * round_seconds + 1e-8 * env.arm_count) * slowdown


def compute_max_block_size(env: Bandit) -> int:
    return min(_MAX_BLOCK_RUNS, _MAX_BLOCK_CELLS // env.arm_count)


def compute_block_size(agent: BanditAgent, env: Bandit, horizon: int) -> int:
    run_seconds, max_size = estimate_run_seconds(agent, env, horizon), compute_max_block_size(env)
    size = get_block_size(run_seconds, max_size=max_size)
    if _is_batchable(agent, env):
        for lane_count in (MAX_LANES, 8):  # whole SIMD vectors, unless that makes a unit very long
            if lane_count <= max_size and lane_count * run_seconds < 10:
                return max(lane_count, size - size % lane_count)
    return size


def play_block(agent: BanditAgent, env: Bandit, horizon: int, seed: int, runs: RunIndices) -> Arrays:
    """Return the outcomes of each run, and the moments of the curves, the pulls and the worst-case regret."""
    runner = BanditRunner(agent, env, horizon, seed, runs)
    recorder = runner.run_to_end()
    pulls = recorder.pulls
    if env.names is None:
        pulls = np.take_along_axis(pulls, np.argsort(-recorder.means, axis=1, kind="stable"), axis=1)
    worst_regrets = runner.env_state.collect_worst_regrets(recorder.worst_regret, recorder.means, horizon)
    exact_metrics = agent.compute_exact_metrics(env.arm_count, horizon) if isinstance(agent, Policy) else {}
    return {
        "outcomes": recorder.outcomes,
        "regret": Moments.from_sums(len(runs), recorder.regret).to_array(),
        "best_arm_rate": Moments.from_sums(len(runs), recorder.best_arm_rate).to_array(),
        "pulls": Moments.from_values(pulls).to_array(),
        "worst_regret": Moments.from_values(worst_regrets).to_array(),
        **{f"exact/{name}": np.array([value]) for name, value in exact_metrics.items()},
    }


def trace_regret(
    agent: BanditAgent, env: Bandit, horizon: int, seed: int, runs: RunIndices, checkpoints: list[int]
) -> Arrays:
    """Return the regret by checkpoint and run. Each run is a prefix of the run that `play_block` plays."""
    return {"regret": BanditRunner(agent, env, horizon, seed, runs, checkpoints).run_to_end().regret_traces}


def trace_counts(
    agent: BanditAgent, env: Bandit, horizon: int, seed: int, run: int, checkpoints: list[int]
) -> Arrays:
    """Return each arm's observed pulls and total reward in one run, with shape (checkpoints, 2, arms)."""
    runner, counts = BanditRunner(agent, env, horizon, seed, range(run, run + 1)), []
    for round_count in np.diff([0, *checkpoints]).tolist():
        runner.run_rounds(round_count)
        counts.append(runner.agent_state.get_counts())
    return {"counts": np.array(counts)}


class BanditRunner:
    """Allocates the state of a block of runs and calls the loop. Runs stop at the last of any `checkpoints`."""

    def __init__(
        self,
        agent: BanditAgent,
        env: Bandit,
        horizon: int,
        seed: int,
        runs: RunIndices,
        checkpoints: list[int] | None = None,
    ) -> None:
        self.agent, self.env, self.horizon, self.runs = agent, env, horizon, runs
        ring_size = 1 << (min(env.delay + env.batch, horizon) - 1).bit_length()
        try:
            is_batchable = _is_batchable(agent, env)
            self.lane_count = lane_count = self.compute_lane_count(ring_size) if is_batchable else 1
            is_batched = is_batchable and (lane_count > 1 or horizon < _SINGLE_LANE_MIN_HORIZON)
            self.agent_state = get_state_class(agent).allocate(
                agent, env.action_space, horizon, lane_count, is_batched
            )
        except Exception as error:
            raise wrap_component_error(error, "before its first run", agent) from error
        self.env_state = EnvironmentState.allocate(env, lane_count, is_batched)
        self.loop = BanditLoopState(
            seed=seed,
            run_indices=np.arange(runs.start, runs.stop)
            if isinstance(runs, range)
            else np.array(runs, np.int64),
            cursor=np.zeros(3, np.int64),
            arms=np.zeros(lane_count, np.int64),
            rewards=np.zeros(lane_count),
            pending=np.zeros((ring_size, lane_count), FEEDBACK),
        )
        self.recorder = BanditRecorder.allocate(env.arm_count, horizon, len(runs), lane_count, checkpoints)
        self.args = agent, env, self.agent_state, self.env_state, self.loop, self.recorder
        self.simulate = simulate.bind(*self.args, 0)

    def compute_lane_count(self, ring_size: int) -> int:
        """Return the number of simultaneous runs, which affects the speed and never a result."""
        arm_count = self.env.arm_count
        lane_count, float_count = get_state_class(self.agent).plan_lanes(self.agent, arm_count, self.horizon)
        lane_bytes = 8 * float_count + 24 * arm_count + FEEDBACK.itemsize * ring_size
        return max(1, min(lane_count, MAX_LANES, len(self.runs), _MAX_GROUP_BYTES // lane_bytes))

    def run_to_end(self) -> BanditRecorder:
        """Call the kernel in slices of about `_SLICE_SECONDS`, so that signals are handled promptly."""
        round_seconds = (
            estimate_run_seconds(self.agent, self.env, self.horizon) / self.horizon * self.lane_count
        )
        round_count = max(1, min(int(0.01 / round_seconds), 2048))
        while self.loop.cursor[RUN] < len(self.runs):
            start_time = time.perf_counter()
            self.run_rounds(round_count)
            growth = _SLICE_SECONDS / max(time.perf_counter() - start_time, 1e-9)
            round_count = max(1, int(round_count * min(8.0, growth)))
        return self.recorder

    def run_rounds(self, round_count: int) -> None:
        try:
            self.simulate(*self.args, round_count)
        except Exception as error:
            raise self.locate_error(error) from error

    def locate_error(self, error: Exception) -> ComponentError:
        """Return an error that names the component, the run and the step of the failure."""
        first_run, t = int(self.loop.cursor[RUN]), int(self.loop.cursor[ROUND])
        if self.lane_count > 1:  # replay each run of the group alone, to find the one that failed
            for run in self.runs[first_run : first_run + self.lane_count]:
                try:
                    runner = BanditRunner(
                        self.agent, self.env, self.horizon, self.loop.seed, range(run, run + 1)
                    )
                    runner.run_rounds(t + 1)
                except ComponentError as run_error:
                    return run_error
        if isinstance(error, ComponentError) and "{}" in str(error):  # compiled code cannot format a message
            invalid_value = self.env_state.invalid_value[0]
            if "{last}" in str(error) and isinstance(self.agent_state, HistoryPolicyState):
                invalid_value = self.agent_state.invalid_value[0]
            error = ComponentError(str(error).format(f"{invalid_value:g}", last=self.env.arm_count - 1))
        if isinstance(error, FrozenInstanceError):
            advice = "a policy's state belongs in history.memory, and a bandit's in its means"
            error = ComponentError(f"{error}: {advice}").with_traceback(error.__traceback__)
        return wrap_component_error(
            error, f"in run {self.runs[first_run]}, at step {t}", self.agent, self.env
        )


def _is_batchable(agent: BanditAgent, env: Bandit) -> bool:
    """Whether runs can be interleaved. Interpreted code could keep state that the runs would then share."""
    is_stateless = get_state_class(agent).supports_batching and _is_stateless(agent) and _is_stateless(env)
    return is_stateless and agent.is_compiled and env.is_compiled


def _is_stateless(component: Component) -> bool:
    """False for a user's component that holds an array, in which it might keep the state of one run."""
    cls = type(component)
    cached_names = [name for name in dir(cls) if isinstance(getattr(cls, name), cached_property)]
    names = {*component.get_field_values(), *cached_names} - set(dir(Component))
    return is_builtin(cls) or not any(_has_array(getattr(component, name)) for name in names)


def _has_array(value: object) -> bool:
    if isinstance(value, tuple):
        return any(map(_has_array, value))
    return isinstance(value, Struct) or (isinstance(value, np.ndarray) and value.size > 0)
