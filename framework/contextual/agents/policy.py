"""The interface of a contextual policy."""

import re

import numpy as np

from framework.contextual.environments.contextual_bandit import (
    ContextObservation,
    require_contextual_methods,
)
from framework.contextual.stateful_component import Memory, StatefulComponent
from framework.core.component import Agent
from framework.core.errors import ConfigError
from framework.core.numerics.random import Random

MAX_PRETRAINING_ROUNDS = 10**10


class ContextualPolicy(StatefulComponent, Agent):
    """The base class of contextual bandit agents.

    A subclass declares its parameters as fields and implements `choose`. It may override `update`, `start`,
    `memory_shape` and `rewards`. By default `memory` has shape (arms, features).
    """

    pretrain: int | str = 0
    """The training data before round 0: a number of rounds with uniformly random arms, or the path of a log."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.pretrain, int):
            is_valid = 0 <= self.pretrain <= MAX_PRETRAINING_ROUNDS
        else:
            is_valid = not re.fullmatch(r"[-+.\de]*", self.pretrain)
        if not is_valid:
            raise ConfigError(
                "pretrain", f"{self.pretrain} is neither a number of samples nor the path of a log."
            )

    @property
    def pretraining_rounds(self) -> int:
        """The number of pre-training rounds that the environment must generate."""
        return self.pretrain if isinstance(self.pretrain, int) else 0

    def start(self, memory: Memory, rng: Random) -> None:
        """Initialise `memory`. It is called once per run, before pre-training and the first round."""

    def choose(self, offer: ContextObservation, memory: Memory, rng: Random) -> int:
        """Select the arm of this round.

        Args:
            offer: The features of this round, and which arms are available.
            memory: The state of this run, which the policy may modify.
            rng: The random stream of this run, and the only reproducible source of randomness.

        Returns:
            An available arm, from 0 to `offer.arms - 1`. Any other value stops the run with a
            `ComponentError`.
        """
        raise NotImplementedError("a contextual policy needs a choose method")

    def update(self, offer: ContextObservation, memory: Memory, arm: int, reward: float) -> None:
        """Update `memory` with the `reward` of `arm` in the round that `offer` describes.

        In pre-training and in off-policy evaluation, `arm` was not returned by `choose`.
        """

    def compute_probabilities(
        self, offer: ContextObservation, memory: Memory, rng: Random, probabilities: np.ndarray
    ) -> bool:
        """Write the probability of each arm into `probabilities`, of shape (arms,), for off-policy evaluation.

        Returns:
            False if there is no closed form. The probabilities are then estimated by sampling `choose`.
        """
        return False

    def check_pretraining_support(self) -> None:
        """Raise `ConfigError` if the policy cannot be updated with arms that it did not choose."""

    def check_contract(self) -> None:
        """Raise `ConfigError` if a required method is not implemented."""
        require_contextual_methods(self, ContextualPolicy, "choose")
