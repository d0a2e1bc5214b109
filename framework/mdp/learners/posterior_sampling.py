"""Posterior sampling for reinforcement learning (PSRL)."""

import math

from framework.core.component import Positive
from framework.core.numerics.bits import to_scalar64
from framework.core.numerics.random import Random
from framework.mdp.learners.learner import (
    Transition,
)
from framework.mdp.learners.model_based import PRIOR_ATOMS, ModelBasedLearner, ModelMemory


class PosteriorSampling(ModelBasedLearner, name="posterior_sampling"):
    """PSRL: before each episode, sample an MDP from the posterior, and then act optimally for it.

    Transitions have a Dirichlet prior of total weight `concentration`, uniform over the states and
    termination; a sample assigns the prior's mass to four atoms by stick-breaking. Mean rewards have a
    normal-gamma prior, equal to one observation at the midpoint of the reward range. Ties are broken
    uniformly. Osband, Russo and Van Roy (2013), (More) efficient reinforcement learning via posterior
    sampling.
    """

    concentration: Positive = 1.0

    def begin_episode(self, memory: ModelMemory, rng: Random) -> None:  # type: ignore[override]
        for state in range(memory.states):
            for action in range(memory.actions):
                if memory.values[state, action] > -math.inf:
                    self.sample_reward(memory, state, action, rng)
                    self.sample_successors(memory, state, action, rng)
        memory.run_value_iteration(self.sweeps)

    def sample_reward(self, memory: ModelMemory, state: int, action: int, rng: Random) -> None:
        pair, prior_mean = memory.pairs[state, action], memory.min_reward + memory.reward_width / 2
        weight = pair["visits"] + 1.0
        mean = (pair["reward_sum"] + prior_mean) / weight
        scatter = max(0.0, pair["squared_reward_sum"] + prior_mean * prior_mean - weight * mean * mean)
        scale = memory.reward_width * memory.reward_width / 16 + scatter / 2
        variance = scale / rng.gamma(1.0 + pair["visits"] / 2)
        pair["reward"] = mean + math.sqrt(variance / weight) * rng.normal()

    def sample_successors(self, memory: ModelMemory, state: int, action: int, rng: Random) -> None:
        pair, total = memory.pairs[state, action], 0.0
        successor_count, stick = to_scalar64(pair["successor_count"]), rng.gamma(self.concentration) + 1e-300
        pair["edge_count"] = successor_count + PRIOR_ATOMS
        for index in range(successor_count + PRIOR_ATOMS):
            edge = memory.edges[state, action, index]
            if index < successor_count:
                edge["probability"] = rng.gamma(to_scalar64(edge["count"]))
            else:
                remainder = (
                    stick * rng.random() ** (1 / self.concentration)
                    if index + 1 < pair["edge_count"]
                    else 0.0
                )
                edge["successor"] = rng.integers(memory.states + 1) - 1  # -1 is termination
                edge["probability"] = stick - remainder
                stick = remainder
            total += edge["probability"]
        for index in range(successor_count + PRIOR_ATOMS):
            memory.edges[state, action, index]["probability"] /= total

    def learn(self, memory: ModelMemory, step: Transition) -> None:  # type: ignore[override]
        self.record_transition(memory, step)
