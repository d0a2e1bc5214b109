"""The base class of contextual policies and reward models, which keep a per-run state."""

from typing import Any

import numpy as np

from framework.contextual.environments.contextual_bandit import ContextualProblem
from framework.core.component import Component
from framework.core.index_policies.rule import RewardSupport

type Memory = Any
"""The per-run state that `allocate` returns: an array of floats by default, or a `Struct`."""


class StatefulComponent(Component):
    """An immutable component whose per-run state is kept in a `memory`. These methods are never compiled."""

    def memory_shape(self, arms: int, features: int) -> int | tuple[int, ...]:
        """Return the shape of `memory`, an array of floats that is zeroed at the start of each run."""
        return arms, features

    def allocate(self, problem: ContextualProblem) -> Memory:
        """Return a new `memory`. Override it together with `reset` for a state that is not one array."""
        return np.zeros(self.memory_shape(problem.arms, problem.features))

    def reset(self, memory: Memory, key: int) -> None:
        """Reset `memory` for a new run. `key` identifies a random stream of that run."""
        memory.fill(0.0)

    def set_upcoming_features(self, memory: Memory, features: np.ndarray) -> None:
        """Receive the features of the next batch, of shape (rounds, feature rows, features), to predict ahead."""

    def check_compatibility(self, problem: ContextualProblem) -> None:
        """Raise `ConfigError` if this component does not support `problem`."""

    def estimate_seconds(self, problem: ContextualProblem) -> float:
        """Return the approximate duration of one round, which determines the size of work units."""
        return (2e-8 + 1e-9 * problem.arms * problem.features) * (1 if self.is_compiled else 500)

    def estimate_memory_bytes(self, problem: ContextualProblem) -> int:
        """Return the approximate size of `memory`, for the check of available memory before a launch."""
        return 0

    @property
    def rewards(self) -> RewardSupport:
        """The kind of rewards that it assumes. An environment with other rewards is rejected."""
        return "any"
