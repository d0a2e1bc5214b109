"""First-visit Monte Carlo control, and the update that it shares with Monte Carlo prediction."""

import numpy as np

from framework.core.numerics.bits import assume_non_negative
from framework.mdp.learners.incremental import EpsilonGreedyLearner, IncrementalLearner
from framework.mdp.learners.learner import LearningTask, Memory, Transition, create_memory_fields

_EPISODE_STEP = [("row", "i8"), ("action", "i8"), ("reward", "f8"), ("is_first_visit", "i8")]


class EpisodeMemory(Memory):
    episode: np.ndarray
    """The steps of the current episode."""
    is_visited: np.ndarray
    """The mask, by (row, action), of the entries that the current episode has visited."""

    @staticmethod
    def from_task(task: LearningTask, initial_value: float) -> EpisodeMemory:
        fields = create_memory_fields(task, initial_value)
        episode = np.zeros(task.episode_steps, _EPISODE_STEP)
        return EpisodeMemory(*fields, episode, np.zeros(fields[0].shape, np.uint8))

    def record_step(self, step: Transition, action: int) -> None:
        record = self.episode[step.steps]
        record["row"], record["action"], record["reward"] = step.row, action, step.reward
        record["is_first_visit"] = 1 if self.is_visited[step.row, action] == 0 else 0
        self.is_visited[step.row, action] = 1


def update_first_visits(
    learner: IncrementalLearner, memory: EpisodeMemory, last_step: int, final_value: float
) -> None:
    """Update each first visit toward its return. `final_value` is the value of the state after `last_step`."""
    sampled_return = final_value
    for index in range(last_step, -1, -1):
        record = memory.episode[index]
        sampled_return = record["reward"] + memory.discount * sampled_return
        if record["is_first_visit"] == 1:
            row, action = assume_non_negative(record["row"]), assume_non_negative(record["action"])
            error = sampled_return - memory.values[row, action]
            memory.values[row, action] += learner.advance_step_size(memory, row, action) * error
            memory.is_visited[row, action] = 0


class MonteCarloControl(EpsilonGreedyLearner, name="monte_carlo"):
    """On-policy first-visit Monte Carlo control: Q(s, a) += alpha (G - Q(s, a)), for the sampled return G.

    step_size=1 decay=1 gives sample averages. The return of a truncated episode is bootstrapped from the
    estimated value of its last state. Sutton and Barto (2018), Reinforcement learning, section 5.4.
    """

    def memory(self, task: LearningTask) -> EpisodeMemory:
        return EpisodeMemory.from_task(task, self.initial_value)

    def learn(self, memory: EpisodeMemory, step: Transition) -> None:  # type: ignore[override]
        memory.record_step(step, step.action)
        if step.terminated or step.truncated:
            final_value = 0.0 if step.terminated else self.compute_expected_value(memory, step.next_row)
            update_first_visits(self, memory, step.steps, final_value)
