"""The interface between the bandit loop and an agent."""

from typing import Any, ClassVar

import numpy as np

from framework.bandits.environments.bandit import ARMS, ActionKind
from framework.core.component import Struct


class AgentState(Struct):
    """An agent's mutable state in a group of simultaneous runs, each of which occupies one lane.

    `IndexPolicyState` serves a `Rule` and `HistoryPolicyState` a `Policy`. An agent that needs another
    subclass names it in its class attribute `state_class`. Each subclass narrows the type of `agent`.
    """

    notes: np.ndarray
    """Shape (lanes, 1). The loop stores each round's note with a delayed reward, and restores it for `learn`."""
    is_batched: bool
    """False compiles the loop for a single lane."""

    action_kind: ClassVar[ActionKind] = ARMS
    supports_batching: ClassVar[bool] = True

    @staticmethod
    def allocate(
        agent: Any, action_space: Any, horizon: int, lane_count: int, is_batched: bool
    ) -> AgentState:
        """Create the state. Of the environment it receives only `Bandit.action_space`, never the means."""
        raise NotImplementedError

    @classmethod
    def plan_lanes(cls, agent: Any, arm_count: int, horizon: int) -> tuple[int, int]:
        """Return the fastest number of lanes and the number of floats per lane, if `supports_batching`."""
        raise NotImplementedError

    def get_counts(self) -> np.ndarray:
        """Return the pulls and the total rewards of lane 0, with shape (2, arms). It is not compiled."""
        raise NotImplementedError

    def count_lanes(self, remaining_runs: int) -> int:
        return min(remaining_runs, len(self.notes)) if self.is_batched else 1

    def start(self, agent: Any, lane: int, run_key: int, /) -> None:
        """Reset `lane` for the run whose random streams derive from `run_key`."""
        raise NotImplementedError

    def choose(self, agent: Any, t: int, lane_count: int, arms: np.ndarray, /) -> None:
        """Write each lane's action in round `t` into `arms`."""
        raise NotImplementedError

    def learn(self, agent: Any, lane_count: int, arms: np.ndarray, rewards: np.ndarray) -> None:
        """Process one reward in each lane. It may overwrite `arms` and `rewards`."""
        raise NotImplementedError

    def inspect(self, lane: int) -> None:
        """Raise `ComponentError` if a user's code has corrupted the state. Called at each checkpoint."""

    def recommend(self, agent: Any, lane: int) -> int:
        """Return the action whose simple regret is reported."""
        raise NotImplementedError
