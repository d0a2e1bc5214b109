"""The `Game` interface, with the default of each optional method in terms of the required ones."""

from collections.abc import Callable
from functools import cached_property
from numbers import Integral
from typing import Any, ClassVar

import numpy as np

from framework.core.code_digest import is_builtin
from framework.core.component import Environment, constant
from framework.core.errors import ComponentError, ConfigError
from framework.core.numerics.bits import to_scalar64
from framework.core.numerics.hashing import hash_value
from framework.core.numerics.random import Random
from framework.games.notation import PositionNotation

type State = Any
"""An immutable game state. A compiled game is fastest with a number or a tuple of numbers."""

CHANCE = -1
"""The value of `Game.player` at a chance node."""
NO_ACTION = -1
SPEED_HOOKS = (
    "legal_actions",
    "random_action",
    "winning_action",
    "tactical_action",
    "random_playout",
    "tactical_playout",
    "sound_actions",
    "key",
)
"""The methods that a game may override with faster equivalents."""
HEURISTIC_HOOKS = ("evaluate", "prior", "move_id", "rule_action", "rule_playout")
"""The methods through which a game may supply domain knowledge to a search."""


class Game(Environment):
    """A game of perfect information for players 0 and 1, or for player 0 alone.

    A subclass defines `actions`, `start`, `player`, `is_legal`, `play`, `finished` and `score`. The other
    methods have defaults in terms of those. `framework.check` tests a subclass against this interface.
    """

    actions: ClassVar[int]
    """The number of actions, which are numbered from 0 to `actions - 1`."""
    max_length: ClassVar[int] = 1000
    """An upper bound on the number of moves in a game, chance moves included."""
    stochastic: ClassVar[bool] = False
    """Whether `player` can be `CHANCE`."""
    stepwise: ClassVar[bool] = False
    """Whether `reward` and `discount` apply, as they do when an MDP is searched."""
    lowest: ClassVar[float] = 0.0
    highest: ClassVar[float] = 1.0
    """With `lowest`, the range of values, which a search rescales to [0, 1] for its selection rule."""
    solvable_moves: ClassVar[tuple[int, int]] = (0, 40)
    """The default minimum and maximum length of a random position, chosen so that it is solved quickly."""
    observation_shape: ClassVar[tuple[int, ...]] = ()
    """The shape of the features that `observe` writes, or `()` if the game has none."""

    def __init_subclass__(cls, name: str | None = None) -> None:
        super().__init_subclass__(name)
        # The hooks of a built-in game hard-code its rules, so they would ignore the overrides of a subclass.
        if not is_builtin(cls) and any(getattr(base, "config_name", None) for base in cls.__bases__):
            for hook in SPEED_HOOKS + HEURISTIC_HOOKS:
                if is_builtin(getattr(cls, hook)):
                    setattr(cls, hook, getattr(Game, hook))

    def validate(self) -> None:
        for name in ("actions", "max_length"):
            value = getattr(self, name, None)
            if not (isinstance(value, Integral) and int(value) > 0):
                raise ConfigError(name, f"a game must set it to a positive integer, not {value!r}.")

    def start(self) -> State:
        """Return the initial state, which is the same at every call."""
        raise NotImplementedError("a game needs a start method")

    def player(self, state: State) -> int:
        """Return the player to move: 0, 1 or `CHANCE`. Turns need not alternate."""
        raise NotImplementedError("a game needs a player method")

    def is_legal(self, state: State, action: int) -> bool:
        """Return whether `action` is legal in the unfinished `state`. At least one action must be."""
        raise NotImplementedError("a game needs an is_legal method")

    def play(self, state: State, action: int) -> State:
        """Return the state after the legal `action`, without mutating `state`. No state may recur in a game."""
        raise NotImplementedError("a game needs a play method")

    def finished(self, state: State) -> bool:
        """Return whether `state` is terminal."""
        raise NotImplementedError("a game needs a finished method")

    def score(self, state: State) -> float:
        """Return player 0's score in a terminal state: 1 a win, 1/2 a draw, 0 a loss. Player 1 gets 1 minus it."""
        raise NotImplementedError("a game needs a score method")

    # Chance and step rewards

    @constant
    def action_capacity(self) -> int:
        """The bound on all actions, chance's included. A game that increases it overrides `legal_actions`."""
        return self.actions

    def probability(self, state: State, action: int) -> float:
        """Return the unnormalized probability of the legal `action` at a chance node."""
        return 1.0

    def sample_chance(self, state: State, moves: np.ndarray, rng: Random) -> tuple[int, State]:
        """Sample a chance move. Return an identifier of the outcome, below 2**31, and the next state."""
        chosen, total_weight = NO_ACTION, 0.0
        for index in range(list_actions(self, state, moves)):
            probability = self.probability(state, to_scalar64(moves[index]))
            total_weight += probability
            if rng.random() * total_weight < probability:
                chosen = to_scalar64(moves[index])
        if chosen == NO_ACTION:
            raise ComponentError("chance has no action with a positive probability")
        return chosen, self.play(state, chosen)

    def reward(self, state: State) -> float:
        """Return the reward of the transition into `state`."""
        return 0.0

    def discount(self, state: State) -> float:
        """Return the discount factor that the transition into `state` applies to all later rewards."""
        return 1.0

    # Speed hooks. `moves` is a scratch array of `action_capacity` integers, and `state` is unfinished.

    def legal_actions(self, state: State, moves: np.ndarray) -> int:
        """Write the legal actions to the front of `moves`, and return their number."""
        count = 0
        for action in range(self.actions):
            moves[count] = action
            count += 1 if self.is_legal(state, action) else 0
        return count

    def random_action(self, state: State, moves: np.ndarray, rng: Random) -> int:
        """Return a uniformly random legal action."""
        return to_scalar64(moves[rng.integers(list_actions(self, state, moves))])

    def winning_action(self, state: State) -> int:
        """Return an action that wins immediately for the player to move, or `NO_ACTION`."""
        for action in range(self.actions):
            if self.is_legal(state, action) and is_winning_action(self, state, action):
                return action
        return NO_ACTION

    def tactical_action(self, state: State, moves: np.ndarray, rng: Random) -> int:
        """Return an immediate win, or else a random action that allows no immediate loss, or else any."""
        action = self.winning_action(state)
        if action != NO_ACTION:
            return action
        for remaining in range(list_actions(self, state, moves), 0, -1):
            index = rng.integers(remaining)
            action = to_scalar64(moves[index])
            if is_safe_action(self, state, action):
                break
            moves[index] = moves[remaining - 1]
        return action

    def random_playout(self, state: State, moves: np.ndarray, rng: Random) -> float:
        """Return player 0's value after playing `random_action` to the end of the game."""
        return run_playout(self, state, _choose_random_action, moves, rng)

    def tactical_playout(self, state: State, moves: np.ndarray, rng: Random) -> float:
        """Return player 0's value after playing `tactical_action` to the end of the game."""
        return run_playout(self, state, _choose_tactical_action, moves, rng)

    def sound_actions(self, state: State, moves: np.ndarray) -> int:
        """Write the actions that survive pruning to the front of `moves`, and return their number.

        They are one immediate win, or else the actions that allow no immediate loss, or else all legal
        actions. An override may keep more legal actions, where pruning costs more than it saves.
        """
        action = self.winning_action(state)
        if action != NO_ACTION:
            moves[0] = action
            return 1
        legal_count, safe_count = list_actions(self, state, moves), 0
        for index in range(legal_count):
            if is_safe_action(self, state, to_scalar64(moves[index])):
                moves[safe_count] = moves[index]
                safe_count += 1
        return safe_count if safe_count else legal_count

    def key(self, state: State) -> int:
        """Return a 64-bit hash that only equal states share, for transposition tables."""
        return hash_value(state)

    # Heuristics, which affect the strength of a search but never the rules.

    def evaluate(self, state: State) -> float:
        """Return an estimate in [0, 1] of player 0's score, for the leaves of a search."""
        return 0.5

    def prior(self, state: State, action: int) -> float:
        """Return the unnormalized prior probability of the legal `action`, which is positive and finite."""
        return 1.0

    @constant
    def has_evaluation(self) -> bool:
        return type(self).evaluate is not Game.evaluate

    @constant
    def has_prior(self) -> bool:
        return type(self).prior is not Game.prior

    @constant
    def move_ids(self) -> int:
        """The number of distinct values of `move_id`."""
        return self.actions

    def move_id(self, state: State, action: int) -> int:
        """Return the index, below `move_ids`, by which RAVE and history identify the move across positions."""
        return action

    def rule_action(self, state: State, moves: np.ndarray, rng: Random) -> int:
        """Return the legal action of a fast heuristic policy, for `rule_based` rollouts."""
        return self.tactical_action(state, moves, rng)

    @constant
    def has_rule(self) -> bool:
        return type(self).rule_action is not Game.rule_action

    def rule_playout(self, state: State, moves: np.ndarray, rng: Random) -> float:
        """Return player 0's value after playing `rule_action` to the end of the game."""
        if self.has_rule:
            return run_playout(self, state, _choose_rule_action, moves, rng)
        return self.tactical_playout(state, moves, rng)

    def observe(self, state: State, features: np.ndarray) -> None:
        """Write the features of `state`, from the perspective of the player to move, into `features`.

        `features` is a flat float32 array of `prod(observation_shape)` elements, which the caller has zeroed.
        """
        raise NotImplementedError("a game with an observation_shape needs an observe method")

    def instance(self, key: int) -> Game:
        """Return the member of a family of random games that the stream `key` selects. It is never compiled."""
        return self

    # Notation and display, which are never compiled.

    def action_name(self, action: int) -> str:
        """Return a unique name with no space, comma or hyphen. The default is the action counted from 1."""
        return str(action + 1)

    def describe_action(self, state: State, action: int) -> str:
        """Return the display name of `action`, which may depend on `state`."""
        return self.action_name(action)

    def write_position(self, actions: list[int]) -> str:
        """Return the names of `actions`, joined by hyphens unless every name of the game is one character."""
        return self._notation.join_names(map(self.action_name, actions))

    def read_position(self, position: str) -> tuple[list[int], State]:
        """Return the actions of `position` and the resulting state. Raise `ConfigError` at an illegal move."""
        actions_by_name = self._notation.actions_by_name
        actions, state = [], self.start()
        for move_number, name in enumerate(self._notation.split_position(position), 1):
            if self.finished(state):
                raise ConfigError("position", f"in {position!r} the game is over before move {move_number}.")
            if name not in actions_by_name or not self.is_legal(state, actions_by_name[name]):
                legal = ", ".join(map(self.action_name, self.list_legal_actions(state)))
                message = f"move {move_number} of {position!r}, {name}, is not legal. Legal there: {legal}."
                raise ConfigError("position", message)
            actions.append(actions_by_name[name])
            state = self.play(state, actions_by_name[name])
        return actions, state

    def list_legal_actions(self, state: State) -> list[int]:
        """Return the legal actions of the unfinished `state` as a list."""
        moves = self.allocate_action_buffer()
        return moves[: list_actions(self, state, moves)].tolist()

    def allocate_action_buffer(self) -> np.ndarray:
        """Return an array for the `moves` parameter of the hooks."""
        return np.zeros(self.action_capacity, np.int32)

    def board(self, state: State) -> np.ndarray | None:
        """Return a (rows, columns) array, top row first, of 0 (empty), 1 and 2; or None if there is no grid."""
        return None

    def show(self, state: State) -> str:
        """Return `state` as text for the terminal."""
        board = self.board(state)
        return (
            str(state) if board is None else "\n".join(" ".join(".XO"[cell] for cell in row) for row in board)
        )

    @cached_property
    def _notation(self) -> PositionNotation:
        return PositionNotation(map(self.action_name, range(self.action_capacity)))


