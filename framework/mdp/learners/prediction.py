"""The base classes of agents that follow a fixed policy and estimate its state values."""

import numpy as np

from framework.core.numerics.random import Random
from framework.mdp.environment import Simulator
from framework.mdp.learners.incremental import IncrementalLearner
from framework.mdp.learners.learner import DecisionPoint, Learner, LearningTask, Memory, Transition
from framework.mdp.learners.monte_carlo import EpisodeMemory
from framework.mdp.model.sampling import sample_index


class PredictionMemory(EpisodeMemory):
    """A memory whose `values` has a single column, the state value."""

    policy: np.ndarray
    """`LearningTask.policy`. If it has one layer, that layer applies at every step."""
    policy_actions: int

    @staticmethod
    def from_task(task: LearningTask, initial_value: float) -> PredictionMemory:
        state_task = task._replace(actions=1, legal=np.ones((task.states, 1), bool))
        fields = EpisodeMemory.from_task(state_task, initial_value).get_field_values()
        return PredictionMemory(**fields, policy=task.policy, policy_actions=task.actions)

    def sample_action(self, row: int, rng: Random) -> int:
        offset = row * self.policy_actions
        if offset >= len(self.policy):
            offset %= len(self.policy)
        return sample_index(self.policy, offset, offset + self.policy_actions, rng) - offset


class FixedPolicyAgent(Learner):
    """Follows `LearningTask.policy`, and learns nothing."""

    has_greedy_policy = False

    def memory(self, task: LearningTask) -> Memory:
        return PredictionMemory.from_task(task, 0.0)

    def act(self, memory: Memory, simulator: Simulator, now: DecisionPoint, rng: Random) -> int:
        return memory.sample_action(now.row, rng)  # type: ignore[attr-defined]

    def learn(self, memory: Memory, step: Transition) -> None:
        pass


class Predictor(IncrementalLearner, FixedPolicyAgent):
    """Estimates the value of each state under the experiment's `policy`."""

    def memory(self, task: LearningTask) -> Memory:
        return PredictionMemory.from_task(task, self.initial_value)
