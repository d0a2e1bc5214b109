"""Validates a game by random play: its rules against the interface, and its speed hooks against its rules."""

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral

import numpy as np

from framework.core.code_digest import digest_values, is_builtin
from framework.core.component import constant
from framework.core.component_errors import wrap_component_error, wrap_component_errors
from framework.core.jit.kernel import Kernel
from framework.core.numerics.random import Random
from framework.core.validation import require
from framework.games.checked_calls import (
    get_checked_evaluation,
    get_checked_player,
    get_checked_prior,
    get_checked_successor,
)
from framework.games.game import (
    CHANCE,
    NO_ACTION,
    SPEED_HOOKS,
    Game,
    State,
    get_checked_score,
    is_safe_action,
    is_winning_action,
)

SAMPLED_STATES = 12
_QUICK_CHECK_MOVES = 100
MAX_STANDARD_ERRORS = 5.5
"""Two sample means differ if they are further apart than this. The false positive rate is below 1e-7."""


class PlainRules(Game):
    """Wraps a game, and replaces its speed hooks with the defaults of `Game`."""

    game: Game

    @constant
    def actions(self) -> int:
        return self.game.actions

    @constant
    def action_capacity(self) -> int:
        return self.game.action_capacity

    @constant
    def max_length(self) -> int:
        return self.game.max_length

    @constant
    def stochastic(self) -> bool:
        return self.game.stochastic

    @constant
    def stepwise(self) -> bool:
        return self.game.stepwise

    def start(self) -> State:
        return self.game.start()

    def player(self, state: State) -> int:
        return self.game.player(state)

    def is_legal(self, state: State, action: int) -> bool:
        return self.game.is_legal(state, action)

    def play(self, state: State, action: int) -> State:
        return self.game.play(state, action)

    def finished(self, state: State) -> bool:
        return self.game.finished(state)

    def score(self, state: State) -> float:
        return self.game.score(state)

    def sample_chance(self, state: State, moves: np.ndarray, rng: Random) -> tuple[int, State]:
        return self.game.sample_chance(state, moves, rng)

    def rule_action(self, state: State, moves: np.ndarray, rng: Random) -> int:
        return self.game.rule_action(state, moves, rng)

    def reward(self, state: State) -> float:
        return self.game.reward(state)

    def discount(self, state: State) -> float:
        return self.game.discount(state)


def check_game(game: Game | type[Game], games: int = 100, seed: int = 0) -> None:
    """Play `games` random games from `seed`, and raise `ComponentError` at the first invalid position.

    At some of the positions, the distributions of the randomized hooks are compared with those of the
    defaults. A compiled game must also give the same results when it is interpreted.
    """
    game = game() if isinstance(game, type) else game
    plain, rng = PlainRules(game=game), Random.from_key(seed)
    states_by_key: dict[int, State] = {}
    for game_index in range(games):
        with _track_position(game) as actions:
            states = []
            for state in _iterate_random_game(game, actions, rng):
                states.append(state)
                if game.player(state) != CHANCE:
                    _check_hooks(game, plain, state, rng)
                require(
                    _is_same_state(state, states_by_key.setdefault(game.key(state), state)),
                    "two different states have one key",
                )
            if game_index < SAMPLED_STATES and states:
                length = rng.integers(len(states)) if game_index else 0
                del actions[length:]
                _check_distributions(game, plain, states[length], rng.bits())


def check_rules(game: Game) -> None:
    """Check a user's rules in a few random games. Nothing is compiled, so this can precede every launch."""
    rng, move_count = Random.from_key(0), 0
    while move_count < _QUICK_CHECK_MOVES and not is_builtin(type(game)):
        with _track_position(game) as actions:
            move_count += 1 + len(list(_iterate_random_game(game, actions, rng)))


@contextmanager
def _track_position(game: Game) -> Iterator[list[int]]:
    """Yield a list for the actions played, and add that position to any exception."""
    with wrap_component_errors("to name its actions", game):
        game.write_position([])
    actions: list[int] = []
    try:
        yield actions
    except Exception as error:
        raise wrap_component_error(error, f"at position {game.write_position(actions)!r}", game) from error


def _is_same_state(first: State, second: State) -> bool:
    """Compare by content, which `==` does not do for arrays and plain objects."""
    return digest_values(first).digest == digest_values(second).digest