def list_actions(game: Game, state: State, moves: np.ndarray) -> int:
    """Call `game.legal_actions` in an unfinished state, and return the validated count."""
    count = game.legal_actions(state, moves)
    if not 0 < count <= game.action_capacity:
        raise ComponentError("an unfinished state has no legal action, or more than `actions`")
    return count


def get_checked_score(game: Game, state: State) -> float:
    score = float(game.score(state))
    if not (game.stepwise or 0.0 <= score <= 1.0):
        raise ComponentError("score must lie between 0 and 1")
    return score


def is_winning_action(game: Game, state: State, action: int) -> bool:
    """Return whether the legal `action` wins immediately. A game with step rewards has no wins."""
    if game.stepwise:
        return False
    next_state = game.play(state, action)
    return game.finished(next_state) and game.score(next_state) == 1.0 - game.player(state)


def is_safe_action(game: Game, state: State, action: int) -> bool:
    """Return whether the legal `action` neither loses immediately nor allows an immediate win in reply."""
    if game.stepwise:
        return True
    mover, next_state = game.player(state), game.play(state, action)
    if game.finished(next_state):
        return game.score(next_state) != mover
    return game.player(next_state) != 1 - mover or game.winning_action(next_state) == NO_ACTION


def run_playout(
    game: Game,
    state: State,
    policy: Callable[[Game, State, np.ndarray, Random], int],
    moves: np.ndarray,
    rng: Random,
) -> float:
    """Return player 0's value after playing `policy` to the end of the game."""
    value, weight = 0.0, 1.0
    for _ in range(game.max_length + 1):
        if game.finished(state):
            return value + weight * get_checked_score(game, state)
        if game.stochastic and game.player(state) == CHANCE:
            state = game.sample_chance(state, moves, rng)[1]
        else:
            state = game.play(state, policy(game, state, moves, rng))
        if game.stepwise:
            value += weight * game.reward(state)
            weight *= game.discount(state)
    raise ComponentError("a game lasted more than `max_length` moves")


def _choose_random_action(game: Game, state: State, moves: np.ndarray, rng: Random) -> int:
    return game.random_action(state, moves, rng)


def _choose_rule_action(game: Game, state: State, moves: np.ndarray, rng: Random) -> int:
    return game.rule_action(state, moves, rng)


def _choose_tactical_action(game: Game, state: State, moves: np.ndarray, rng: Random) -> int:
    return game.tactical_action(state, moves, rng)
