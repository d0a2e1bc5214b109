"""Small textbook MDPs, and random sparse ones."""

from typing import Annotated

import numpy as np
from annotated_types import Ge

from framework.core.component import Count, Probability
from framework.mdp.environment import Label, MapLayout, TabularMDP
from framework.mdp.model.sparse_model import (
    SparseModel,
    TransitionColumns,
    broadcast_transitions,
    build_model,
    check_transition_count,
    create_start_distribution,
)


class BarOrLecture(TabularMDP, name="bar_or_lecture"):
    """A two-step MDP in which the greedy action is suboptimal: the bar pays now, the lecture at the exam.

    The bar has reward `fun` and the lecture 0. The exam then has reward `prize` for a pass.
    """

    fun: float = 1.0
    prize: float = 5.0
    pass_after_bar: Probability = 0.2
    pass_after_lecture: Probability = 0.9

    def build_model(self) -> SparseModel:
        rows = [(0, 0, 1, 1.0, self.fun), (0, 1, 2, 1.0, 0.0)]
        for state, probability in ((1, self.pass_after_bar), (2, self.pass_after_lecture)):
            rows += [(state, 2, 3, probability, self.prize), (state, 2, 4, 1 - probability, 0.0)]
        return build_model(TransitionColumns(*np.array(rows).T), create_start_distribution(0, 5))

    def describe_state(self, state: int) -> str:
        return ("evening", "hungover", "prepared", "passed", "failed")[state]

    def get_action_names(self) -> list[Label]:
        return ["bar", "lecture", "sit_exam"]


class RiverSwim(TabularMDP, name="river_swim"):
    """A continuing chain with a small, certain reward downstream and a large one against the current.

    Left always succeeds, with reward 0.005 at the left end. Right advances, stays or slips back with
    probabilities 0.35, 0.6 and 0.05; at the left end 0.6, 0.4 and 0; at the right end it stays with
    probability 0.6, for a reward of 1. After Strehl and Littman (2008), An analysis of model-based interval
    estimation.
    """

    size: Annotated[int, Ge(2)] = 6

    def validate(self) -> None:
        check_transition_count(4 * self.size, "size")

    def build_model(self) -> SparseModel:
        state = np.arange(self.size)[:, None]
        probability, reward = np.tile([1.0, 0.05, 0.6, 0.35], (self.size, 1)), np.zeros((self.size, 4))
        probability[0, 1:], probability[-1, 1:] = (0.0, 0.4, 0.6), (0.4, 0.6, 0.0)
        reward[0, 0], reward[-1, 2] = 0.005, 1.0
        successor = np.clip(state + np.array([-1, -1, 0, 1]), 0, self.size - 1)
        rows = broadcast_transitions(state, [0, 1, 1, 1], successor, probability, reward)
        return build_model(rows, create_start_distribution(0, self.size))

    def get_action_names(self) -> list[Label]:
        return ["left", "right"]

    def get_layout(self) -> MapLayout:
        return MapLayout(np.arange(self.size)[None], ["←", "→"])


class RandomWalk(TabularMDP, name="random_walk"):
    """A symmetric walk from the middle of `size` states, with one action. The right exit has reward 1.

    Sutton and Barto (2018), Reinforcement learning, example 6.2.
    """

    size: Count = 5

    def validate(self) -> None:
        check_transition_count(2 * self.size, "size")

    def build_model(self) -> SparseModel:
        state = np.arange(self.size)[:, None]
        successor = state + np.array([-1, 1])
        rows = broadcast_transitions(
            state, 0, np.where(successor < 0, self.size, successor), 0.5, successor == self.size
        )
        return build_model(rows, create_start_distribution(self.size // 2, self.size + 1))

    def get_layout(self) -> MapLayout:
        return MapLayout(np.arange(self.size)[None], ["↔"])


class RandomMDP(TabularMDP, name="random_mdp"):
    """A continuing MDP in which each action has `successors` uniform successors and a reward from U(0, 1).

    Probabilities are uniform on the simplex, the start is uniform, and `instance` seeds the MDP.
    """

    states: Count = 100
    actions: Count = 4
    successors: Count = 5
    instance: Annotated[int, Ge(0)] = 0

    def validate(self) -> None:
        check_transition_count(self.states * self.actions * self.successors, "states")

    def build_model(self) -> SparseModel:
        rng, shape = np.random.default_rng(self.instance), (self.states, self.actions, self.successors)
        state, action, _ = np.indices(shape, np.int32, sparse=True)
        successor = rng.integers(self.states, size=shape, dtype=np.int32)
        probability = rng.dirichlet(np.ones(self.successors), shape[:2])
        rows = broadcast_transitions(state, action, successor, probability, rng.random((*shape[:2], 1)))
        return build_model(rows, np.full(self.states, 1 / self.states))
