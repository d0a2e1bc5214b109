"""The interaction loop, in which any agent acts in an MDP and its regret or return is recorded."""

import math
from typing import Any, NamedTuple

import numpy as np

from framework.core.component import Struct
from framework.core.errors import ComponentError
from framework.core.jit.kernel import Kernel
from framework.core.numerics.bits import assume_non_negative, to_scalar64
from framework.core.numerics.random import Random
from framework.games.game import State
from framework.mdp.environment import Action, Simulator, check_reward
from framework.mdp.learners.episode_return import TAIL_WEIGHT, ReturnRecorder
from framework.mdp.learners.learner import DecisionPoint, Learner, Memory, Transition


class EpisodeConfig(Struct):
    """The episode structure and the oracle's data. Agents have no access to it."""

    discount: float
    episode_steps: int
    row_stride: int
    """The row offset between consecutive steps under a time limit; otherwise 0."""
    is_finite_horizon: bool
    """Whether the last step of an episode terminates it, rather than truncating it."""
    has_tables: bool
    """Whether the agent keeps tables by row."""
    is_checked: bool
    """Whether actions come from user code, and so must be validated."""
    has_oracle: bool
    gaps: np.ndarray
    """V*(s) - Q*(s, a), by (row, action)."""
    visits: np.ndarray
    """Visit counts, by (row, action)."""
    returns: ReturnRecorder | None
    """The recorder of episode returns, if there is no oracle."""


class LoopState(NamedTuple):
    """The variables that `run_steps` carries from one call to the next."""

    state: State
    row: int = 0
    steps: int = 0
    """The steps taken in this episode; at 0 the next step starts a new episode."""
    action: Action = 0
    weight: float = 1.0
    regret: float = 0.0
    reward: float = 0.0
    episodes: int = 0
    """The number of terminated or truncated episodes."""
    episode_return: float = 0.0
    """The discounted return of this episode so far, if there is no oracle."""


@Kernel
def run_steps(
    learner: Learner,
    simulator: Simulator,
    memory: Memory,
    config: EpisodeConfig,
    environment_rng: Random,
    rng: Random,
    loop_state: LoopState,
    step_count: int,
) -> LoopState:
    """Take `step_count` steps, or fewer if `config.returns` becomes complete."""
    state, row, steps, action, weight, regret, total_reward, episodes, episode_return = loop_state
    for _ in range(step_count):
        if steps == 0:
            state, weight = simulator.start(environment_rng), 1.0
            row = enter_state(simulator, memory, config, state, 0)
            learner.begin_episode(memory, rng)
        if steps == 0 or not learner.is_next_action_required:
            action = choose_action(learner, simulator, memory, config, DecisionPoint(state, row, steps), rng)
        if config.has_oracle:
            regret += weight * to_scalar64(config.gaps[assume_non_negative(row), assume_non_negative(action)])
            config.visits[assume_non_negative(row), assume_non_negative(action)] += 1
        state, reward, ended = simulator.step(state, action, environment_rng)
        check_reward(simulator, reward)
        if not config.has_oracle:
            episode_return += weight * reward
        is_last_step = steps + 1 == config.episode_steps
        terminated = bool(ended) or (is_last_step and config.is_finite_horizon)
        next_row, next_action = 0, action
        if not terminated:
            next_row = enter_state(simulator, memory, config, state, steps + 1)
            if learner.is_next_action_required:
                next_action = choose_action(
                    learner, simulator, memory, config, DecisionPoint(state, next_row, steps + 1), rng
                )
        truncated = is_last_step and not terminated
        learner.learn(
            memory,
            Transition(row, action, float(reward), next_row, next_action, steps, terminated, truncated),
        )
        row, action, steps = next_row, next_action, steps + 1
        total_reward, weight = total_reward + reward, weight * config.discount
        if terminated or is_last_step:
            length, steps, episodes = steps, 0, episodes + 1
            if not config.has_oracle:
                returns: Any = config.returns
                tail_return = 0.0
                if truncated and returns.needs_tail():
                    tail_return = simulate_tail(
                        learner, simulator, memory, config, state, weight, returns.tail_rng
                    )
                returns.record_episode(length, episode_return, truncated, tail_return)
                episode_return = 0.0
                if returns.is_complete():
                    break
    return LoopState(state, row, steps, action, weight, regret, total_reward, episodes, episode_return)


def simulate_tail(
    learner: Learner,
    simulator: Simulator,
    memory: Memory,
    config: EpisodeConfig,
    state: State,
    weight: float,
    rng: Random,
) -> float:
    """Return the rest of a truncated episode's discounted return. The agent acts, but does not learn.

    Once `weight` is under `TAIL_WEIGHT` it stays constant, and the discount becomes the probability of
    taking another step. The expectation is the same, and the tail ends.
    """
    tail_return, last_step = 0.0, config.episode_steps - 1  # the last valid index of per-step arrays
    while True:
        now = DecisionPoint(state, enter_state(simulator, memory, config, state, 0), last_step)
        state, reward, ended = simulator.step(
            state, choose_action(learner, simulator, memory, config, now, rng), rng
        )
        check_reward(simulator, reward)
        tail_return += weight * reward
        if ended or (weight < TAIL_WEIGHT and rng.random() >= config.discount):
            return tail_return
        if weight >= TAIL_WEIGHT:
            weight *= config.discount


def enter_state(simulator: Simulator, memory: Memory, config: EpisodeConfig, state: State, steps: int) -> int:
    """Return the row of `state`. Without a table, also mark its illegal actions in `memory.values`."""
    if simulator.is_tabular:
        return state + steps * config.row_stride
    if not config.has_tables:
        return 0
    index = simulator.identify(state)
    if not 0 <= index < simulator.states:
        raise ComponentError("identify must return a non-negative integer below `states`")
    row = index + steps * config.row_stride
    for action in range(simulator.actions):
        if not simulator.is_legal(state, action):
            memory.values[row, action] = -math.inf
    if memory.best_value(row) == -math.inf:
        raise ComponentError("a nonterminal state has no legal action")
    return row


def choose_action(
    learner: Learner,
    simulator: Simulator,
    memory: Memory,
    config: EpisodeConfig,
    now: DecisionPoint,
    rng: Random,
) -> int:
    action = learner.act(memory, simulator, now, rng)
    if config.is_checked:  # noqa: SIM102  (the compiler removes this branch if it is false)
        if not simulator.is_valid_action(now.state, action):
            raise ComponentError("the agent returned an action that is not legal")
    return action
