"""The solvers and the depth-limited searches against reference minimax and published results."""

import signal
import threading
import time
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support.small_games import DelayedRewards, DiceTree, RandomTree, ScriptedTree, make_minimax_function

from framework.core.errors import ConfigError, RegretlabError
from framework.core.jit.kernel import Kernel
from framework.core.numerics.random import Random
from framework.games.connect4 import Connect4
from framework.games.game import CHANCE
from framework.games.kalah import Kalah
from framework.games.pgame import PGame
from framework.games.pig import Pig
from framework.games.tictactoe import TicTacToe
from framework.search.exact import connect4_solver
from framework.search.exact.minimax_agents import AlphaBeta, Minimax
from framework.search.exact.oracle import GameSolver
from framework.search.exact.proof_number import ProofNumber
from framework.search.flat_monte_carlo import FlatMonteCarlo
from framework.search.player import RandomPlayer
from framework.search.proofs import UNPROVED

SEEDS = st.integers(0, 10**6)


def sample_position(game, length, rng):
    while True:
        state = game.start()
        for _ in range(length):
            if not game.finished(state):
                state = game.play(state, game.tactical_action(state, game.allocate_action_buffer(), rng))
        if not game.finished(state):
            return state


def make_connect4_scorers(game):
    """Return functions for a state's score by enumeration, before and after a move."""

    @cache
    def score_after_move(state):
        if not game.finished(state):
            return -score(state)
        return 0 if game.score(state) == 0.5 else (game.max_length - state.stones.bit_count()) // 2 + 1

    def score(state):
        return max(score_after_move(game.play(state, action)) for action in game.list_legal_actions(state))

    return score, score_after_move


@pytest.mark.parametrize(("width", "height", "empty_count"), [(7, 6, 12), (5, 5, 13), (8, 7, 11)])
def test_connect4_scores_moves_and_values_equal_enumeration(width, height, empty_count):
    game, rng, observed_values = Connect4(width=width, height=height), Random.from_key(width), set()
    score, score_after_move = make_connect4_scorers(game)
    for index in range(40):
        state = sample_position(
            game, game.max_length - (empty_count if index >= empty_count else index + 1), rng
        )
        solution, (values, _) = (
            GameSolver().solve(game, state),
            GameSolver().compute_action_values(game, state),
        )
        assert solution.score == score(state) == score_after_move(game.play(state, solution.action))
        exact = {
            action: (1 + np.sign(score_after_move(game.play(state, action)))) / 2
            for action in game.list_legal_actions(state)
        }
        assert {action: value for action, value in enumerate(values) if value == value} == exact
        observed_values.add(solution.value)
    assert observed_values == {0, 0.5, 1}


@pytest.mark.parametrize(
    ("width", "height", "value"), [(4, 4, 0.5), (5, 4, 0.5), (5, 5, 0.5), (7, 4, 0.5), (6, 4, 0)]
)
def test_small_boards_have_tromps_results(width, height, value):
    game = Connect4(width=width, height=height)
    assert GameSolver().solve(game, game.start()).value == value


def test_score_is_independent_of_table_size_and_earlier_positions():
    game, rng, small_memory = Connect4(), Random.from_key(1), connect4_solver.allocate_memory(16)
    states = [sample_position(game, 10, rng) for _ in range(6)]
    first = [GameSolver().solve(game, state) for state in states]
    assert [GameSolver().solve(game, state) for state in reversed(states)] == first[::-1]
    assert max(solution.nodes for solution in first) > 2**20  # so the table has grown
    for state, solution in zip(states, first, strict=True):
        connect4_solver.reset_memory(small_memory, 10**9)
        assert connect4_solver.solve_position(game, small_memory, *state, -42, 42)[0] == solution.score


def test_interpreted_solver_visits_the_same_nodes(monkeypatch):
    game = Connect4()
    states = [sample_position(game, 24, Random.from_key(seed)) for seed in range(8)]
    compiled_result = [GameSolver().solve(game, state) for state in states]
    monkeypatch.setattr(Kernel, "bind", lambda kernel, *args: kernel.__wrapped__)
    assert [GameSolver().solve(game, state) for state in states] == compiled_result and max(
        compiled_result
    ).nodes > 200


@pytest.mark.parametrize("game", [Connect4(), PGame()], ids=["connect4", "pgame"])
def test_position_beyond_node_limit_has_no_value(game):
    solver = GameSolver(node_limit=500)
    solution = solver.solve(game, game.start())
    assert (solution.action, solution.nodes) == (-1, 500) and np.isnan([solution.value, solution.score]).all()
    assert np.isnan(solver.compute_action_values(game, game.start())[0]).all()
    with pytest.raises(RegretlabError, match="not solved in 500 nodes"):
        solver.decide(game, game.start(), 0)


