"""The transition table `P` of a Gymnasium environment, read into indices."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from framework.core.errors import ConfigError
from framework.mdp.gymnasium.spaces import Element, SpaceIndex
from framework.mdp.model.sparse_model import (
    SparseModel,
    TransitionColumns,
    build_model,
    create_start_distribution,
)

if TYPE_CHECKING:
    import gymnasium

_RESET_COUNT = 100


class GymnasiumTableError(Exception):
    """An environment has no table that describes it. The message is a clause that says why."""


class TableOutcome(NamedTuple):
    probability: float
    successor: int
    reward: float
    terminated: bool


class GymnasiumTable(NamedTuple):
    outcomes: dict[int, dict[int, list[TableOutcome]]]
    """The outcomes by state index and action index."""
    start: list[float]

    @staticmethod
    def from_env(env: Any, states: SpaceIndex, actions: SpaceIndex) -> GymnasiumTable:
        """Each level of `P` is a dict or a sequence. Without `initial_state_distrib` the start must be fixed."""
        if getattr(env.unwrapped, "P", None) is None:
            raise GymnasiumTableError("it has no attribute P")
        try:
            pairs = [
                (state, action, list(outcomes))
                for state, by_action in _index_items(env.unwrapped.P, states)
                for action, outcomes in _index_items(by_action, actions)
            ]
            successors = iter(_to_indices([row[1] for _, _, rows in pairs for row in rows], states))
            outcomes: dict[int, dict[int, list[TableOutcome]]] = {}
            for state, action, rows in pairs:
                if rows:
                    outcomes.setdefault(state, {})[action] = [
                        TableOutcome(float(probability), next(successors), float(reward), bool(terminated))
                        for probability, _, reward, terminated in rows
                    ]
        except (TypeError, ValueError, LookupError) as error:
            raise GymnasiumTableError(
                f"P[state][action] is not a list of (probability, next_state, reward, terminated): {error}"
            ) from None
        return GymnasiumTable(outcomes, _read_start(env, states).tolist())

    def build_model(self, states: SpaceIndex, actions: SpaceIndex) -> SparseModel:
        rows = [
            (state, action, successor, probability, reward, terminated)
            for state, by_action in self.outcomes.items()
            for action, outcomes in by_action.items()
            for probability, successor, reward, terminated in outcomes
        ]
        for _, _, successor, probability, _, terminated in rows:
            if probability and not terminated and successor not in self.outcomes:
                raise GymnasiumTableError(
                    f"P has no action for the nonterminal state {states.get_element(successor)!r}"
                )
        # A state such as a hole, whose every action only terminates there without reward, is terminal.
        nonterminal_states = {
            state
            for state, _, successor, _, reward, terminated in rows
            if successor != state or reward or not terminated
        }
        nonterminal_states.update(np.flatnonzero(self.start).tolist())

        def format_pair(state: int, action: int) -> str:
            return f"state {states.get_element(int(state))!r}, action {actions.get_element(int(action))!r}"

        columns = np.array([row for row in rows if row[0] in nonterminal_states], float).reshape(-1, 6).T
        try:
            return build_model(TransitionColumns(*columns), np.array(self.start), format_pair=format_pair)
        except ConfigError as error:
            raise GymnasiumTableError(error.message.rstrip(".")) from None


def _read_start(env: gymnasium.Env, states: SpaceIndex) -> np.ndarray:
    distribution = getattr(env.unwrapped, "initial_state_distrib", None)
    if distribution is None:
        starts = {states.get_index(env.reset(seed=seed)[0]) for seed in range(_RESET_COUNT)}
        if len(starts) > 1:
            raise GymnasiumTableError("reset() is random, and it has no attribute initial_state_distrib")
        return create_start_distribution(starts.pop(), states.size)
    start = np.zeros(states.size)
    try:
        for state, probability in _index_items(distribution, states):
            start[state] = probability
    except (TypeError, ValueError) as error:
        raise GymnasiumTableError(
            f"initial_state_distrib is not a probability for each state: {error}"
        ) from None
    return start


def _index_items(container: Any, space: SpaceIndex) -> Iterable[tuple[int, Any]]:
    """A sequence is in the order of the space, and may be padded so that `Discrete.start` indexes it."""
    if isinstance(container, Mapping):
        return zip(_to_indices(list(container), space), container.values(), strict=True)
    padding = len(container) - space.size
    if padding not in (0, max(space.start or 0, 0)):
        raise ValueError(f"{len(container)} entries for {space.size} {space.role}s")
    return enumerate(container[padding:])


def _to_indices(keys: list[Element], space: SpaceIndex) -> list[int]:
    """`keys` are all elements of the space, or else all indices."""
    indices = [index for index in map(space.find_index, keys) if index is not None]
    if len(indices) == len(keys):
        return indices
    if all(isinstance(key, int | np.integer) and 0 <= key < space.size for key in keys):
        return [int(key) for key in keys]
    invalid = next(key for key in keys if space.find_index(key) is None)
    raise ValueError(f"the {space.role} {invalid!r} is not in {space.space}")
