"""`Policy`, the base class of agents that choose from the statistics of all arms and their own memory."""

import math
from typing import ClassVar

import numpy as np

from framework.core.component import Struct
from framework.core.errors import ComponentError
from framework.core.index_policies.rule import BanditAgent
from framework.core.numerics.bits import to_scalar64
from framework.core.numerics.random import Random

_EMPTY = np.zeros(0)


class History(Struct):
    """A policy's view of one run. Under delayed feedback the statistics cover only the observed rewards."""

    arms: int
    horizon: int
    pulls: np.ndarray
    """Read-only floats of shape (arms,), like `totals` and `means`."""
    totals: np.ndarray
    means: np.ndarray
    """0 for an arm with no reward yet."""
    memory: np.ndarray
    """The policy's mutable floats, of shape (`Policy.memory_size`,). All are 0 when a run starts."""
    note: np.ndarray
    """Shape (1,). The value that `choose` writes is restored when `update` receives that round's reward."""
    shared: np.ndarray
    """The array that `Policy.prepare` returned. It is read-only."""
    clock: np.ndarray

    @property
    def t(self) -> int:
        """The number of completed rounds."""
        return to_scalar64(self.clock[0])

    @property
    def observed(self) -> int:
        """The number of rewards observed so far."""
        return to_scalar64(self.clock[1])


class Policy(BanditAgent):
    """A bandit agent. Only `choose` is required.

    Annotated fields are its parameters. It is frozen, so its mutable state belongs in `history.memory`.
    """

    supports_delay: ClassVar[bool] = True

    def choose(self, history: History, rng: Random) -> int:
        """Choose the arm to pull.

        Args:
            history: The statistics and the memory of the current run.
            rng: The agent's random stream. Any other source of randomness makes runs irreproducible.

        Returns:
            An integer from 0 to `history.arms - 1`. Any other value raises `ComponentError`.
        """
        raise NotImplementedError("a policy needs a choose method")

    def start(self, history: History, rng: Random) -> None:
        """Initialise `history.memory` before the first round of a run."""

    def update(self, history: History, arm: int, reward: float) -> None:
        """Process an observed `reward` of `arm`, which the statistics in `history` already include."""

    def recommend(self, history: History, rng: Random) -> int:
        """Return the arm for `simple_regret` at the end of a run: by default that of maximum sample mean."""
        return select_best_observed_arm(history.pulls, history.means, rng)

    def memory_size(self, arms: int) -> int:
        """Return the length of `history.memory` for `arms` arms. It is never compiled."""
        return arms

    def prepare(self, arms: int, horizon: int) -> np.ndarray:
        """Return an array that all runs read as `history.shared`. It is never compiled."""
        return _EMPTY

    def compute_exact_metrics(self, arms: int, horizon: int) -> dict[str, float]:
        """Return metrics that need no simulation, by name, for the result."""
        return {}


def argmax(values: np.ndarray, rng: Random) -> int:
    """Return the index of the maximum, with ties broken uniformly at random.

    Args:
        values: An array of shape (n,).
        rng: The random stream, which is used only for a tie.

    Raises:
        ComponentError: If `values` is empty or contains a NaN.
    """
    maximum, tie_count = -math.inf, 0
    for index in range(len(values)):
        maximum = max(maximum, values[index])
    is_invalid = len(values) == 0
    for index in range(len(values)):
        tie_count += int(values[index] == maximum)
        is_invalid |= values[index] != values[index]
    if is_invalid:
        raise ComponentError("argmax was given a NaN, or no values")
    rank, index = rng.integers(tie_count) if tie_count > 1 else 0, -1
    while rank >= 0:
        index += 1
        rank -= int(values[index] == maximum)
    return index


def select_best_observed_arm(pulls: np.ndarray, means: np.ndarray, rng: Random) -> int:
    maximum, best_arm, tie_count = -math.inf, 0, 0
    for arm in range(len(pulls)):
        mean = to_scalar64(means[arm]) if pulls[arm] > 0 else -math.inf
        if mean > maximum:
            maximum, best_arm, tie_count = mean, arm, 1
        elif mean == maximum:
            tie_count += 1
            best_arm = arm if rng.integers(tie_count) == 0 else best_arm
    return best_arm
