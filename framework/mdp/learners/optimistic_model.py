"""Model-based interval estimation with an exploration bonus (MBIE-EB)."""

import math

from framework.core.component import NonNegative
from framework.core.numerics.random import Random
from framework.mdp.learners.learner import (
    LearningTask,
    Transition,
)
from framework.mdp.learners.model_based import ModelBasedLearner, ModelMemory


class OptimisticModel(ModelBasedLearner, name="optimistic_model"):
    """MBIE-EB: plan on the observed frequencies, with bonus * reward range / sqrt(n) added to rewards.

    An untried action has the maximum possible return. It replans between episodes once a visit count has
    doubled, and backs up each step as it is taken. The default bonus is far below that of the theorem, so
    no guarantee is claimed. Ties are broken uniformly. Strehl and Littman (2008), An analysis of
    model-based interval estimation for Markov decision processes.
    """

    bonus: NonNegative = 0.05

    def memory(self, task: LearningTask) -> ModelMemory:
        memory = super().memory(task)
        memory.pairs["reward"] = memory.max_return
        return memory

    def begin_episode(self, memory: ModelMemory, rng: Random) -> None:  # type: ignore[override]
        if memory.is_stale[0]:
            memory.is_stale[0] = 0
            memory.run_value_iteration(self.sweeps)

    def learn(self, memory: ModelMemory, step: Transition) -> None:  # type: ignore[override]
        self.record_transition(memory, step)
        state = step.row % memory.states
        pair, total = memory.pairs[state, step.action], 0.0
        visits = int(pair["visits"])
        pair["reward"] = pair["reward_sum"] / visits + self.bonus * memory.reward_width / math.sqrt(visits)
        pair["edge_count"] = pair["successor_count"]
        for index in range(pair["successor_count"]):
            total += memory.edges[state, step.action, index]["count"]
        for index in range(pair["successor_count"]):
            edge = memory.edges[state, step.action, index]
            edge["probability"] = edge["count"] / total
        memory.back_up_pair(step.row, step.action)
        memory.state_values[step.row] = memory.best_value(step.row)
        if visits & (visits - 1) == 0:  # a power of 2
            memory.is_stale[0] = 1
