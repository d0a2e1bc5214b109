"""Connect4 against published counts and OpenSpiel, and its playout hooks against exact probabilities."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from framework.core.errors import ConfigError
from framework.core.jit.kernel import Kernel
from framework.core.numerics.random import Random
from framework.games.connect4 import Connect4, Connect4State
from framework.games.game import Game
from framework.games.validation import check_game

SIZES = [(7, 6), (4, 4), (5, 4), (9, 6), (8, 7), (7, 8), (4, 15), (2, 15), (9, 2), (2, 2)]


@Kernel
def expand_ply(game, boards, children, parents):
    count = 0
    for row in range(len(boards)):
        board = Connect4State(boards[row, 0], boards[row, 1])
        for action in range(0 if game.finished(board) else game.actions):
            if game.is_legal(board, action):
                children[count, 0], children[count, 1] = game.play(board, action)
                parents[count] = row
                count += 1
    return count


def test_sequence_and_position_counts_match_published_values():
    boards, path_counts, counts = np.zeros((1, 2), np.int64), np.ones(1), []
    for _ in range(9):
        children, parents = np.zeros((7 * len(boards), 2), np.int64), np.zeros(7 * len(boards), np.int64)
        count = expand_ply(Connect4(), boards, children, parents)
        _, first, inverse = np.unique(children[:count].sum(axis=1), return_index=True, return_inverse=True)
        boards, path_counts = children[first], np.bincount(inverse, path_counts[parents[:count]])
        counts.append((path_counts.sum(), len(boards)))
    sequences, positions = zip(*counts, strict=True)
    assert sequences == (7, 49, 343, 2401, 16807, 117649, 823536, 5673234, 39394572)
    assert positions == (7, 49, 238, 1120, 4263, 16422, 54859, 184275, 558186)


@pytest.mark.parametrize(("width", "height"), SIZES)
def test_random_games_agree_with_openspiel(width, height):
    reference_game = pytest.importorskip("pyspiel").load_game(
        "connect_four", {"columns": width, "rows": height}
    )
    game, rng = Connect4(width=width, height=height), np.random.default_rng(0)
    for _ in range(150):
        state, reference_state = game.start(), reference_game.new_initial_state()
        while not reference_state.is_terminal():
            assert not game.finished(state)
            assert (game.player(state), game.list_legal_actions(state)) == (
                reference_state.current_player(),
                reference_state.legal_actions(),
            )
            action = int(rng.choice(reference_state.legal_actions()))
            state = game.play(state, action)
            reference_state.apply_action(action)
        assert game.finished(state) and 2 * game.score(state) - 1 == reference_state.returns()[0]
        assert game.show(state).lower().replace(" ", "").split()[:-1] == str(reference_state).split()


@given(st.sampled_from(SIZES), st.integers(0, 2**63 - 1), st.integers(0, 2**63 - 1))
def test_threats_are_the_cells_that_complete_a_line(size, first_bits, second_bits):
    game = Connect4(width=size[0], height=size[1])
    stones = first_bits & second_bits & game.board_mask
    if not game.has_four(stones):
        # A cell right under a stone cannot be empty in play.
        empty = game.board_mask & ~stones & ~(stones >> 1)
        cells = [1 << index for index in range(63) if empty >> index & 1]
        assert game.find_threats(stones) & empty == sum(
            cell for cell in cells if game.has_four(stones | cell)
        )


@pytest.mark.parametrize(("width", "height"), [(7, 6), (8, 7)])
def test_rules_and_speed_hooks_pass_validation(width, height):
    check_game(Connect4(width=width, height=height), games=15)


@pytest.mark.parametrize("hook", ["random_playout", "tactical_playout"])
def test_playouts_match_exact_outcome_probabilities(hook):
    game = Connect4(width=4, height=4)

    def find_wins(state):
        return [
            move for move in game.list_legal_actions(state) if game.has_four(get_mover_stones(state, move))
        ]

    def get_mover_stones(state, move):
        board = game.play(state, move)
        return board.mover ^ board.stones

    @cache
    def compute_probabilities(state):
        if game.finished(state):
            return np.eye(3)[int(2 * game.score(state))]
        moves = game.list_legal_actions(state)
        if hook == "tactical_playout":
            replies = {move: game.play(state, move) for move in moves}
            safe = [move for move in moves if game.finished(replies[move]) or not find_wins(replies[move])]
            moves = find_wins(state) or safe or moves
        return np.mean([compute_probabilities(game.play(state, move)) for move in moves], axis=0)

    for position in ("121234", "2233144"):
        state, rng = game.read_position(position)[1], Random.from_key(1)
        scores = [
            int(2 * getattr(game, hook)(state, game.allocate_action_buffer(), rng)) for _ in range(2000)
        ]
        for observed, probability in zip(
            np.bincount(scores, minlength=3), compute_probabilities(state), strict=True
        ):
            assert stats.binomtest(observed, 2000, min(probability, 1)).pvalue > 1e-4


def test_four_in_line_on_full_board_wins():
    game = Connect4(width=4, height=4)
    state = game.read_position("222134112133443")[1]
    assert not game.finished(state) and game.player(state) == 1
    assert game.score(game.play(state, 3)) == 0
    for playout in (game.random_playout, game.tactical_playout):
        assert playout(state, game.allocate_action_buffer(), Random.from_key(0)) == 0


def test_subclass_does_not_inherit_hard_coded_playouts():
    class Misere(Connect4):
        def score(self, state):
            return 1 - super().score(state)

    assert Misere.tactical_playout is Game.tactical_playout
    check_game(Misere(width=4, height=4), games=3)


def test_position_accepts_any_separator():
    game = Connect4()
    assert {game.read_position(text)[1] for text in ("4453", "4 4 5 3", "4,4,5,3", "4-4-5-3")} == {
        game.read_position(game.write_position([3, 3, 4, 2]))[1]
    }
    assert game.show(game.read_position("4453")[1]).splitlines()[-3:] == [
        ". . . O . . .",
        ". . O X X . .",
        "1 2 3 4 5 6 7",
    ]


@pytest.mark.parametrize(
    ("position", "message"),
    [
        ("48", "move 2 of '48', 8"),
        ("40", "move 2"),
        ("1111111", "move 7"),
        ("12121212", "over before move 8"),
    ],
)
def test_illegal_position_error_names_the_move(position, message):
    with pytest.raises(ConfigError, match=message):
        Connect4().read_position(position)


@pytest.mark.parametrize(("width", "height"), [(9, 7), (8, 8), (10, 4), (1, 6)])
def test_unsupported_board_size_is_rejected(width, height):
    with pytest.raises(ConfigError, match=r"^(width|height)"):
        Connect4(width=width, height=height)
