"""OpenSpiel's games of perfect information, behind the `Game` interface."""

import dataclasses
import re
from functools import cached_property
from typing import Any

import numpy as np

from framework.core.component import constant
from framework.core.errors import ConfigError, format_suggestions, prefix_config_key
from framework.core.numerics.bits import shift_right
from framework.core.numerics.hashing import hash_value
from framework.core.numerics.random import Random
from framework.games.game import CHANCE, NO_ACTION, Game, State, is_winning_action

type _Description = dict[str, Any]
"""A game's parameters, with its short name under `name`. A value may be another description."""


class OpenSpiel(Game, name="openspiel"):
    """A game of the OpenSpiel library, such as chess, go, checkers or backgammon. It runs interpreted.

    `name` is a short name or a game string, such as misere(game=go(komi=7)), to which `parameters` are
    added. A position is OpenSpiel's action numbers plus 1. Returns are scaled to [0, 1].
    """

    name: str
    parameters: dict[str, bool | int | float | str] = dataclasses.field(default_factory=dict)

    is_interpreted = True

    def __getstate__(self) -> dict[str, object]:
        return self.get_field_values()

    def validate(self) -> None:
        game_type, rules = self.rules.get_type(), self.rules
        for is_supported, reason in (
            (
                game_type.information.name == "PERFECT_INFORMATION",
                "has hidden information, which a search would see",
            ),
            (game_type.dynamics.name == "SEQUENTIAL", "has simultaneous moves"),
            (rules.num_players() == 2, f"is for {rules.num_players()} players, not 2"),
            (game_type.utility.name in ("ZERO_SUM", "CONSTANT_SUM"), "is not a zero-sum game"),
            (
                game_type.chance_mode.name != "SAMPLED_STOCHASTIC",
                "samples chance moves from its own random generator",
            ),
        ):
            if not is_supported:
                raise ConfigError("name", f"{self.name} {reason}.")

    @cached_property
    def rules(self) -> Any:
        try:
            import pyspiel
        except ImportError:
            raise ConfigError("", "OpenSpiel is not installed. Run: pip install open_spiel") from None
        with prefix_config_key("name"):
            description = _parse_game_string(self.name)
            _convert_parameters(description)
        with prefix_config_key("parameters"):
            description = _convert_parameters(description | self.parameters | {"name": description["name"]})
        try:
            return pyspiel.load_game(description.pop("name"), description)
        except pyspiel.SpielError as error:
            key = "parameters" if self.parameters else "name"
            raise ConfigError(key, f"{self.name} cannot be loaded: {error}") from None

    def get_input_data(self) -> object:
        from importlib.metadata import version

        return version("open_spiel")

    @cached_property
    def actions(self) -> int:  # type: ignore[override]
        return int(self.rules.num_distinct_actions())

    @constant
    def action_capacity(self) -> int:
        return max(self.actions, int(self.rules.max_chance_outcomes()))

    @cached_property
    def max_length(self) -> int:  # type: ignore[override]
        return int(self.rules.max_history_length())

    @cached_property
    def stochastic(self) -> bool:  # type: ignore[override]
        return bool(self.rules.get_type().chance_mode.name != "DETERMINISTIC")

    @cached_property
    def observation_shape(self) -> tuple[int, ...]:  # type: ignore[override]
        return (
            tuple(self.rules.observation_tensor_shape())
            if self.rules.get_type().provides_observation_tensor
            else ()
        )

    def observe(self, state: State, features: np.ndarray) -> None:
        features[:] = state.observation_tensor()

    def start(self) -> State:
        return self.rules.new_initial_state()

    def player(self, state: State) -> int:
        return CHANCE if state.is_chance_node() else int(state.current_player())

    def is_legal(self, state: State, action: int) -> bool:
        return action in state.legal_actions()

    def play(self, state: State, action: int) -> State:
        return state.child(action)

    def finished(self, state: State) -> bool:
        return bool(state.is_terminal())

    def score(self, state: State) -> float:
        return self.normalize_return(state.player_return(0))

    def normalize_return(self, value: float) -> float:
        return float(
            (value - self.rules.min_utility()) / (self.rules.max_utility() - self.rules.min_utility())
        )

    def probability(self, state: State, action: int) -> float:
        """Cache the outcomes of the last state, since callers query each outcome of a state in turn."""
        cached = self._outcome_cache[0]
        if cached[0] is not state:
            cached = self._outcome_cache[0] = state, dict(state.chance_outcomes())
        return float(cached[1][action])

    @cached_property
    def _outcome_cache(self) -> list[tuple[State, dict[int, float]]]:
        return [(None, {})]

    def sample_chance(self, state: State, moves: np.ndarray, rng: Random) -> tuple[int, State]:
        """Sample by inverse CDF, with one random number where `Game.sample_chance` uses one for each outcome."""
        actions = self.list_legal_actions(state)
        cumulative = np.cumsum([self.probability(state, action) for action in actions])
        action = actions[np.searchsorted(cumulative, rng.random() * cumulative[-1], side="right")]
        return action, self.play(state, action)

    def key(self, state: State) -> int:
        """Hash the whole history, since repetition rules can depend on it."""
        return hash_value(state.history_str().encode())

    def legal_actions(self, state: State, moves: np.ndarray) -> int:
        legal = state.legal_actions()
        moves[: len(legal)] = legal
        return len(legal)

    sound_actions = legal_actions

    def winning_action(self, state: State) -> int:
        return next(
            (action for action in state.legal_actions() if is_winning_action(self, state, action)), NO_ACTION
        )

    def random_playout(self, state: State, moves: np.ndarray, rng: Random) -> float:
        import pyspiel

        *seeds, chance_seed = (shift_right(rng.bits(), 33) for _ in range(3))
        bots = [pyspiel.make_uniform_random_bot(player, seed) for player, seed in enumerate(seeds)]
        return self.normalize_return(pyspiel.evaluate_bots(state.clone(), bots, chance_seed)[0])

    def rule_action(self, state: State, moves: np.ndarray, rng: Random) -> int:
        """Play a random action: finding wins and blocks from Python would slow a rollout a thousandfold."""
        return self.random_action(state, moves, rng)

    rule_playout = random_playout

    def describe_action(self, state: State, action: int) -> str:
        return str(state.action_to_string(action))

    def show(self, state: State) -> str:
        return str(state).rstrip()


