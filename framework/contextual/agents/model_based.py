"""The base classes of policies that score the arms with a reward model and play the highest score."""

import math

import numpy as np

from framework.bandits.agents.policy import argmax
from framework.contextual.agents.policy import ContextualPolicy
from framework.contextual.environments.contextual_bandit import ContextObservation, ContextualProblem
from framework.contextual.models.reward_model import RewardModel
from framework.contextual.stateful_component import Memory
from framework.core.component import Struct, get_display_name
from framework.core.errors import ComponentError, ConfigError, prefix_config_key
from framework.core.index_policies.rule import RewardSupport
from framework.core.numerics.bits import select_branchless, to_scalar64
from framework.core.numerics.random import Random


class ModelPolicyState(Struct):
    model: Memory
    """The memory of the reward model."""
    scores: np.ndarray
    widths: np.ndarray
    update_count: np.ndarray
    """One float: the number of rewards that the model has been updated with."""


class ModelBasedPolicy(ContextualPolicy):
    """Plays the arm with the highest predicted mean. An exploration rule overrides `compute_scores` or `choose`."""

    model: RewardModel

    def compute_scores(self, offer: ContextObservation, memory: ModelPolicyState, rng: Random) -> None:
        """Write the score of each available arm into `memory.scores`."""
        self.model.predict_means(memory.model, offer, memory.scores, memory.widths)

    def select_greedy_arm(self, offer: ContextObservation, memory: ModelPolicyState, rng: Random) -> int:
        """Return the available arm with the highest score, breaking ties at random."""
        self.compute_scores(offer, memory, rng)
        best_score, best_arm, is_tied, is_invalid = -math.inf, 0, False, False
        for arm in range(offer.arms):  # branchless, since the best arm is unpredictable
            score = to_scalar64(memory.scores[arm])
            is_invalid |= offer.available[arm] & (not abs(score) < math.inf)
            memory.scores[arm] = score = select_branchless(offer.available[arm], score, -math.inf)
            is_tied = (score == best_score) | (is_tied & (score < best_score))
            best_arm = select_branchless(score > best_score, arm, best_arm)
            best_score = score if score > best_score else best_score
        if is_invalid:
            raise ComponentError("its model returned a mean or width that is NaN or infinite")
        return argmax(memory.scores, rng) if is_tied else best_arm

    def choose(self, offer: ContextObservation, memory: ModelPolicyState, rng: Random) -> int:
        return self.select_greedy_arm(offer, memory, rng)

    def update(self, offer: ContextObservation, memory: ModelPolicyState, arm: int, reward: float) -> None:
        self.model.update(memory.model, arm, offer.features[offer.row(arm)], reward)
        memory.update_count[0] += 1.0

    def compute_probabilities(
        self, offer: ContextObservation, memory: ModelPolicyState, rng: Random, probabilities: np.ndarray
    ) -> bool:
        """The greedy arms split equally the probability that the non-greedy arms do not take."""
        best_score = to_scalar64(memory.scores[self.select_greedy_arm(offer, memory, rng)])
        available_count, tie_count, remaining_probability = 0, 0, 1.0
        for arm in range(offer.arms):
            available_count += int(offer.available[arm])
            tie_count += int(memory.scores[arm] == best_score)
        for arm in range(offer.arms):
            is_non_greedy = offer.available[arm] and memory.scores[arm] < best_score
            probabilities[arm] = (
                self.compute_non_greedy_probability(
                    memory, to_scalar64(memory.scores[arm]), best_score, available_count
                )
                if is_non_greedy
                else 0.0
            )
            remaining_probability -= probabilities[arm]
        for arm in range(offer.arms):
            if memory.scores[arm] == best_score:
                probabilities[arm] = remaining_probability / tie_count
        return True

    def compute_non_greedy_probability(
        self, memory: ModelPolicyState, score: float, best_score: float, available_count: int
    ) -> float:
        return 0.0

    def allocate(self, problem: ContextualProblem) -> ModelPolicyState:
        return ModelPolicyState(
            self.model.allocate(problem), np.zeros(problem.arms), np.zeros(problem.arms), np.zeros(1)
        )

    def reset(self, memory: ModelPolicyState, key: int) -> None:
        self.model.reset(memory.model, key)
        memory.update_count[0] = 0.0

    def set_upcoming_features(self, memory: ModelPolicyState, features: np.ndarray) -> None:
        self.model.set_upcoming_features(memory.model, features)

    def check_compatibility(self, problem: ContextualProblem) -> None:
        with prefix_config_key("model"):
            self.model.check_contract()
            self.model.check_compatibility(problem)

    def estimate_seconds(self, problem: ContextualProblem) -> float:
        return self.model.estimate_seconds(problem)

    def estimate_memory_bytes(self, problem: ContextualProblem) -> int:
        return self.model.estimate_memory_bytes(problem)

    @property
    def rewards(self) -> RewardSupport:
        return self.model.rewards

    @property
    def is_repeatable(self) -> bool:
        return self.model.is_portable


class UncertaintyBasedPolicy(ModelBasedPolicy):
    """A policy whose scores require the widths of the model's predictions."""

    def validate(self) -> None:
        if not self.model.has_widths:
            raise ConfigError(
                "model",
                f"{get_display_name(self.model)} provides no uncertainty, which {get_display_name(self)} needs. "
                "Use regressor_epsilon or inverse_gap.",
            )
