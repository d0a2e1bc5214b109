"""The neural-linear reward model: ridge regression on the last hidden layer of a network."""

import math
from typing import Annotated

import numpy as np
from annotated_types import Interval, Len

from framework.contextual.agents.linucb import Linear
from framework.contextual.environments.contextual_bandit import ContextObservation, ContextualProblem
from framework.contextual.limits import PositiveScale
from framework.contextual.models.refitted import (
    MAX_LOOKAHEAD_ROUNDS,
    GrowthFactor,
    RefittedModel,
    TrainingHistory,
    isolate_sklearn,
)
from framework.contextual.models.ridge import RidgeRegressions, compute_factor_size
from framework.core.component import Count, NonNegative
from framework.core.jit.kernel import Kernel
from framework.core.numerics.bits import to_scalar64
from framework.core.numerics.random import Random

_MAX_LOOKAHEAD_FLOATS = 2**21


class LinearHead:
    """A compiled `Linear` model whose features are computed in Python."""

    def __init__(self, ridge: float, problem: ContextualProblem, shared: bool) -> None:
        self.model, self.offer = Linear(ridge=ridge, shared=shared), ContextObservation.allocate(problem)
        self.ridges, vector = self.model.allocate(problem), np.zeros(1)
        self.update_kernel = _update_head.bind(
            self.model, self.ridges, self.offer.group, self.offer.features, vector
        )
        self.predict_kernel = _predict_head.bind(self.model, self.ridges, self.offer, vector, vector)
        self.row_count = 0
        """The number of rows that the head has been updated with."""
        self.offer_row_count = -1
        """The number of rows in the history when `offer` was last written."""


class NeuralHistory(TrainingHistory):
    def __init__(self, problem: ContextualProblem, head: LinearHead) -> None:
        super().__init__(problem, 1)
        self.head = head


@Kernel
def _update_head(
    model: Linear, ridges: RidgeRegressions, arms: np.ndarray, features: np.ndarray, rewards: np.ndarray
) -> None:
    for row in range(len(arms)):
        model.update(ridges, to_scalar64(arms[row]), features[row], to_scalar64(rewards[row]))


@Kernel
def _predict_head(
    model: Linear, ridges: RidgeRegressions, offer: ContextObservation, means: np.ndarray, widths: np.ndarray
) -> None:
    model.predict_arms(ridges, offer, means, widths)


@Kernel
def _sample_head(
    model: Linear,
    ridges: RidgeRegressions,
    offer: ContextObservation,
    scale: float,
    rng: Random,
    samples: np.ndarray,
) -> bool:
    return model.sample_jointly(ridges, offer, scale, rng, samples)