def _iterate_random_game(game: Game, actions: list[int], rng: Random) -> Iterator[State]:
    """Check and yield each unfinished state, and append the action played in it to `actions`."""
    state, moves, plain = game.start(), game.allocate_action_buffer(), PlainRules(game=game)
    require(_is_same_state(state, game.start()), "start must give the same state every time")
    visited = set()
    while not game.finished(state):
        require(len(actions) < game.max_length, "a game lasted more than `max_length` moves")
        require(
            (digest := digest_values(state).digest) not in visited,
            "play has returned to an earlier state. Count the moves in the state, and end the game at a limit",
        )
        visited.add(digest)
        if get_checked_player(game, state) == CHANCE:
            action, next_state = game.sample_chance(state, moves, rng)
        else:
            action = plain.random_action(state, moves, rng)
            next_state = get_checked_successor(game, state, action)
            require(
                _is_same_state(next_state, game.play(state, action)),
                "play must not be random: model randomness as CHANCE moves",
            )
        yield state
        actions.append(action)
        state = next_state
        require(
            not game.is_compiled or _fits_int64(state),
            "compiled integers wrap at 2**63, and this state has a larger one. Split it, or remove @compiled",
        )
    get_checked_score(game, state)


def _fits_int64(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_fits_int64, value))
    return not isinstance(value, int) or -(2**63) <= value < 2**63


def _check_hooks(game: Game, plain: Game, state: State, rng: Random) -> None:
    legal, listed, moves = (
        plain.list_legal_actions(state),
        game.list_legal_actions(state),
        game.allocate_action_buffer(),
    )
    require(sorted(listed) == legal, f"legal_actions gives {listed}, but is_legal allows {legal}")
    sampled = game.random_action(state, moves, rng)
    require(
        isinstance(sampled, Integral) and sampled in legal,
        f"random_action gives {sampled}, not one of {legal}",
    )
    winning = [action for action in legal if is_winning_action(plain, state, action)]
    actual = game.winning_action(state)
    require(actual in (winning or [NO_ACTION]), f"winning_action gives {actual}, but the wins are {winning}")
    sound = winning or [action for action in legal if is_safe_action(plain, state, action)] or legal
    sampled = game.tactical_action(state, moves, rng)
    require(sampled in sound, f"tactical_action gives {sampled}, not one of {sound}")
    kept = moves[: game.sound_actions(state, moves)].tolist()
    require(
        len(set(kept) & set(legal)) == len(kept)
        and len(set(kept) & set(sound)) >= (1 if winning else len(sound)),
        f"sound_actions gives {kept}, but should give legal actions, with {'one of ' * bool(winning)}{sound}",
    )
    sampled = game.rule_action(state, moves, rng)
    require(sampled in legal, f"rule_action gives {sampled}, not one of {legal}")
    get_checked_evaluation(game, state)
    if game.observation_shape:
        features = np.zeros(np.prod(game.observation_shape), np.float32)
        game.observe(state, features)
        require(np.isfinite(features).all(), "observe must write finite numbers")
    for action in legal:
        get_checked_prior(game, state, action)
        require(0 <= game.move_id(state, action) < game.move_ids, "move_id must be from 0 to `move_ids` - 1")


@Kernel
def _sample_hooks(game: Game, state: State, moves: np.ndarray, rng: Random, samples: np.ndarray) -> None:
    for row in range(len(samples)):
        samples[row, 0] = game.random_playout(state, moves, rng)
        samples[row, 1] = game.tactical_playout(state, moves, rng)
        if game.player(state) != CHANCE:
            samples[row, 2] = game.random_action(state, moves, rng)
        samples[row, 3] = game.rule_playout(state, moves, rng)


def _collect_samples(game: Game, state: State, key: int, count: int, interpreted: bool = False) -> np.ndarray:
    samples = np.zeros((count, 4))
    (_sample_hooks.__wrapped__ if interpreted else _sample_hooks)(
        game, state, game.allocate_action_buffer(), Random.from_key(key), samples
    )
    return samples


def _check_distributions(game: Game, plain: Game, state: State, key: int) -> None:
    if game.is_compiled:
        require(
            np.array_equal(
                _collect_samples(game, state, key, 5), _collect_samples(game, state, key, 5, interpreted=True)
            ),
            "it plays differently compiled and interpreted. Compiled integers wrap at 2**63",
        )
    if all(getattr(type(game), hook) is getattr(Game, hook) for hook in (*SPEED_HOOKS, "rule_playout")):
        return
    count = 5000 if game.is_compiled else 200
    hook_samples, default_samples = (
        _collect_samples(game, state, key, count),
        _collect_samples(plain, state, ~key, count),
    )
    for column, hook in enumerate(("random_playout", "tactical_playout", "random_action", "rule_playout")):
        for power in (1, 2):
            hook_values, default_values = (
                hook_samples[:, column] ** power,
                default_samples[:, column] ** power,
            )
            tolerance = MAX_STANDARD_ERRORS * np.sqrt(
                (hook_values.var() + default_values.var()) / count
            ) + 1e-9 * abs(default_values.mean())
            require(
                abs(hook_values.mean() - default_values.mean()) <= tolerance,
                f"{hook} has a mean{' square' * (power - 1)} of {hook_values.mean():.3f} in {count} draws, "
                f"and the plain rules give {default_values.mean():.3f}",
            )
