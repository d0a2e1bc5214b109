"""The base class of scikit-learn models, which store every row and are refitted as the row count grows."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from annotated_types import Interval

from framework.contextual.environments.contextual_bandit import ROW, ContextObservation, ContextualProblem
from framework.contextual.models.per_arm import PerArmModel

if TYPE_CHECKING:
    from threadpoolctl import ThreadpoolController

type Estimator = Any
"""A scikit-learn estimator. That library has no type annotations."""

GrowthFactor = Annotated[float, Interval(ge=1, le=1000)]
MAX_LOOKAHEAD_ROUNDS = 256
"""The maximum number of rounds that one call predicts."""


class TrainingHistory:
    """The rows of a run, and the estimators fitted to them."""

    def __init__(self, problem: ContextualProblem, model_count: int) -> None:
        self.problem, self.model_count = problem, model_count
        self.features = np.empty((problem.rounds, problem.features))
        self.arms, self.rewards = np.empty(problem.rounds, int), np.empty(problem.rounds)
        self.row_count = self.seed = 0
        self.reward_totals, self.max_reward = np.zeros(model_count), 0.0
        self.row_counts, self.fitted_row_counts = np.zeros(model_count, int), np.zeros(model_count, int)
        self.upcoming_features = np.empty((0, 1, problem.features))
        self.lookahead_rounds = MAX_LOOKAHEAD_ROUNDS
        self.estimators: dict[int, Estimator] = {}
        self.outputs: dict[int, tuple[int, np.ndarray]] = {}
        """For each model, a row index into `upcoming_features` and the cached outputs from that row on."""

    def append_row(self, arm: int, features: np.ndarray, reward: float) -> None:
        row, model_index = self.row_count, min(arm, self.model_count - 1)
        self.features[row], self.arms[row], self.rewards[row] = features, arm, reward
        self.max_reward = max(self.max_reward, reward) if row else reward
        self.row_count += 1
        self.row_counts[model_index] += 1
        self.reward_totals[model_index] += reward

    def get_cached_output(
        self, model_index: int, offer: ContextObservation, function: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """Return this round's row of `function(upcoming features)`. `function` must map rows independently."""
        row, (start, values) = offer.clock[ROW], self.outputs.get(model_index, (0, ()))
        if not start <= row < start + len(values):
            with isolate_sklearn():
                start, values = row, function(self.upcoming_features[row : row + self.lookahead_rounds])
            self.outputs[model_index] = start, values
        return values[row - start]


class RefittedModel(PerArmModel):
    growth: GrowthFactor = 1.25
    """A model is refitted when its row count reaches this multiple of the row count at its last fit."""

    is_interpreted = True
    is_portable = False

    def reset(self, memory: TrainingHistory, key: int) -> None:
        memory.row_count, memory.seed, memory.estimators, memory.outputs = 0, key % 2**32, {}, {}
        memory.row_counts[:] = memory.fitted_row_counts[:] = memory.reward_totals[:] = memory.max_reward = 0

    def set_upcoming_features(self, memory: TrainingHistory, features: np.ndarray) -> None:
        memory.upcoming_features, memory.outputs = features, {}

    def estimate_memory_bytes(self, problem: ContextualProblem) -> int:
        return 24 * problem.rounds * (problem.features + 2)


@cache
def _get_thread_pools() -> ThreadpoolController:
    import sklearn.base  # noqa: F401  (loads the libraries whose threads are to be limited)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def isolate_sklearn() -> Iterator[None]:
    """Use one thread, so that sums are identical in and out of Ray, and ignore warnings of early stopping."""
    from sklearn.exceptions import ConvergenceWarning

    with _get_thread_pools().limit(limits=1), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        yield
