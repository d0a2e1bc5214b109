"""The kernels of the contextual loop. The environment generates a batch of rounds, then the agent plays it.

Contexts do not depend on actions, so generating, playing and recording are separate kernels. An environment
and an agent are each compiled once for all pairings, and an interpreted one does not slow down the other.
"""

import math

import numpy as np

from framework.contextual.agents.model_based import ModelPolicyState
from framework.contextual.agents.policy import ContextualPolicy
from framework.contextual.environments.contextual_bandit import (
    ROUND,
    ROW,
    ContextObservation,
    ContextualBandit,
    ContextualProblem,
)
from framework.contextual.models.reward_model import RewardModel
from framework.contextual.stateful_component import Memory
from framework.core.component import Struct
from framework.core.errors import ComponentError
from framework.core.jit.kernel import Kernel
from framework.core.numerics.bits import allocate_on_stack, assume_non_negative, to_scalar64
from framework.core.numerics.random import Random, StreamKind, derive_key, offset_key
from framework.core.numerics.simd import copy_into


class RoundBatch(Struct):
    """Consecutive rounds of one run. The first axis of each array is the round."""

    features: np.ndarray
    available: np.ndarray
    groups: np.ndarray
    means: np.ndarray
    rewards: np.ndarray
    """The reward that each arm would return."""
    arms: np.ndarray
    """The chosen arm or, in pre-training, the arm to update with."""

    @staticmethod
    def allocate(problem: ContextualProblem, size: int) -> RoundBatch:
        features = np.zeros((size, *ContextObservation.allocate(problem).features.shape))
        shape = (size, problem.arms)
        return RoundBatch(
            features,
            np.ones(shape, bool),
            np.zeros(size, int),
            np.zeros(shape),
            np.zeros(shape),
            np.zeros(size, int),
        )

    def load_round(self, offer: ContextObservation, row: int, t: int) -> None:
        copy_into(offer.features, self.features[row])
        copy_into(offer.available, self.available[row])
        offer.group[0], offer.clock[ROUND], offer.clock[ROW] = self.groups[row], t, row


class KernelState(Struct):
    """The working state of the environment's or the agent's kernel."""

    offer: ContextObservation
    rng: Random
    is_checked: bool
    """Whether the component contains user code, whose outputs are validated."""
    invalid_choice: np.ndarray
    """The last invalid arm, for the error message."""

    def validate_arm(self, arm: int) -> int:
        if self.is_checked and not (
            0 <= arm < self.offer.arms and arm == int(arm) and self.offer.available[int(arm)]
        ):
            self.invalid_choice[0] = arm
            raise ComponentError("it chose arm {}, which is not one of the available arms among 0 to {last}")
        return int(arm)


@Kernel
def generate_rounds(
    env: ContextualBandit,
    memory: np.ndarray,
    state: KernelState,
    batch: RoundBatch,
    key: int,
    first_round: int,
    round_count: int,
    is_new_run: bool,
) -> None:
    """Fill `batch` with rounds of the run `key`. Each round has its own stream (common random numbers)."""
    offer = state.offer
    rng = allocate_on_stack(state.rng)
    environment_key = derive_key(key, StreamKind.ENVIRONMENT.value)
    if is_new_run:
        offer.clock[ROUND] = first_round
        rng.restart(derive_key(key, StreamKind.INSTANCE.value))
        env.start(memory, rng)
    for row in range(round_count):
        offer.clock[ROUND] = first_round + row
        rng.restart(offset_key(environment_key, first_round + row))
        if state.is_checked:
            _clear_round(offer, batch.means[row])
        env.deal(offer, batch.means[row], memory, rng)
        if state.is_checked:
            _check_any_arm_available(offer)
        env.draw_rewards(offer, batch.means[row], memory, batch.rewards[row], rng)
        copy_into(batch.features[row], offer.features)
        copy_into(batch.available[row], offer.available)
        batch.groups[row] = offer.group[0]
        if first_round < 0:
            rng.restart(offset_key(derive_key(key, StreamKind.RESAMPLING.value), first_round + row))
            batch.arms[row] = offer.random_arm(rng)


@Kernel
def play_rounds(
    agent: ContextualPolicy,
    memory: Memory,
    state: KernelState,
    batch: RoundBatch,
    first_round: int,
    round_count: int,
    is_new_run: bool,
) -> None:
    """Choose and update in each round. In pre-training (`first_round` < 0) the batch supplies the arms."""
    offer = state.offer
    if is_new_run:
        offer.clock[ROUND] = first_round
        agent.start(memory, state.rng)
    for row in range(round_count):
        batch.load_round(offer, row, first_round + row)
        if first_round >= 0:
            batch.arms[row] = state.validate_arm(agent.choose(offer, memory, state.rng))
        arm = assume_non_negative(to_scalar64(batch.arms[row]))
        agent.update(offer, memory, arm, to_scalar64(batch.rewards[row, arm]))


@Kernel
def compute_action_probabilities(
    agent: ContextualPolicy,
    memory: Memory,
    state: KernelState,
    batch: RoundBatch,
    t: int,
    round_count: int,
    draw_count: int,
    probabilities: np.ndarray,
) -> None:
    """Write a frozen agent's probability of each arm in each round: exact, or from `draw_count` choices."""
    offer = state.offer
    for row in range(round_count):
        batch.load_round(offer, row, t)
        if not agent.compute_probabilities(offer, memory, state.rng, probabilities[row]):
            for arm in range(offer.arms):
                probabilities[row, arm] = 0.0
            for _ in range(draw_count):
                choice = state.validate_arm(agent.choose(offer, memory, state.rng))
                probabilities[row, choice] += 1.0 / draw_count


@Kernel
def predict_rewards(
    model: RewardModel,
    policy_state: ModelPolicyState,
    state: KernelState,
    batch: RoundBatch,
    round_count: int,
    rewards: np.ndarray,
) -> None:
    """Write a frozen model's predicted reward of each arm in each round into `rewards`."""
    for row in range(round_count):
        batch.load_round(state.offer, row, 0)
        model.predict_means(policy_state.model, state.offer, policy_state.scores, policy_state.widths)
        for arm in range(state.offer.arms):
            rewards[row, arm] = model.apply_inverse_link(to_scalar64(policy_state.scores[arm]))


def _clear_round(offer: ContextObservation, means: np.ndarray) -> None:
    for arm in range(offer.arms):
        means[arm], offer.available[arm] = math.nan, True
    for row in range(len(offer.features)):
        for feature in range(len(offer.context)):
            offer.features[row, feature] = 0.0


def _check_any_arm_available(offer: ContextObservation) -> None:
    for arm in range(offer.arms):
        if offer.available[arm]:
            return
    raise ComponentError("no arm is available")
