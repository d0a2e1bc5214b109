"""The two ways to define an MDP: a simulator, or a table of transitions."""

import math
from functools import cached_property
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from annotated_types import Interval

from framework.core.component import Environment, constant, get_display_name
from framework.core.errors import ComponentError
from framework.core.numerics.bits import assume_non_negative, to_scalar64
from framework.core.numerics.random import Random
from framework.games.game import NO_ACTION, State
from framework.mdp.model.alias_table import AliasTable
from framework.mdp.model.sampling import sample_index
from framework.mdp.model.sparse_model import SparseModel

TERMINAL_SYMBOL = "•"
"""The symbol of a terminal state in a policy map."""


type Action = Any
"""An int for discrete actions, or a float for continuous ones."""
type Label = Any
"""A state or action as users see it: a name, a number or a tuple."""


class MDP(Environment):
    """A Markov decision process. `time_limit` terminates every episode, and makes the objective finite-horizon."""

    time_limit: Annotated[int, Interval(ge=1, le=10**6)] | None = None

    @property
    def label(self) -> str:
        """The name shown in reports."""
        return get_display_name(self)

    def get_table(self) -> TabularMDP | None:
        """Return the tabular form of this MDP, or None, in which case there is no oracle."""
        return None

    def create_simulator(self) -> Simulator:
        raise NotImplementedError("subclass Simulator or TabularMDP")

    def get_episode_limit(self) -> int | None:
        """Return the step count at which the environment truncates episodes. It does not change the objective."""
        return None


class Simulator(MDP):
    """An MDP that can only be sampled. A subclass defines `start`, `step`, and `actions` or `action_range`.

    States are immutable, and all randomness comes from the `rng` argument. `framework.check` tests a
    subclass against this contract.
    """

    actions: ClassVar[int] = 0
    """The number of discrete actions, which are 0 to `actions - 1`."""
    action_range: ClassVar[tuple[float, float] | None] = None
    """The closed interval of a continuous action, instead of `actions`."""
    continuous_outcomes: ClassVar[bool] = False
    """Whether a step almost never returns the same state twice."""
    states: ClassVar[int] = 0
    """The number of states, an exclusive bound on `identify`. Learners require it."""
    reward_range: ClassVar[tuple[float, float] | None] = None
    """The minimum and maximum reward of a step, for agents that require them."""
    is_generative: ClassVar[bool] = True
    """Whether `step` accepts any state, not only the last one it returned. Planners require that."""
    is_tabular: ClassVar[bool] = False

    def start(self, rng: Random) -> State:
        """Return an initial state, sampled with `rng`."""
        raise NotImplementedError("a Simulator subclass must define start")

    def step(self, state: State, action: Action, rng: Random) -> tuple[State, float, bool]:
        """Sample one transition.

        Args:
            state: A nonterminal state, which must not be modified.
            action: A legal action: an int, or a float in `action_range`.
            rng: The only source of randomness.

        Returns:
            The next state, a finite reward, and whether the episode has terminated.
        """
        raise NotImplementedError("a Simulator subclass must define step")

    def is_legal(self, state: State, action: int) -> bool:
        """Return whether the discrete `action` is allowed in `state`. By default all actions are."""
        return True

    def identify(self, state: State) -> int:
        """Return the unique index of `state`, below `states` and 2**31 - 1. The default is the state itself."""
        return state

    @constant
    def has_continuous_actions(self) -> bool:
        return self.action_range is not None

    def is_valid_action(self, state: State, action: Action) -> bool:
        """Return whether `action`, which may be any value from user code, is in range and legal."""
        if self.has_continuous_actions:
            return self.action_range[0] <= action <= self.action_range[1]  # type: ignore[index]
        return 0 <= action < self.actions and action == int(action) and self.is_legal(state, action)

    def random_action(self, state: State, rng: Random) -> Action:
        """Return a uniformly random legal action, or raise `ComponentError` if `state` has none."""
        if self.has_continuous_actions:
            low, high = self.action_range  # type: ignore[misc]
            return low + (high - low) * rng.random()
        selected, legal_count = NO_ACTION, 0
        for action in range(self.actions):
            if self.is_legal(state, action):
                legal_count += 1
                if rng.integers(legal_count) == 0:
                    selected = action
        if legal_count == 0:
            raise ComponentError("a nonterminal state has no legal action")
        return selected

    def create_simulator(self) -> Simulator:
        return self


def check_reward(simulator: Simulator, reward: float) -> None:
    if not simulator.is_tabular:  # noqa: SIM102  (the compiler removes this branch if it is false)
        if not abs(reward) < math.inf:
            raise ComponentError("step returned a reward that is not a finite number")


class MapLayout(NamedTuple):
    """The arrangement of states in a two-dimensional map of values and actions."""

    states: np.ndarray
    """The state in each cell, by (row from the top, column); -1 for an empty cell."""
    action_symbols: list[str]
    caption: str = ""


class TabularMDP(MDP):
    """An MDP with known transitions. A subclass defines `build_model`, and gets a simulator and an oracle."""

    def build_model(self) -> SparseModel:
        raise NotImplementedError("a TabularMDP subclass must define build_model")

    @cached_property
    def model(self) -> SparseModel:
        """The transition table, which solvers take."""
        return self.build_model()

    def get_table(self) -> TabularMDP | None:
        return self

    def create_simulator(self) -> Simulator:
        return TableSimulator(model=self.model)

    def describe_state(self, state: int) -> Label:
        """Return the form of a state index that reports and heuristic policies use."""
        return state

    def get_action_names(self) -> list[Label]:
        return list(range(int(self.model.action.max()) + 1))

    def get_layout(self) -> MapLayout | None:
        return None


class TableSimulator(Simulator):
    """Samples a transition table. Action k is the k-th pair of its state, so legal actions come first."""

    model: Any  # a `SparseModel`, which pydantic must not validate field by field

    is_tabular = True

    @cached_property
    def actions(self) -> int:  # type: ignore[override]
        return int(np.diff(self.model.first_pair).max())

    @cached_property
    def states(self) -> int:  # type: ignore[override]
        return self.model.state_count

    @cached_property
    def reward_range(self) -> tuple[float, float]:  # type: ignore[override]
        return float(self.model.reward.min()), float(self.model.reward.max())

    @cached_property
    def alias_table(self) -> AliasTable:
        return AliasTable.from_model(self.model)

    @cached_property
    def start_states(self) -> np.ndarray:
        return np.flatnonzero(self.model.start)

    @cached_property
    def start_thresholds(self) -> np.ndarray:
        return np.cumsum(self.model.start[self.start_states])

    def count_actions(self, state: int) -> int:
        state = assume_non_negative(state)
        return to_scalar64(self.model.first_pair[state + 1]) - to_scalar64(self.model.first_pair[state])

    def start(self, rng: Random) -> int:
        return to_scalar64(
            self.start_states[sample_index(self.start_thresholds, 0, len(self.start_states), rng)]
        )

    def step(self, state: int, action: int, rng: Random) -> tuple[int, float, bool]:
        pair = assume_non_negative(to_scalar64(self.model.first_pair[assume_non_negative(state)]) + action)
        successor, reward = self.alias_table.sample_outcome(pair, rng.bits())
        return successor, reward, self.count_actions(successor) == 0

    def is_legal(self, state: int, action: int) -> bool:
        return action < self.count_actions(state)

    def random_action(self, state: int, rng: Random) -> int:
        return rng.integers(self.count_actions(state))
