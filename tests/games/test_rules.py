"""The built-in games against known counts and against OpenSpiel."""

from collections import Counter
from functools import cache

import numpy as np
import pyspiel
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from framework.core.jit.kernel import Kernel
from framework.games.connect4 import Connect4
from framework.games.game import CHANCE
from framework.games.kalah import Kalah
from framework.games.othello import PASS, Othello
from framework.games.pgame import PGame
from framework.games.pig import Pig
from framework.games.tictactoe import TicTacToe
from framework.games.validation import check_game


def test_tictactoe_has_the_known_positions_and_games():
    game = TicTacToe()

    @cache
    def count_outcomes(state):
        if game.finished(state):
            return Counter([game.score(state)])
        return sum(
            (count_outcomes(game.play(state, action)) for action in game.list_legal_actions(state)), Counter()
        )

    assert count_outcomes(game.start()) == {1.0: 131_184, 0.0: 77_904, 0.5: 255_168 - 131_184 - 77_904}
    assert count_outcomes.cache_info().currsize == 5478


@Kernel
def count_sequences(game, state, depth):
    return _count_sequences(game, state, depth)


def _count_sequences(game, state, depth):
    if depth == 0:
        return 1
    total = 0
    for action in range(game.actions):
        if game.is_legal(state, action):
            total += _count_sequences(game, game.play(state, action), depth - 1)
    return total


def test_othello_has_the_known_move_sequences():
    game = Othello()
    counts = [count_sequences(game, game.start(), depth) for depth in range(1, 9)]
    assert counts == [4, 12, 56, 244, 1396, 8200, 55092, 390216]


@pytest.mark.parametrize(
    ("game", "name", "to_reference_action", "rare_event"),
    [
        (Othello(), "othello", lambda action, player: action, "pass"),
        (Kalah(), "mancala", lambda action, player: action + 1 + 7 * player, "extra_turn"),
        (TicTacToe(), "tic_tac_toe", lambda action, player: action, "draw"),
    ],
    ids=["othello", "kalah", "tictactoe"],
)
def test_random_games_agree_with_openspiel(game, name, to_reference_action, rare_event):
    rng, event_counts = np.random.default_rng(0), Counter()
    for _ in range(150):
        state, reference_state = game.start(), pyspiel.load_game(name).new_initial_state()
        while not reference_state.is_terminal():
            player, legal = game.player(state), game.list_legal_actions(state)
            assert not game.finished(state) and player == reference_state.current_player()
            assert [
                to_reference_action(action, player) for action in legal
            ] == reference_state.legal_actions()
            action = int(rng.choice(legal))
            if name == "othello":
                assert game.action_name(action) == reference_state.action_to_string(action)
            state = game.play(state, action)
            reference_state.apply_action(to_reference_action(action, player))
            event_counts.update({"pass": action == PASS, "extra_turn": game.player(state) == player})
        assert game.finished(state) and 2 * game.score(state) - 1 == reference_state.returns()[0]
        event_counts["draw"] += game.score(state) == 0.5
    assert event_counts[rare_event] > 5


@given(st.integers(1, 6), st.integers(1, 20), st.randoms())
def test_kalah_of_any_size_matches_list_implementation(pits, seeds, random):
    game = Kalah(pits=pits, seeds=seeds)
    state, own, other = game.start(), [seeds] * pits + [0], [seeds] * pits + [0]
    while any(own[:pits]) and any(other[:pits]):
        assert not game.finished(state)
        index = action = random.choice([pit for pit in range(pits) if own[pit]])
        ring = own + other[:pits]
        seed_count, ring[index] = ring[index], 0
        for _ in range(seed_count):
            index = (index + 1) % len(ring)
            ring[index] += 1
        if index < pits and ring[index] == 1 and ring[2 * pits - index]:
            ring[pits] += 1 + ring[2 * pits - index]
            ring[index] = ring[2 * pits - index] = 0
        own, other = ring[: pits + 1], ring[pits + 1 :] + other[pits:]
        own, other = (own, other) if index == pits else (other, own)
        state = game.play(state, action)
        assert [list(side.to_bytes(pits + 1, "little")) for side in state[:2]] == [own, other]
    lead = (sum(own) - sum(other)) * (1 - 2 * game.player(state))
    assert game.finished(state) and game.score(state) == (1 + np.sign(lead)) / 2


def test_pgame_edge_values_are_uniform_and_keyed_by_path():
    game, edges = PGame(branching=8, depth=4), {0: [], 1: []}
    level = [game.start()]
    while not game.finished(level[0]):
        pairs = [(state, game.play(state, action)) for state in level for action in range(8)]
        edges[game.player(level[0])] += [child.total - state.total for state, child in pairs]
        level = [child for _, child in pairs]
    assert len({state.key for state in level}) == 8**4
    assert [game.score(state) for state in level] == [(1 + np.sign(state.total)) / 2 for state in level]
    for player, values in edges.items():
        counts = np.bincount((1 - 2 * player) * np.array(values))
        assert len(counts) <= 128 and stats.chisquare(counts).pvalue > 1e-3
    assert len({game.start(), game.instance(1).start(), game.instance(2).start()}) == 3


def test_pig_scoring_and_termination():
    game = Pig(target=10, turns=2)
    assert game.player(game.read_position("r")[1]) == CHANCE
    assert game.show(game.read_position("r5r3hr4r1r")[1]) == "X 8, O 0; turn 2 of 2, 0 at stake"
    for position, score in {"r5r5": 1, "r1r6r4": 0, "r2hr3hr1r1": 0, "r2hr2hr1r1": 0.5}.items():
        state = game.read_position(position)[1]
        assert game.finished(state) and game.score(state) == score


@pytest.mark.parametrize(
    ("game", "games"),
    [
        (TicTacToe(), 30),
        (Othello(), 2),
        (Kalah(), 4),
        (PGame(branching=3, depth=6), 5),
        (Pig(), 5),
        (Connect4(width=8, height=7), 5),
    ],
    ids=lambda value: getattr(value, "config_name", None),
)
def test_speed_hooks_match_defaults(game, games):
    check_game(game, games)
