"""Any scikit-learn regressor as a reward model."""

import importlib
from dataclasses import field
from functools import cached_property
from typing import Any

import numpy as np

from framework.contextual.environments.contextual_bandit import ContextObservation, ContextualProblem
from framework.contextual.models.refitted import Estimator, RefittedModel, TrainingHistory, isolate_sklearn
from framework.core.component import Count
from framework.core.errors import ConfigError


class Regressor(RefittedModel, name="regressor"):
    """Any scikit-learn regressor: `estimator` is its module.Class, or an instance, with parameters `settings`.

    It provides no uncertainty. An arm with fewer than `least` rows is predicted by its mean reward, and an
    arm with no rows by the maximum observed reward.
    """

    estimator: Any = "sklearn.neighbors.KNeighborsRegressor"
    settings: dict[str, Any] = field(default_factory=dict)
    least: Count = 5
    has_widths = False

    def check_compatibility(self, problem: ContextualProblem) -> None:
        """scikit-learn is imported here and not in `validate`, since `regretlab list` constructs the default."""
        super().check_compatibility(problem)
        self.get_input_data()

    def get_input_data(self) -> object:
        return self.prototype

    @cached_property
    def prototype(self) -> Estimator:
        from sklearn.base import BaseEstimator, clone, is_regressor

        estimator = self.estimator
        if isinstance(estimator, str):
            module, _, name = estimator.rpartition(".")
            try:
                estimator = getattr(importlib.import_module(module), name)
            except (ImportError, AttributeError, ValueError, TypeError) as error:
                raise ConfigError("estimator", f"{estimator!r} cannot be imported: {error}.") from None
        is_class = isinstance(estimator, type) and issubclass(estimator, BaseEstimator)
        try:
            estimator = estimator(**self.settings) if is_class else estimator
            if isinstance(estimator, BaseEstimator) and is_regressor(estimator):
                return clone(estimator).set_params(**self.settings)
        except (TypeError, ValueError) as error:
            raise ConfigError("settings", str(error)) from None
        raise ConfigError("estimator", f"{self.estimator} is not a scikit-learn regressor.")

    def allocate(self, problem: ContextualProblem) -> TrainingHistory:
        return TrainingHistory(problem, self.get_model_count(problem))

    def update(self, memory: TrainingHistory, arm: int, features: np.ndarray, reward: float) -> None:
        memory.append_row(arm, features, reward)

    def predict_arms(
        self, memory: TrainingHistory, offer: ContextObservation, means: np.ndarray, widths: np.ndarray
    ) -> None:
        counts = zip(memory.row_counts.tolist(), memory.fitted_row_counts.tolist(), strict=True)
        for index, (row_count, fitted_row_count) in enumerate(counts):
            arms = slice(None) if memory.model_count == 1 else slice(index, index + 1)
            if row_count < self.least:
                means[arms] = memory.reward_totals[index] / row_count if row_count else memory.max_reward
                continue
            if row_count > fitted_row_count and row_count >= self.growth * fitted_row_count:
                self.fit_estimator(memory, index)

            def predict_rounds(features: np.ndarray, index: int = index, arms: slice = arms) -> np.ndarray:
                features = features[:, arms] if memory.problem.action_features else features
                predictions = memory.estimators[index].predict(features.reshape(-1, features.shape[2]))
                return predictions.reshape(len(features), -1)

            means[arms] = memory.get_cached_output(index, offer, predict_rounds)

    def fit_estimator(self, memory: TrainingHistory, model_index: int) -> None:
        from sklearn.base import clone

        estimator = clone(self.prototype)
        rows = np.flatnonzero((memory.arms[: memory.row_count] == model_index) | (memory.model_count == 1))
        unseeded = [name for name, value in estimator.get_params().items() if value is None]
        estimator.set_params(**{name: memory.seed for name in unseeded if name.endswith("random_state")})
        with isolate_sklearn():
            memory.estimators[model_index] = estimator.fit(memory.features[rows], memory.rewards[rows])
        memory.fitted_row_counts[model_index] = len(rows)
        memory.outputs.pop(model_index, None)

    def estimate_seconds(self, problem: ContextualProblem) -> float:
        return 5e-5 * problem.arms
