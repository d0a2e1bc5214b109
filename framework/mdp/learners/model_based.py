"""The empirical model that model-based learners estimate, and value iteration on it."""

import math

import numpy as np

from framework.core.component import Count
from framework.core.errors import ComponentError
from framework.mdp.learners.learner import (
    Learner,
    LearningTask,
    Memory,
    Transition,
    create_memory_fields,
    get_reward_scale,
)
from framework.mdp.problem import check_table_size

TERMINAL_SUCCESSOR = -1
PRIOR_ATOMS = 4
_PLANNING_TOLERANCE = 1e-3
_PAIR = [
    *((name, "f8") for name in ("visits", "reward_sum", "squared_reward_sum", "reward")),
    ("successor_count", "i8"),  # distinct observed successors
    ("edge_count", "i8"),  # successors in the model that value iteration uses
]
_EDGE = [("successor", "i8"), ("count", "f8"), ("probability", "f8")]


class ModelMemory(Memory):
    """Transition statistics by state, which all steps of a finite horizon share."""

    pairs: np.ndarray
    edges: np.ndarray
    state_values: np.ndarray
    """The maximum Q-value of each row."""
    is_stale: np.ndarray
    states: int
    row_stride: int
    """The row offset between consecutive steps under a time limit; otherwise 0."""
    min_reward: float
    reward_width: float
    max_return: float
    """An upper bound on any return."""

    def back_up_pair(self, row: int, action: int) -> None:
        state = row % self.states
        pair, expected_value, next_layer = self.pairs[state, action], 0.0, row - state + self.row_stride
        if next_layer < len(self.state_values):
            if pair["edge_count"] == 0:  # never taken, or only at the last step of a finite horizon
                self.values[row, action] = self.max_return
                return
            for index in range(pair["edge_count"]):
                edge = self.edges[state, action, index]
                if edge["successor"] != TERMINAL_SUCCESSOR:
                    expected_value += edge["probability"] * self.state_values[next_layer + edge["successor"]]
        self.values[row, action] = min(pair["reward"] + self.discount * expected_value, self.max_return)

    def run_value_iteration(self, sweeps: int) -> None:
        """Sweep in place from the current values. Under a time limit, one backward pass is exact."""
        for _ in range(1 if self.row_stride else sweeps):
            change = 0.0
            for row in range(len(self.state_values) - 1, -1, -1):
                for action in range(self.actions):
                    if self.values[row, action] > -math.inf:
                        self.back_up_pair(row, action)
                best = self.best_value(row)
                if best > -math.inf:
                    change = max(change, abs(best - self.state_values[row]))
                    self.state_values[row] = best
            if change <= _PLANNING_TOLERANCE * self.reward_width * max(1 - self.discount, 0.01):
                break


class ModelBasedLearner(Learner):
    """A learner that replans by at most `sweeps` sweeps of value iteration, from its previous values."""

    sweeps: Count = 100

    def memory(self, task: LearningTask) -> ModelMemory:
        min_reward, reward_width = get_reward_scale(task)
        shape = task.states, task.actions, task.max_outcomes + PRIOR_ATOMS
        check_table_size(3 * math.prod(shape), "")
        effective_horizon = task.episode_steps if task.discount == 1 else 1 / (1 - task.discount)
        max_return = max(0.0, min_reward + reward_width) * effective_horizon
        return ModelMemory(
            *create_memory_fields(task, 0.0),
            np.zeros(shape[:2], _PAIR),
            np.zeros(shape, _EDGE),
            np.zeros(task.states * task.layers),
            np.ones(1, np.int64),
            task.states,
            task.states if task.layers > 1 else 0,
            min_reward,
            reward_width,
            float(max_return),
        )

    def estimate_seconds(self, task: LearningTask) -> float:
        return 1e-7 + 1e-9 * task.states * task.actions * max(self.sweeps, task.layers)

    def record_transition(self, memory: ModelMemory, step: Transition) -> None:
        state = step.row % memory.states
        pair = memory.pairs[state, step.action]
        pair["visits"] += 1.0
        pair["reward_sum"] += step.reward
        pair["squared_reward_sum"] += step.reward * step.reward
        if memory.row_stride and step.row + memory.row_stride >= len(memory.state_values):
            return  # the successor of a finite horizon's last step is not observed
        successor, index = TERMINAL_SUCCESSOR if step.terminated else step.next_row % memory.states, 0
        while (
            index < pair["successor_count"]
            and memory.edges[state, step.action, index]["successor"] != successor
        ):
            index += 1
        edge = memory.edges[state, step.action, index]
        if index == pair["successor_count"]:
            if index + PRIOR_ATOMS == memory.edges.shape[2]:
                raise ComponentError("an action has more than 256 successors, the limit without a table")
            edge["successor"], edge["count"] = successor, 0.0
            pair["successor_count"] += 1
        edge["count"] += 1.0