def test_sigint_cancels_long_solve():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
    game, threads = Connect4(), threading.active_count()
    GameSolver().warm_up(game, game.start())
    threading.Timer(0.3, signal.pthread_kill, [threading.main_thread().ident, signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        GameSolver().solve(game, game.start())
    time.sleep(0.05)
    assert threading.active_count() == threads


def compute_exact_values(game, state):
    value = make_minimax_function(game)
    return {
        action: abs(game.player(state) - value(game.play(state, action)))
        for action in game.list_legal_actions(state)
    }


def assert_oracle_is_exact(game):
    values, _ = GameSolver().compute_action_values(game, game.start())
    actual = {action: value for action, value in enumerate(values) if value == value}
    assert actual == pytest.approx(compute_exact_values(game, game.start()), abs=1e-12)


@given(SEEDS, st.sampled_from([2, 3, 11]))
def test_generic_oracle_equals_minimax(seed, outcomes):
    for game_class in (RandomTree, DiceTree):
        assert_oracle_is_exact(game_class(seed=seed, outcomes=outcomes, depth=7))
    assert_oracle_is_exact(PGame(branching=3, depth=5, seed=seed))


@pytest.mark.parametrize(
    "game", [TicTacToe(), Kalah(pits=3, seeds=2), Pig(target=8, turns=2)], ids=["tictactoe", "kalah", "pig"]
)
def test_generic_oracle_is_exact_with_transpositions(game):
    assert_oracle_is_exact(game)


@given(SEEDS, st.sampled_from([2, 3]))
def test_exact_searches_return_optimal_actions_and_correct_proofs(seed, outcomes):
    exact_players = [Minimax(depth=8), AlphaBeta(), AlphaBeta(deepening=False), GameSolver()]
    for game_class, players in ((RandomTree, [*exact_players, ProofNumber()]), (DiceTree, exact_players)):
        game = game_class(seed=seed, outcomes=outcomes, depth=7)
        exact = compute_exact_values(game, game.start())
        for player in players:
            decision = player.decide(game, game.start(), seed)
            assert exact[decision.action] == pytest.approx(max(exact.values()))
            assert_proofs_are_correct(decision, exact)


def assert_proofs_are_correct(decision, exact):
    for evaluation in decision.moves:
        assert evaluation.proof == UNPROVED or evaluation.proof == pytest.approx(exact[evaluation.action])


@given(SEEDS, st.integers(1, 60))
def test_truncated_search_respects_budget_and_returns_correct_proofs(seed, nodes):
    game = RandomTree(seed=seed, depth=7)
    for player in (AlphaBeta(nodes=nodes), AlphaBeta(nodes=nodes, deepening=False), ProofNumber(nodes=nodes)):
        decision, exact = player.decide(game, game.start(), seed), compute_exact_values(game, game.start())
        assert_proofs_are_correct(decision, exact)
        assert decision.nodes <= nodes + 2 * game.actions * isinstance(player, ProofNumber)
        proofs = {evaluation.action: evaluation.proof for evaluation in decision.moves}
        assert proofs.get(decision.action) != 0 or max(exact.values()) == 0


def test_depth_limited_values_match_reference_and_pruning_saves_leaves():
    game, rng = Connect4(), Random.from_key(2)

    def compute_reference_value(state, depth):
        if game.finished(state):
            return game.score(state)
        if depth == 0:
            return 0.001 + 0.998 * game.evaluate(state)
        return (max, min)[game.player(state)](
            compute_reference_value(game.play(state, action), depth - 1)
            for action in game.list_legal_actions(state)
        )

    for length in (3, 8, 13):
        state = sample_position(game, length, rng)
        values = {
            action: abs(length % 2 - compute_reference_value(game.play(state, action), 3))
            for action in game.list_legal_actions(state)
        }
        full, pruned = (
            player.decide(game, state, 0) for player in (Minimax(), AlphaBeta(depth=4, nodes=None))
        )
        assert {evaluation.action: evaluation.value for evaluation in full.moves} == pytest.approx(values)
        assert values[pruned.action] == pytest.approx(max(values.values()))
        assert pruned.leaves < full.leaves / 2
    assert Minimax().decide(game, game.start(), 0).leaves == 7**4


def test_alphabeta_stops_on_time_and_deepens_with_its_budget():
    game = Connect4()
    depths = [AlphaBeta(nodes=nodes).decide(game, game.start(), 0).max_depth for nodes in (100, 10**4, 10**6)]
    assert depths[0] < depths[1] < depths[2]
    assert 0 < AlphaBeta(seconds=0.2).decide(game, game.start(), 0).max_depth < 42


@pytest.mark.parametrize(
    "player", [AlphaBeta(nodes=3000), ProofNumber(nodes=1000)], ids=["alphabeta", "proof_number"]
)
def test_interpreted_search_matches_compiled(player, monkeypatch):
    game = Connect4()
    state = game.read_position("4453")[1]
    compiled_result = player.decide(game, state, 5)
    monkeypatch.setattr(Kernel, "bind", lambda kernel, *args: kernel.__wrapped__)
    assert player.decide(game, state, 5) == compiled_result


@pytest.mark.parametrize(
    "player",
    [RandomPlayer(), Minimax(), AlphaBeta(), ProofNumber(), FlatMonteCarlo(simulations=3)],
    ids=lambda player: player.config_name,
)
def test_ties_break_uniformly(player):
    game = ScriptedTree(tree=(1, 0.5, 0.5, 0.5))
    assert (
        stats.chisquare(
            np.bincount([player.decide(game, (), key).action for key in range(150)], minlength=3)
        ).pvalue
        > 1e-3
    )


def test_flat_monte_carlo_maximizes_mean_not_minimax_value():
    game = ScriptedTree(tree=(1, (0, 0, 0, 1), 0.5, (CHANCE, 1, 1, 0)))
    assert FlatMonteCarlo(simulations=900).decide(game, (), 0).action == 0
    assert Minimax().decide(game, (), 0).action == 1


@pytest.mark.parametrize(
    ("player", "game", "message"),
    [
        (ProofNumber(), Pig(), "without chance"),
        (GameSolver(), DelayedRewards(), "step rewards"),
        (Minimax(depth=30), Connect4(), "Use alphabeta"),
    ],
)
def test_search_rejects_unsupported_game(player, game, message):
    with pytest.raises(ConfigError, match=message):
        player.check_compatibility(game)
