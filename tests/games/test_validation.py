"""`check_game` accepts valid games, and identifies the defect in invalid ones."""

import itertools

import numpy as np
import pytest
from support.small_games import DelayedRewards, DiceTree, RandomTree

from framework.core.component import compiled
from framework.core.errors import ComponentError, ConfigError
from framework.games.game import CHANCE, Game
from framework.games.validation import check_game

CALL_COUNTER = itertools.count()


class RaceToNine(Game):
    """Add 1, 2 or 3; whoever reaches 9 wins."""

    actions = 3

    def start(self):
        return 0, 0

    def player(self, state):
        return state[1]

    def is_legal(self, state, action):
        return state[0] + action < 9

    def play(self, state, action):
        return state[0] + action + 1, 1 - state[1]

    def finished(self, state):
        return state[0] >= 9

    def score(self, state):
        return float(state[1])


@pytest.mark.parametrize(
    "game", [RaceToNine, RandomTree(seed=3), DiceTree(seed=3), DelayedRewards(discount_factor=0.5)], ids=str
)
def test_valid_games_pass(game):
    assert check_game(game) is None


@pytest.mark.parametrize(
    ("name", "member", "message"),
    [
        ("start", lambda self: (next(CALL_COUNTER) % 2, 0), "same state every time"),
        ("player", lambda self, state: state[1] + 1, "not 2"),
        ("player", lambda self, state: CHANCE, "stochastic = True"),
        ("is_legal", lambda self, state, action: state[0] < 4, "no legal action"),
        (
            "play",
            lambda self, state, action: (state[0] + 1 + next(CALL_COUNTER) % 2, 0),
            "must not be random",
        ),
        ("play", lambda self, state, action: None, "return the next state"),
        ("play", lambda self, state, action: 1 / 0, r"ZeroDivisionError.*\n  test_validation.py, line"),
        ("max_length", 2, "max_length"),
        ("score", lambda self, state: 2.0 * state[1] - 1, "between 0 and 1"),
        ("score", Game.score, "needs a score method"),
        ("legal_actions", lambda self, state, moves: 1, r"legal_actions gives \[0\]"),
        ("random_action", lambda self, state, moves, rng: 3, "random_action gives 3"),
        ("random_action", lambda self, state, moves, rng: 0, "random_.* has a mean"),
        ("winning_action", lambda self, state: -1, "(winning|tactical)_action gives"),
        (
            "sound_actions",
            lambda self, state, moves: min(1, self.legal_actions(state, moves)),
            "sound_actions gives",
        ),
        ("key", lambda self, state: state[0], "two different states have one key"),
        ("evaluate", lambda self, state: -1.0, "evaluate must lie between"),
        ("prior", lambda self, state, action: action, "prior must be above 0"),
        ("move_id", lambda self, state, action: 3, "move_id must be"),
        ("rule_action", lambda self, state, moves, rng: 3, "rule_action gives 3"),
        ("tactical_action", Game.random_action, "tactical_action gives"),
        ("random_playout", lambda self, state, moves, rng: 0.5, "random_playout has a mean square"),
        ("tactical_playout", Game.random_playout, "tactical_playout has a mean"),
    ],
)
def test_defect_is_reported_with_its_position(name, member, message):
    with pytest.raises(ComponentError, match=f"^Broken failed at position '\\d*': .*{message}"):
        check_game(type("Broken", (RaceToNine,), {name: member})())


def test_array_state_is_accepted_unless_play_mutates_it(run):
    class InPlace(RaceToNine):
        def start(self):
            return np.zeros(2, int)

        def play(self, state, action):
            state[:] = super().play(state, action)
            return state

    class Copying(InPlace):
        def play(self, state, action):
            return super().play(state.copy(), action)

    check_game(Copying, games=3)
    assert run("mcts_analyse", env=Copying).agents == run("mcts_analyse", env=RaceToNine).agents
    for attempt in (
        lambda: check_game(InPlace),
        lambda: run("mcts_analyse", env=InPlace),
        lambda: run("mcts_accuracy", env=InPlace),
    ):
        with pytest.raises(ComponentError, match="not mutate its argument"):
            attempt()


def test_compiled_integer_overflow_is_detected():
    @compiled
    class Overflowing(RaceToNine):
        def score(self, state):
            return float(state[0] << 60 > 0)

    with pytest.raises(ComponentError, match="differently compiled and interpreted"):
        check_game(Overflowing())


@compiled
class OversizedState(RaceToNine):
    def play(self, state, action):
        return state[0] + action + 1, 1 - state[1], 1 << 12 * state[0]


class Misnamed(RaceToNine):
    names: str = "a A b"

    def action_name(self, action):
        return self.names.split()[action]


class CyclicGame(RaceToNine):
    def play(self, state, action):
        return state[0] + (state[0] < 4), 1 - state[1]


@pytest.mark.parametrize(
    ("game", "message"),
    [
        (Misnamed(), "gives 'A' for action 1"),
        (Misnamed(names="a1-a2 b c"), "gives 'a1-a2' for action 0"),
        (CyclicGame(), "returned to an earlier state"),
        (OversizedState(), "wrap at 2"),
    ],
)
def test_invalid_rules_are_rejected_before_launch(run, game, message):
    for attempt in (
        check_game,
        lambda game: run("mcts_accuracy", env=game),
        lambda game: run("tournament", env=game),
    ):
        with pytest.raises(ComponentError, match=message):
            attempt(game)


def test_missing_action_count_is_rejected():
    with pytest.raises(ConfigError, match=r"^actions"):
        type("Bare", (Game,), {})()