def _parse_game_string(text: str) -> _Description:
    import pyspiel

    if text.count("(") != text.count(")") or not re.fullmatch(r"\w+(\(.*\))?", text := text.strip()):
        raise ConfigError(
            "", f"{text!r} is not a game. Write NAME or NAME(KEY=VALUE,...), as in misere(game=nim())."
        )
    try:
        return dict(pyspiel.game_parameters_from_string(re.sub(r"\s*([(),=])\s*", r"\1", text)))
    except pyspiel.SpielError as error:
        raise ConfigError("", f"{text!r} cannot be parsed: {error}") from None


def _convert_parameters(description: _Description) -> _Description:
    """Return `description` with each value in the type that its game declares. OpenSpiel converts none."""
    import pyspiel

    specifications = {
        game_type.short_name: game_type.parameter_specification for game_type in pyspiel.registered_games()
    }
    name = description["name"]
    if name not in specifications:
        raise ConfigError("", f"{name!r} is unknown. {format_suggestions(name, specifications)}")
    defaults, converted = specifications[name] | {"name": name}, {}
    for key, value in description.items():
        if key not in defaults:
            raise ConfigError(
                "", f"{name} has no parameter {key!r}. {format_suggestions(key, specifications[name])}"
            )
        expected_type = type(defaults[key])
        if expected_type is dict and isinstance(value, str | dict):
            value = _convert_parameters(_parse_game_string(value) if isinstance(value, str) else value)
        elif type(value) in (int, float) and (
            expected_type in (float, str) or (expected_type is int and value.is_integer())
        ):
            value = expected_type(value)
        if type(value) is not expected_type:
            type_name = "game string" if expected_type is dict else expected_type.__name__
            raise ConfigError("", f"{key} of {name} must be of type {type_name}, not {value!r}.")
        converted[key] = value
    return converted
