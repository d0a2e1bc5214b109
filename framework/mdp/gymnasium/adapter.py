"""Adapts Gymnasium environments with discrete spaces."""

import copy
import dataclasses
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from framework.core.code_digest import is_library
from framework.core.component_errors import format_user_line
from framework.core.errors import ConfigError
from framework.core.numerics.random import Random
from framework.mdp.environment import Label, MapLayout, Simulator, TabularMDP
from framework.mdp.gymnasium.registration import Registration
from framework.mdp.gymnasium.spaces import Element, SpaceIndex
from framework.mdp.gymnasium.table import GymnasiumTable, GymnasiumTableError
from framework.mdp.gymnasium.table_validation import validate_table
from framework.mdp.model.sparse_model import SparseModel

if TYPE_CHECKING:
    import gymnasium

_ACTION_SYMBOLS = {"FrozenLakeEnv": "←↓→↑", "CliffWalkingEnv": "↑→↓←"}
_MAX_STATES = 2**31 - 1


class _Description(NamedTuple):
    states: SpaceIndex
    actions: SpaceIndex
    episode_steps: int | None
    model: SparseModel | None = None
    layout: MapLayout | None = None
    table_error: str = ""
    """The reason why `model` is None."""


class Gymnasium(TabularMDP, name="gymnasium"):
    """A Gymnasium environment with discrete actions and observations; `options` go to `gymnasium.make`.

    One whose transition table agrees with `step` runs compiled and has an oracle. Any other runs interpreted,
    for learners only. Gymnasium's step limit truncates a learner's episode, and is not part of the objective.
    """

    id: str = "FrozenLake-v1"
    options: dict[str, Any] = dataclasses.field(default_factory=dict)
    reward_range: tuple[float, float] | None = None
    """Without a table: the minimum and maximum reward of a step, for agents that require them."""

    def validate(self) -> None:
        _ = self.description

    @property
    def label(self) -> str:
        return self.id

    @cached_property
    def registration(self) -> Registration:
        """The resolved id. It is pickled with the component, since workers have an empty registry."""
        try:
            import gymnasium  # noqa: F401
        except ImportError:
            raise ConfigError("", "Gymnasium is missing: pip install 'regretlab[gymnasium]'.") from None
        try:
            return Registration.from_id(self.id)
        except Exception as error:
            raise ConfigError(
                "id", f"Gymnasium cannot make {self.id!r}: {error}{format_user_line(error)}"
            ) from None

    def make_env(self, **options: object) -> gymnasium.Env:
        registration = self.registration
        try:
            return registration.make_env(self.options | options)
        except Exception as error:
            key = "options" if self.options and isinstance(error, TypeError | KeyError) else "id"
            raise ConfigError(
                key, f"Gymnasium cannot make {self.id!r}: {error}{format_user_line(error)}"
            ) from None

    @cached_property
    def description(self) -> _Description:
        with closing(self.make_env(max_episode_steps=-1)) as env:
            states = SpaceIndex(env.observation_space, "observation")
            actions = SpaceIndex(env.action_space, "action")
            if (size := max(states.size, actions.size)) > _MAX_STATES:
                raise ConfigError("id", f"it has a space of {size:,} elements; the limit is {_MAX_STATES:,}.")
            limit = self.options.get("max_episode_steps") or self.registration.spec.max_episode_steps
            description = _Description(states, actions, None if limit == -1 else limit)
            try:
                model = self.read_model(env, states, actions)
            except GymnasiumTableError as error:
                return description._replace(table_error=str(error))
            except ConfigError as error:
                raise ConfigError(error.key.removeprefix("env."), error.message) from None
            except Exception as error:
                message = f"{self.id} failed in reset or step: {type(error).__name__}: {error}{format_user_line(error)}"
                raise ConfigError("id", message) from error
            layout, base = None, cast(Any, env.unwrapped)
            if symbols := _ACTION_SYMBOLS.get(type(base).__name__):
                shape = base.desc.shape if hasattr(base, "desc") else base.shape
                layout = MapLayout(np.arange(states.size).reshape(shape), list(symbols))
            return description._replace(model=model, layout=layout)

    def read_model(self, env: gymnasium.Env, states: SpaceIndex, actions: SpaceIndex) -> SparseModel:
        table = GymnasiumTable.from_env(env, states, actions)
        model = table.build_model(states, actions)
        with self.make_env() as second_env:
            if GymnasiumTable.from_env(second_env, states, actions) != table:
                message = f"the table of {self.id} differs each time it is made, whatever the seed."
                raise ConfigError(
                    "options", f"{message} Make it constant; for FrozenLake, set desc=[SFF,FHF,FFG]."
                )
        validate_table(env, table, states, actions)
        return model

    def iterate_code(self) -> Iterator[Callable[..., object]]:
        yield from super().iterate_code()
        yield from (item for item in self.registration.iterate_callables() if not is_library(item))

    def get_input_data(self) -> object:
        import gymnasium

        (spec, wrappers), description = self.registration, self.description
        definition = spec.entry_point, spec.kwargs, wrappers, description.episode_steps
        return gymnasium.__version__, definition, description.model and description.model.get_field_values()

    def build_model(self) -> SparseModel:
        if self.description.model is None:
            raise ConfigError(
                "id", f"{self.id} has no usable transition table: {self.description.table_error}."
            )
        return self.description.model

    def get_table(self) -> TabularMDP | None:
        return self if self.description.model else None

    def create_simulator(self) -> Simulator:
        return super().create_simulator() if self.get_table() else GymnasiumSimulator(source=self)

    def describe_state(self, state: int) -> Element:
        return self.description.states.get_element(state)

    def get_action_names(self) -> list[Label]:
        actions = self.description.actions
        return [actions.get_element(index, is_hashable=True) for index in range(actions.size)]

    def get_episode_limit(self) -> int | None:
        return self.description.episode_steps

    def get_layout(self) -> MapLayout | None:
        return self.description.layout


class GymnasiumSimulator(Simulator):
    """Steps the environment itself, without its time limit. Each episode is seeded from the run's stream."""

    source: Gymnasium

    is_interpreted = True
    is_generative = False

    def __getstate__(self) -> dict[str, object]:
        return self.get_field_values()

    @cached_property
    def env(self) -> gymnasium.Env:
        return self.source.make_env(max_episode_steps=-1)

    @cached_property
    def actions(self) -> int:  # type: ignore[override]
        return self.source.description.actions.size

    @cached_property
    def states(self) -> int:  # type: ignore[override]
        return self.source.description.states.size

    @cached_property
    def reward_range(self) -> tuple[float, float] | None:  # type: ignore[override]
        return self.source.reward_range

    def start(self, rng: Random) -> Element:
        return _copy_observation(self.env.reset(seed=rng.integers(2**62))[0])

    def step(self, state: Element, action: int, rng: Random) -> tuple[Element, float, bool]:
        element = self.source.description.actions.get_element(action)
        observation, reward, terminated, truncated, _ = self.env.step(element)
        if truncated and not terminated:
            raise ConfigError(
                "env.id", "the environment truncates episodes itself. Set episode_steps below its limit."
            )
        return _copy_observation(observation), float(reward), bool(terminated)

    def identify(self, state: Element) -> int:
        return self.source.description.states.get_index(state)


def _copy_observation(observation: Element) -> Element:
    """An environment may return one array or dict each time, and modify it in place."""
    return observation if isinstance(observation, int | np.integer) else copy.deepcopy(observation)
