"""The game loop that matches, self-play and interactive play share."""

from collections.abc import Callable, Sequence

from framework.core.errors import ComponentError
from framework.core.numerics.random import Random
from framework.games.checked_calls import get_checked_player
from framework.games.game import CHANCE, Game, State, get_checked_score
from framework.search.player import PlayerSession

type MoveListener = Callable[[State, int, int], None]
"""Receives the state before a move, the player who moved (0, 1 or `CHANCE`) and the action."""


class GameInProgress:
    """One game, which pauses at each decision so that the caller can batch the decisions of many games.

    The caller's loop is `while playing.advance_to_decision(): playing.play_action(...)`.

    Args:
        game: The rules.
        opening: The actions played so far.
        state: The state after `opening`.
        chance_rng: The stream that chance moves are sampled from.
        sessions: The players' sessions, which observe every move and are closed when the game ends.
        on_move: Called after every move that follows `opening`.
    """

    def __init__(
        self,
        game: Game,
        opening: Sequence[int],
        state: State,
        chance_rng: Random,
        sessions: Sequence[PlayerSession] = (),
        on_move: MoveListener | None = None,
    ) -> None:
        self.game, self.actions, self.state = game, list(opening), state
        self.chance_rng, self.sessions, self.on_move = chance_rng, sessions, on_move
        self.move_number = len(opening)
        """The number of the current move, counted from 1."""
        self.player_to_move = CHANCE
        """0 or 1 whenever `advance_to_decision` has returned True."""

    def advance_to_decision(self) -> bool:
        """Play chance moves until a player is to move. Return False, and close the sessions, at the end."""
        game = self.game
        while not game.finished(self.state):
            self.move_number = len(self.actions) + 1
            if self.move_number > game.max_length:
                raise ComponentError("a game lasted more than `max_length` moves")
            self.player_to_move = get_checked_player(game, self.state)
            if self.player_to_move != CHANCE:
                return True
            self._append_move(*game.sample_chance(self.state, game.allocate_action_buffer(), self.chance_rng))
        for session in self.sessions:
            session.close()
        return False

    def play_action(self, action: int) -> None:
        """Play a legal action of `player_to_move`."""
        self._append_move(action, self.game.play(self.state, action))

    def get_score(self, player: int) -> float:
        """Return the score of the finished game from the perspective of `player`."""
        return abs(player - get_checked_score(self.game, self.state))

    def _append_move(self, action: int, next_state: State) -> None:
        previous_state, self.state = self.state, next_state
        self.actions.append(action)
        for session in self.sessions:
            session.observe(action)
        if self.on_move:
            self.on_move(previous_state, self.player_to_move, action)
