"""The step-size schedule and the epsilon-greedy exploration that the model-free learners share."""

import math
from typing import Annotated

from annotated_types import Interval

from framework.core.component import NonNegative, Probability
from framework.core.numerics.bits import select_branchless
from framework.core.numerics.random import Random
from framework.mdp.environment import Simulator
from framework.mdp.learners.learner import (
    DecisionPoint,
    Learner,
    LearningTask,
    Memory,
    create_memory_fields,
)

StepSize = Annotated[float, Interval(gt=0, le=1)]


class IncrementalLearner(Learner):
    """A learner whose step size for a table entry is step_size / (1 + decay n), after n earlier updates."""

    step_size: StepSize = 0.1
    decay: NonNegative = 0.001
    initial_value: float = 0.0

    def memory(self, task: LearningTask) -> Memory:
        return Memory(*create_memory_fields(task, self.initial_value))

    def advance_step_size(self, memory: Memory, row: int, action: int) -> float:
        """Return the step size for one update of the entry (`row`, `action`), and count that update."""
        count = memory.counts[row, action]
        memory.counts[row, action] = count + 1.0
        return self.step_size / (1.0 + self.decay * count)


class EpsilonGreedyLearner(IncrementalLearner):
    """Takes a uniformly random action with probability `epsilon`, and otherwise a greedy one."""

    epsilon: Probability = 0.1

    def act(self, memory: Memory, simulator: Simulator, now: DecisionPoint, rng: Random) -> int:
        if rng.random() < self.epsilon:
            return simulator.random_action(now.state, rng)
        return memory.best_action(now.row, rng)

    def compute_expected_value(self, memory: Memory, row: int) -> float:
        """Return the mean Q-value of `row` under the epsilon-greedy policy."""
        value_sum, legal_count = 0.0, 0
        for action in range(memory.actions):
            value = memory.values[row, action]
            value_sum += select_branchless(value > -math.inf, value, 0.0)
            legal_count += int(value > -math.inf)
        return (1 - self.epsilon) * memory.best_value(row) + self.epsilon * value_sum / legal_count
