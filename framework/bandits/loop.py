"""The bandit loop, for every agent and environment: choose an action, draw its reward, learn from it."""

import numpy as np

from framework.bandits.agent_state import AgentState
from framework.bandits.environment_state import EnvironmentState
from framework.bandits.environments.bandit import Bandit
from framework.bandits.recorder import BanditRecorder
from framework.core.component import Struct
from framework.core.index_policies.rule import BanditAgent
from framework.core.jit.kernel import Kernel
from framework.core.numerics.bits import allocate_on_stack, to_scalar64
from framework.core.numerics.random import derive_key

RUN, ROUND, CHECKPOINT = range(3)
FEEDBACK = np.dtype([("arm", "i8"), ("reward", "f8"), ("note", "f8")])


class BanditLoopState(Struct):
    """The position of the loop in a block of runs, and its buffers. A group of runs occupies the lanes."""

    seed: int
    run_indices: np.ndarray
    cursor: np.ndarray
    """The current group's first run as an offset in the block, its completed rounds and its next checkpoint."""
    arms: np.ndarray
    rewards: np.ndarray
    """With `arms`, the current round's value in each lane."""
    pending: np.ndarray
    """Delayed `FEEDBACK`, in a ring buffer of shape (a power of two, lanes) that is indexed by round."""


@Kernel
def simulate(
    agent: BanditAgent,
    env: Bandit,
    agent_state: AgentState,
    env_state: EnvironmentState,
    loop: BanditLoopState,
    recorder: BanditRecorder,
    round_budget: int,
) -> None:
    """Resume at `loop.cursor` for `round_budget` rounds of a group, or until the block is complete."""
    cursor, run_count, checkpoints = loop.cursor, len(loop.run_indices), recorder.checkpoints
    while round_budget > 0 and cursor[RUN] < run_count:
        first_run, start = to_scalar64(cursor[RUN]), to_scalar64(cursor[ROUND])
        checkpoint = to_scalar64(cursor[CHECKPOINT])
        lane_count = agent_state.count_lanes(run_count - first_run)
        if start == 0:
            for lane in range(lane_count):
                run_key = derive_key(loop.seed, to_scalar64(loop.run_indices[first_run + lane]))
                env_state.start(env, lane, run_key)
                agent_state.start(agent, lane, run_key)
        stop = min(to_scalar64(checkpoints[checkpoint]), start + round_budget)
        for t in range(start, stop):
            cursor[ROUND] = t
            play_round(agent, env, agent_state, env_state, loop, t, lane_count)
        round_budget -= stop - start
        if stop == checkpoints[checkpoint]:
            for lane in range(lane_count):
                agent_state.inspect(lane)
            recorder.record_checkpoint(env, env_state, lane_count, checkpoint, first_run)
            checkpoint += 1
        if checkpoint == len(checkpoints):
            for lane in range(0 if len(recorder.regret_traces) else lane_count):
                recorder.record_outcomes(
                    env, env_state, lane, first_run + lane, agent_state.recommend(agent, lane)
                )
            first_run, stop, checkpoint = first_run + lane_count, 0, 0
        cursor[RUN], cursor[ROUND], cursor[CHECKPOINT] = first_run, stop, checkpoint


def play_round(
    agent: BanditAgent,
    env: Bandit,
    agent_state: AgentState,
    env_state: EnvironmentState,
    loop: BanditLoopState,
    t: int,
    lane_count: int,
) -> None:
    arms, rewards = allocate_on_stack(loop.arms), allocate_on_stack(loop.rewards)
    agent_state.choose(agent, t, lane_count, arms)
    env_state.pull_arms(env, t, lane_count, arms, rewards)
    if env.is_delayed:
        notes, ring_mask = agent_state.notes, len(loop.pending) - 1
        for lane in range(lane_count):
            queued = loop.pending[t & ring_mask, lane]
            queued["arm"], queued["reward"], queued["note"] = arms[lane], rewards[lane], notes[lane, 0]
        due_stop = t + 1 - env.delay
        for due_round in range(max(0, due_stop - env.batch), due_stop if (t + 1) % env.batch == 0 else 0):
            for lane in range(lane_count):
                due = loop.pending[due_round & ring_mask, lane]
                arms[lane], rewards[lane], notes[lane, 0] = due["arm"], due["reward"], due["note"]
            agent_state.learn(agent, lane_count, arms, rewards)
    else:
        agent_state.learn(agent, lane_count, arms, rewards)