class Neural(RefittedModel, name="neural"):
    """The `linear` model on the last hidden layer of a network that predicts the reward from features and arm.

    The network is scikit-learn's MLPRegressor, with `hidden` ReLU layers and weight `decay`, trained for
    `steps` iterations of L-BFGS at each fit. The linear model is then refitted to all rows on the new layer.
    Riquelme, Tucker and Snoek (2018), Deep Bayesian bandits showdown, but with a known noise variance.
    """

    hidden: Annotated[tuple[Annotated[int, Interval(ge=1, le=2048)], ...], Len(1, 20)] = (32, 32)
    steps: Count = 50
    decay: NonNegative = 0.001
    ridge: PositiveScale = 1.0
    growth: GrowthFactor = 1.5

    def allocate(self, problem: ContextualProblem) -> NeuralHistory:
        head_problem = problem._replace(features=self.hidden[-1] + 1, action_features=True)
        head = LinearHead(self.ridge, head_problem, shared=self.get_model_count(problem) == 1)
        memory = NeuralHistory(problem, head)
        floats_per_round = problem.arms * (problem.features + problem.arms + sum(self.hidden))
        memory.lookahead_rounds = max(1, min(MAX_LOOKAHEAD_ROUNDS, _MAX_LOOKAHEAD_FLOATS // floats_per_round))
        return memory

    def update(self, memory: NeuralHistory, arm: int, features: np.ndarray, reward: float) -> None:
        head, row = memory.head, memory.row_count
        memory.append_row(arm, features, reward)
        if memory.estimators and head.row_count == head.offer_row_count == row:
            # `head.offer` still holds this round's last-layer features.
            arms, rewards = memory.arms[row : row + 1], memory.rewards[row : row + 1]
            head.update_kernel(head.model, head.ridges, arms, head.offer.features[arm:], rewards)
            head.row_count += 1

    def predict_arms(
        self, memory: NeuralHistory, offer: ContextObservation, means: np.ndarray, widths: np.ndarray
    ) -> None:
        head = self.prepare_head(memory, offer)
        head.predict_kernel(head.model, head.ridges, head.offer, means, widths)

    def sample_jointly(
        self, memory: NeuralHistory, offer: ContextObservation, scale: float, rng: Random, samples: np.ndarray
    ) -> bool:
        if not memory.head.model.shared:
            return False
        head = self.prepare_head(memory, offer)
        return _sample_head(head.model, head.ridges, head.offer, scale, rng, samples)

    def prepare_head(self, memory: NeuralHistory, offer: ContextObservation) -> LinearHead:
        """Update the network and the head, and write this round's last-layer features into `head.offer`."""
        head, arms, fitted_row_count = memory.head, np.arange(offer.arms), memory.fitted_row_counts[0]
        refit_threshold = max(self.growth * fitted_row_count, fitted_row_count + 2 * min(offer.arms, 10))
        if not memory.estimators or memory.row_count >= refit_threshold:
            self.train_network(memory)
        for start in range(head.row_count, memory.row_count, MAX_LOOKAHEAD_ROUNDS):
            rows = slice(start, min(start + MAX_LOOKAHEAD_ROUNDS, memory.row_count))
            with isolate_sklearn():
                layer = self.compute_last_layer(memory, memory.features[rows], memory.arms[rows])
            head.update_kernel(head.model, head.ridges, memory.arms[rows], layer, memory.rewards[rows])

        def compute_layers(features: np.ndarray) -> np.ndarray:
            per_arm = np.broadcast_to(features, (len(features), offer.arms, features.shape[2]))
            flat = self.compute_last_layer(
                memory, per_arm.reshape(-1, features.shape[2]), np.tile(arms, len(features))
            )
            return flat.reshape(len(features), offer.arms, -1)

        head.offer.features[:] = memory.get_cached_output(0, offer, compute_layers)
        head.ridges.set_upcoming_features(head.offer.features[None])
        head.row_count = head.offer_row_count = memory.row_count
        return head

    def train_network(self, memory: NeuralHistory) -> None:
        from sklearn.neural_network import MLPRegressor

        rows, network = slice(memory.row_count), memory.estimators.get(0)
        if network is None:
            options = {
                "solver": "lbfgs",
                "alpha": self.decay,
                "warm_start": True,
                "random_state": memory.seed,
            }
            network = memory.estimators[0] = MLPRegressor(hidden_layer_sizes=self.hidden, **options)
        inputs = self.get_network_inputs(memory, memory.features[rows], memory.arms[rows])
        rewards = memory.rewards[rows]
        with isolate_sklearn():
            if memory.row_count:
                network.set_params(max_iter=self.steps).fit(
                    inputs, (rewards - rewards.mean()) / (rewards.std() or 1)
                )
            else:  # only initialises the weights
                network.set_params(max_iter=1).fit(np.zeros((1, inputs.shape[1])), [0.0])
        memory.fitted_row_counts[0], memory.outputs, memory.head.row_count = memory.row_count, {}, 0
        memory.head.ridges.reset()

    def get_network_inputs(self, memory: NeuralHistory, features: np.ndarray, arms: np.ndarray) -> np.ndarray:
        if memory.head.model.shared:
            return features
        return np.hstack([features, arms[:, None] == np.arange(memory.problem.arms)])

    def compute_last_layer(self, memory: NeuralHistory, features: np.ndarray, arms: np.ndarray) -> np.ndarray:
        """Return the activations of the last hidden layer, followed by a constant 1."""
        network, values = memory.estimators[0], self.get_network_inputs(memory, features, arms)
        for weights, biases in zip(network.coefs_[:-1], network.intercepts_[:-1], strict=True):
            values = np.maximum(values @ weights + biases, 0.0)
        return np.hstack([values, np.ones((len(values), 1))])

    def estimate_seconds(self, problem: ContextualProblem) -> float:
        return 1e-4 + 1e-8 * self.steps * sum(self.hidden) * math.sqrt(problem.features)

    def estimate_memory_bytes(self, problem: ContextualProblem) -> int:
        training_bytes = 24 * (problem.rounds + problem.arms) * (sum(self.hidden) + problem.arms)
        return (
            super().estimate_memory_bytes(problem)
            + training_bytes
            + 8 * self.get_model_count(problem) * compute_factor_size(self.hidden[-1] + 1)
        )
