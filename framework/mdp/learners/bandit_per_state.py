"""An independent bandit in each state: the myopic baseline."""

import math

import numpy as np

from framework.core.errors import ConfigError
from framework.core.index_policies.rule import Arm, Rule, Step
from framework.core.index_policies.ucb1 import UCB1
from framework.core.numerics.random import Random
from framework.mdp.environment import Simulator
from framework.mdp.learners.learner import (
    DecisionPoint,
    Learner,
    LearningTask,
    Memory,
    Transition,
    create_memory_fields,
    get_reward_scale,
)


class BanditMemory(Memory):
    sums: np.ndarray
    """The sums of scaled rewards and of their squares, of shape (rows, actions, 2)."""
    min_reward: float
    reward_width: float


class BanditPerState(Learner, name="bandit_per_state"):
    """A contextual bandit: each state has its own `selection` rule, which sees only immediate rewards.

    Rewards are scaled to [0, 1]. Each action is tried once first, and ties are broken uniformly.
    """

    selection: Rule = UCB1()

    def validate(self) -> None:
        if getattr(self.selection, "needs_horizon", False):
            raise ConfigError(
                "selection", "the rule requires a horizon, but a state's visit count is unknown."
            )

    def memory(self, task: LearningTask) -> Memory:
        min_reward, reward_width = get_reward_scale(task)
        fields = create_memory_fields(task, 0.0)
        return BanditMemory(*fields, np.zeros((*fields[0].shape, 2)), min_reward, reward_width)

    def act(self, memory: BanditMemory, simulator: Simulator, now: DecisionPoint, rng: Random) -> int:  # type: ignore[override]
        row, rounds, arms = now.row, 0.0, 0
        for action in range(memory.actions):
            rounds += memory.counts[row, action]
            arms += int(memory.values[row, action] > -math.inf)
        log_t = math.log(max(rounds, 1.0))
        step = Step(rounds, log_t, math.sqrt(log_t), arms, math.nan)
        selected, best, tie_count = 0, -math.inf, 0
        for action in range(memory.actions):
            pulls, mean = memory.counts[row, action], memory.values[row, action]
            if mean > -math.inf:
                index = math.inf
                if pulls > 0:
                    variance = max(0.0, memory.sums[row, action, 1] / pulls - mean * mean)
                    arm = Arm(pulls, memory.sums[row, action, 0], mean, variance, 1 / math.sqrt(pulls))
                    index = self.selection.index(arm, step, rng)
                if index >= best:
                    tie_count = tie_count + 1 if index == best else 1
                    best, selected = index, action if rng.integers(tie_count) == 0 else selected
        return selected

    def learn(self, memory: BanditMemory, step: Transition) -> None:  # type: ignore[override]
        row, action, reward = step.row, step.action, (step.reward - memory.min_reward) / memory.reward_width
        memory.counts[row, action] += 1.0
        memory.sums[row, action, 0] += reward
        memory.sums[row, action, 1] += reward * reward
        memory.values[row, action] = memory.sums[row, action, 0] / memory.counts[row, action]
