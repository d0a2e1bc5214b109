"""The interface of a reward model."""

from typing import ClassVar

import numpy as np

from framework.contextual.environments.contextual_bandit import (
    ContextObservation,
    require_contextual_methods,
)
from framework.contextual.stateful_component import Memory, StatefulComponent
from framework.core.numerics.random import Random


class RewardModel(StatefulComponent):
    """The base class of models that predict the reward of an arm from its features.

    A subclass declares its parameters as fields and implements `predict` and `update`. It may override
    `memory_shape` and `rewards`. It can be the `model` of any exploration rule.
    """

    has_widths: ClassVar[bool] = True
    """False if the model provides no uncertainty, which excludes UCB and Thompson sampling."""
    is_portable: ClassVar[bool] = True
    """False if its results can differ between processors."""

    def predict(self, memory: Memory, arm: int, features: np.ndarray) -> tuple[float, float]:
        """Predict the reward of `arm`.

        Args:
            memory: The state of this run.
            arm: The index of the arm.
            features: The features of `arm` in this round, of shape (features,).

        Returns:
            The mean reward, and the standard deviation of that estimate (its width). Both must be finite.
        """
        raise NotImplementedError("a reward model needs a predict method")

    def update(self, memory: Memory, arm: int, features: np.ndarray, reward: float) -> None:
        """Update `memory` with the `reward` that `arm` returned for `features`, of shape (features,)."""
        raise NotImplementedError("a reward model needs an update method")

    def predict_arms(
        self, memory: Memory, offer: ContextObservation, means: np.ndarray, widths: np.ndarray
    ) -> None:
        """Write the prediction for each available arm into `means` and `widths`, both of shape (arms,)."""
        for arm in range(offer.arms):
            if offer.available[arm]:
                means[arm], widths[arm] = self.predict(memory, arm, offer.features[offer.row(arm)])

    def predict_means(
        self, memory: Memory, offer: ContextObservation, means: np.ndarray, widths: np.ndarray
    ) -> None:
        """Write `means` as `predict_arms` does. An override may leave `widths` unset."""
        self.predict_arms(memory, offer, means, widths)

    def sample_jointly(
        self, memory: Memory, offer: ContextObservation, scale: float, rng: Random, samples: np.ndarray
    ) -> bool:
        """Write one joint posterior sample into `samples`, of shape (arms,), with deviations times `scale`.

        Returns:
            False if the estimates of the arms are independent. Each is then sampled from its mean and width.
        """
        return False

    def apply_inverse_link(self, mean: float) -> float:
        """Convert a predicted `mean` to the scale of the reward. The function must be non-decreasing."""
        return mean

    def check_contract(self) -> None:
        """Raise `ConfigError` if a required method is not implemented."""
        if type(self).predict_arms is RewardModel.predict_arms:
            require_contextual_methods(self, RewardModel, "predict")
        require_contextual_methods(self, RewardModel, "update")
