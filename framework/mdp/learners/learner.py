"""The interface of a tabular learner, and the data that the loop passes to it."""

import math
from typing import ClassVar, NamedTuple

import numpy as np

from framework.core.component import Agent, Constant, Struct
from framework.core.errors import ConfigError
from framework.core.numerics.bits import assume_non_negative, select_branchless
from framework.core.numerics.random import Random
from framework.games.game import State
from framework.mdp.environment import Simulator


class LearningTask(NamedTuple):
    """The description of an MDP that `Learner.memory` receives before a run."""

    states: int
    """The number of states."""
    actions: int
    """The maximum number of actions in a state."""
    layers: int
    """The time limit, under which tables have a row for each step and state; otherwise 1."""
    discount: float
    episode_steps: int
    """The maximum length of an episode."""
    reward_range: tuple[float, float] | None
    """The minimum and maximum reward of a step, if known."""
    legal: np.ndarray
    """A mask of shape (states, actions). Without a table it is all true: legality is found on each visit."""
    max_outcomes: int
    """The maximum number of successors of a state-action pair."""
    policy: np.ndarray
    """The cumulative probabilities of a fixed policy, flattened from (rows, actions); otherwise empty."""


class DecisionPoint(NamedTuple):
    """The situation in which `Learner.act` chooses an action."""

    state: State
    row: int
    """The row of `state` in the learner's tables."""
    steps: int
    """The number of steps taken so far in this episode."""


class Transition(NamedTuple):
    """One step of experience, as passed to `Learner.learn`."""

    row: int
    action: int
    reward: float
    next_row: int
    next_action: int
    """Defined only if the learner sets `is_next_action_required`."""
    steps: int
    """The number of earlier steps in this episode."""
    terminated: bool
    """Whether the episode ended, in which case `next_row` is undefined and its value is 0."""
    truncated: bool
    """Whether the episode restarts without having ended, so that a learner bootstraps from `next_row`."""


class Memory(Struct):
    """The tables that a learner updates during one run."""

    values: np.ndarray
    """Q-values of shape (rows, actions), -inf for illegal actions. Their greedy policy is evaluated."""
    counts: np.ndarray
    """Update counts of shape (rows, actions), which the learner maintains."""
    actions: Constant[int]
    discount: float

    def best_value(self, row: int) -> float:
        """Return the maximum Q-value in `row`."""
        best = -math.inf
        for action in range(self.actions):
            best = max(best, self.values[assume_non_negative(row), action])
        return best

    def best_action(self, row: int, rng: Random) -> int:
        """Return an action with the maximum Q-value in `row`, breaking ties uniformly with `rng`."""
        row, best, selected, tie_count = assume_non_negative(row), self.best_value(row), 0, 0
        for action in range(self.actions):
            selected = select_branchless(self.values[row, action] == best, action, selected)
            tie_count += int(self.values[row, action] == best)
        if tie_count > 1:
            rank = rng.integers(tie_count)
            for action in range(self.actions):
                is_tied = self.values[row, action] == best
                selected = select_branchless(is_tied & (rank == 0), action, selected)
                rank -= int(is_tied)
        return assume_non_negative(selected)


def create_memory_fields(
    task: LearningTask, initial_value: float
) -> tuple[np.ndarray, np.ndarray, int, float]:
    """Return the positional arguments of a `Memory` whose legal Q-values are `initial_value`."""
    values = np.tile(np.where(task.legal, float(initial_value), -np.inf), (task.layers, 1))
    return values, np.zeros(values.shape), task.actions, task.discount


class Learner(Agent):
    """The base class of tabular learners. A subclass defines `learn`, and keeps all run state in its memory.

    A row is a state, or a state at a step under a time limit. In a tabular MDP, action k is the k-th legal
    action of its state.
    """

    is_next_action_required: ClassVar[bool] = False
    """Whether the loop chooses `Transition.next_action` before it calls `learn`, as Sarsa needs."""
    has_greedy_policy: ClassVar[bool] = True
    """Whether `Memory.values` holds Q-values, whose greedy policy is reported as `policy_value`."""

    def memory(self, task: LearningTask) -> Memory:
        """Create the tables for one run, with values and counts of 0. This is never compiled.

        Args:
            task: The size, discount and reward range of the MDP.

        Returns:
            The object that is passed as `memory` to every other method.
        """
        return Memory(*create_memory_fields(task, 0.0))

    def estimate_seconds(self, task: LearningTask) -> float:
        """Estimate the duration of one compiled step, which determines the size of work units."""
        return 4e-8

    def begin_episode(self, memory: Memory, rng: Random) -> None:
        """Update `memory` before the first action of an episode. The default does nothing."""

    def act(self, memory: Memory, simulator: Simulator, now: DecisionPoint, rng: Random) -> int:
        """Choose an action. The default is greedy, with ties broken uniformly.

        Args:
            memory: The tables of this run.
            simulator: The environment, for `random_action` and `is_legal`.
            now: The current state, its row and the number of steps taken.
            rng: The agent's random stream.

        Returns:
            An action that is legal in `now.state`. Any other stops the run with a `ComponentError`.
        """
        return memory.best_action(now.row, rng)

    def learn(self, memory: Memory, step: Transition) -> None:
        """Update `memory` in place after each step.

        Args:
            memory: The tables of this run.
            step: The row, action, reward and next row, and whether the episode terminated or was truncated.
        """
        raise NotImplementedError("a Learner subclass must define learn")


def get_reward_scale(task: LearningTask) -> tuple[float, float]:
    """Return the minimum reward and the width of the reward range, made positive for a constant reward."""
    if task.reward_range is None:
        hint = "set env.reward_range for Gymnasium, or `reward_range` in a simulator's class"
        raise ConfigError("", f"requires the minimum and maximum reward of a step: {hint}.")
    min_reward, max_reward = map(float, task.reward_range)
    return min_reward, max_reward - min_reward or abs(min_reward) or 1.0
