"""Calls to a game's methods that raise `ComponentError` if the result violates the `Game` interface."""

from framework.core.code_digest import digest_values
from framework.core.errors import ComponentError
from framework.core.validation import require
from framework.games.game import CHANCE, Game, State


def get_checked_player(game: Game, state: State) -> int:
    """Return `game.player(state)`. This function cannot be compiled."""
    player = game.player(state)
    if player == CHANCE and not game.stochastic:
        raise ComponentError("player is CHANCE, so the game needs `stochastic = True`")
    if player not in (0, 1, CHANCE):
        raise ComponentError(f"player must be 0, 1 or CHANCE, not {player!r}")
    return int(player)


def get_checked_successor(game: Game, state: State, action: int) -> State:
    """Return `game.play(state, action)`, and check that it did not mutate `state`. This cannot be compiled."""
    digest = digest_values(state).digest
    next_state = game.play(state, action)
    require(
        digest_values(state).digest == digest, "play must return a new state, and not mutate its argument"
    )
    require(next_state is not None, "play must return the next state")
    return next_state


def get_checked_evaluation(game: Game, state: State) -> float:
    estimate = float(game.evaluate(state))
    if not 0.0 <= estimate <= 1.0:
        raise ComponentError("evaluate must lie between 0 and 1")
    return estimate


def get_checked_prior(game: Game, state: State, action: int) -> float:
    prior = float(game.prior(state, action))
    if not 0.0 < prior < 1e30:
        raise ComponentError("prior must be above 0 and finite")
    return prior
