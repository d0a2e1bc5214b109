"""Epsilon-greedy, with a constant or decaying exploration rate."""

import math
from functools import cached_property

import numpy as np

from framework.bandits.agents.greedy import Greedy
from framework.bandits.index_policy_state import IndexPolicyState
from framework.core.component import Positive, Probability
from framework.core.numerics.bits import allocate_on_stack, select_branchless, to_scalar64
from framework.core.numerics.random import offset_key


class EpsilonGreedyState(IndexPolicyState):
    def choose(self, rule: EpsilonGreedy, t: int, lane_count: int, arms: np.ndarray) -> None:
        self.select_best_arms(rule, t, lane_count, arms)
        epsilon, rng = rule.compute_epsilon(t), allocate_on_stack(self.rng)
        for lane in range(lane_count):
            rng.restart(offset_key(to_scalar64(self.tie_keys[lane]), -2 - t))  # ties use offsets from -1 up
            is_exploring = rng.random() < epsilon
            random_arm = int(rng.random() * self.statistics.shape[1])
            arms[lane] = select_branchless(is_exploring, random_arm, to_scalar64(arms[lane]))


class EpsilonGreedy(Greedy, name="epsilon_greedy"):
    """With probability `epsilon` a uniformly random arm, the best included; otherwise as `greedy`.

    With `decay` = d the probability in round n is epsilon * min(1, d / n). Auer, Cesa-Bianchi and Fischer
    (2002) take epsilon = 1 and d = c arms / gap^2.
    """

    epsilon: Probability = 0.1
    decay: Positive | None = None
    needs_horizon = True
    state_class = EpsilonGreedyState

    @cached_property
    def decay_start(self) -> float:
        return self.decay or math.inf

    def compute_epsilon(self, t: int) -> float:
        return self.epsilon * min(1.0, self.decay_start / (t + 1))
