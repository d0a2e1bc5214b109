"""The work unit of a match: complete games between two players."""

import math
import time

import numpy as np

from framework.core.component_errors import wrap_component_error, wrap_component_errors
from framework.core.errors import ComponentError, ConfigError
from framework.core.numerics.random import Random, StreamKind, derive_stream_key
from framework.core.work_unit import Arrays
from framework.games.game import CHANCE, Game, State
from framework.games.positions import get_game_instance, is_family
from framework.search.player import Decision, Player, get_batch_size, get_checked_action
from framework.search.runners.game_in_progress import GameInProgress

MOVE_COLUMNS = ("run", "side", "move_number", *Decision._fields[:-1])
_MAX_OPENING_ATTEMPTS = 1000
_MAX_CONCURRENT_GAMES = 50


def draw_opening(
    game: Game, position: str, length: int, seed: int, opening_index: int
) -> tuple[list[int], State]:
    """Return the actions and state after `position` and `length` random moves that do not end the game."""
    rng, moves = Random.from_key(seed, opening_index, StreamKind.INSTANCE), game.allocate_action_buffer()
    prefix, start = game.read_position(position)
    for _ in range(_MAX_OPENING_ATTEMPTS):
        actions, state = list(prefix), start
        while not game.finished(state):
            if len(actions) == len(prefix) + length:
                return actions, state
            if game.player(state) == CHANCE:
                action, state = game.sample_chance(state, moves, rng)
            else:
                action = game.random_action(state, moves, rng)
                state = game.play(state, action)
            actions.append(action)
    raise ConfigError("opening_moves", f"{length} is too many: random play never leaves the game unfinished.")


def play_games(
    first: Player, second: Player, game: Game, position: str, opening_moves: int, seed: int, runs: range
) -> Arrays:
    """Play `runs`. Runs 2k and 2k + 1 share an opening and the chance stream; `first` is player 0 in run 2k.

    `scores` has the score of `first` in each run. `moves` has a row of `MOVE_COLUMNS` for each decision,
    where side 0 is `first`, and `seconds` has the duration of each decision.
    """
    players, scores, moves, cold_sides = (first, second), [], [], {0, 1}
    move_seconds: list[float] = []
    batch_size = count_concurrent_games(first, second, game)
    for offset in range(0, len(runs), batch_size):
        batch = [
            _MatchGame(players, game, position, opening_moves, seed, run)
            for run in runs[offset : offset + batch_size]
        ]
        while unfinished := [match_game for match_game in batch if match_game.side is not None]:
            side = int(2 * sum(match_game.side == 1 for match_game in unfinished) > len(unfinished))
            waiting = [match_game for match_game in unfinished if match_game.side == side]
            player, current = players[side], waiting[0]
            try:
                if side in cold_sides:
                    cold_sides.remove(side)
                    player.warm_up(current.game, current.state)
                start_time = time.perf_counter()
                if len(waiting) > 1 and get_batch_size(player, game) > 1:
                    states = [match_game.state for match_game in waiting]
                    keys = [match_game.decision_key for match_game in waiting]
                    decisions = player.decide_all(game, states, keys)
                else:
                    decisions = []
                    for current in waiting:
                        decisions.append(current.sessions[side].decide(current.state, current.decision_key))
                seconds = (time.perf_counter() - start_time) / len(waiting)
            except Exception as error:
                raise current.wrap_error(error) from error
            for match_game, decision in zip(waiting, decisions, strict=True):
                move_number = match_game.move_number
                match_game.apply_decision(decision)
                moves.append((match_game.run, side, move_number, *decision[:-1]))
                move_seconds.append(seconds)
        scores += [match_game.final_score for match_game in batch]
    return {
        "scores": np.array(scores),
        "moves": np.array(moves, float).reshape(-1, len(MOVE_COLUMNS)),
        "seconds": np.array(move_seconds),
    }


def count_concurrent_games(first: Player, second: Player, game: Game) -> int:
    """Return how many games to interleave, which is more than 1 only for a player that batches positions."""
    batch_size = max(get_batch_size(first, game), get_batch_size(second, game))
    return 1 if is_family(game) else min(batch_size, _MAX_CONCURRENT_GAMES)


class _MatchGame(GameInProgress):
    """One game of a match, which is always either finished or waiting for the decision of `side`."""

    def __init__(
        self,
        players: tuple[Player, Player],
        family: Game,
        position: str,
        opening_moves: int,
        seed: int,
        run: int,
    ) -> None:
        with wrap_component_errors(f"in the opening of run {run}", family):
            game = get_game_instance(family, seed, run // 2)
            opening, state = draw_opening(game, position, opening_moves, seed, run // 2)
        with wrap_component_errors(f"at the start of run {run}", *players):
            sessions = [player.create_session(game) for player in players]
        super().__init__(
            game, opening, state, Random.from_key(seed, run // 2, StreamKind.ENVIRONMENT), sessions
        )
        self.players, self.run = players, run
        self.agent_key = derive_stream_key(seed, run, StreamKind.AGENT)
        self.side: int | None = None
        """The index in `players` of the agent to move, or None once the game is over."""
        self.final_score = math.nan
        self.apply_decision(None)

    @property
    def decision_key(self) -> int:
        return derive_stream_key(self.agent_key, self.move_number)

    def apply_decision(self, decision: Decision | None) -> None:
        """Play `decision`, which is None only before the first turn, and the chance moves that follow."""
        try:
            if self.side is not None:
                self.play_action(get_checked_action(self.game, self.state, decision))
            if self.advance_to_decision():
                self.side = (self.player_to_move + self.run) % 2
            else:
                self.final_score, self.side = self.get_score(self.run % 2), None
        except Exception as error:
            raise self.wrap_error(error) from error

    def wrap_error(self, error: Exception) -> ComponentError:
        return wrap_component_error(
            error, f"in run {self.run} at move {self.move_number}", self.players[self.side or 0], self.game
        )
