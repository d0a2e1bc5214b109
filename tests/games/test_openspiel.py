"""The OpenSpiel adapter: its chance nodes, its parameters and the games that it rejects."""

import itertools
import pickle
from collections import Counter
from unittest.mock import patch

import numpy as np
import pyspiel
import pytest
from scipy import stats

from framework.core.errors import ConfigError
from framework.core.numerics.random import Random
from framework.games.game import CHANCE
from framework.games.openspiel import OpenSpiel
from framework.games.validation import check_game
from framework.learned.guided import Guided
from framework.learned.network import Network
from framework.search.exact.minimax_agents import Minimax
from framework.search.exact.oracle import GameSolver
from framework.search.mcts.agent import UCT


def test_chance_node_lists_its_outcomes_once():
    game = OpenSpiel(name="yacht")
    state, list_outcomes, calls = game.start(), pyspiel.State.chance_outcomes, []

    def record_call(state):
        calls.append(state)
        return list_outcomes(state)

    with patch.object(pyspiel.State, "chance_outcomes", record_call):
        game.sample_chance(state, game.allocate_action_buffer(), Random.from_key(0))
        probabilities = [game.probability(state, action) for action in game.list_legal_actions(state)]
    assert len(calls) == 1 and probabilities == pytest.approx([6**-5] * 6**5)
    assert pickle.loads(pickle.dumps(game)).actions == game.actions


def test_chance_draws_follow_openspiels_probabilities():
    game, rng = OpenSpiel(name="banqi"), Random.from_key(0)
    state = game.start()
    state = game.play(state, game.list_legal_actions(state)[0])
    actions, probabilities = zip(*state.chance_outcomes(), strict=True)
    counts = Counter(game.sample_chance(state, game.allocate_action_buffer(), rng)[0] for _ in range(3200))
    assert len(set(probabilities)) > 1
    assert (
        stats.chisquare([counts[action] for action in actions], 3200 * np.array(probabilities)).pvalue > 1e-3
    )


def test_prior_width_excludes_chance_actions():
    game = OpenSpiel(name="yacht")
    state = game.read_position("7776")[1]
    network = Network.create_untrained(game, 8, 1, 0)
    assert network(np.zeros((1, *game.observation_shape), np.float32))[0].shape == (1, 44)
    agent = Guided(
        simulations=8, prune=False, evaluator=lambda batch: (np.ones((len(batch), 44)), np.zeros(len(batch)))
    )
    assert agent.decide(game, state, 0).action in state.legal_actions()


def test_search_averages_over_more_outcomes_than_actions(run):
    game = OpenSpiel(name="pig(winscore=4,horizon=3)")
    check_game(game, 3)

    def compute_value(state):
        if state.is_terminal():
            return (state.returns()[0] + 1) / 2
        if state.is_chance_node():
            return sum(
                weight * compute_value(state.child(action)) for action, weight in state.chance_outcomes()
            )
        return (max, min)[state.current_player()](map(compute_value, map(state.child, state.legal_actions())))

    expected = compute_value(game.start())
    assert game.actions == 2 and 0.5 < expected < 1
    assert GameSolver().solve(game, game.start()).value == pytest.approx(expected)
    assert max(
        evaluation.value for evaluation in Minimax(depth=9).decide(game, game.start(), 0).moves
    ) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "parameters", "expected"),
    [
        ("go", {"komi": 7, "board_size": 5.0}, "go(board_size=5,komi=7.0)"),
        ("go(komi=7, board_size=9)", {"board_size": 5}, "go(board_size=5,komi=7.0)"),
        ("misere(game=go(komi=7))", {}, "misere(game=go(komi=7.0))"),
        ("misere", {"game": "tic_tac_toe"}, "misere(game=tic_tac_toe())"),
        ("nim", {"pile_sizes": 3}, "nim(pile_sizes=3)"),
    ],
)
def test_parameters_take_their_declared_types(name, parameters, expected):
    assert str(OpenSpiel(name=name, parameters=parameters).rules) == expected


@pytest.mark.parametrize("piles", list(itertools.combinations_with_replacement([1, 2, 3], 2)))
def test_misere_nim_has_boutons_value(piles):
    game = OpenSpiel(name=f"misere(game=nim(is_misere=False,pile_sizes={piles[0]};{piles[1]}))")
    is_win = piles == (1, 1) or piles[0] != piles[1]
    assert GameSolver().solve(game, game.start()).value == is_win


def test_game_string_runs_from_the_command_line(run):
    overrides = "env=openspiel", "env.name='misere(game=tic_tac_toe())'", "agents=[uct,random]"
    result = run("tournament", *overrides, "agents.uct.simulations=60", "opening_moves=1", "runs=30")
    assert result.agents["uct"]["score"]["low"] > 0.5


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("misere(", {}, "^name: .*is not a game"),
        ("misere(game=ches())", {}, "^name: .*Did you mean chess"),
        ("misere(game=kuhn_poker())", {}, "^name: .*hidden information"),
        ("misere", {}, "^name: .*Missing parameter game"),
        ("go", {"kommi": 7}, "^parameters: .*Did you mean komi"),
        ("go", {"board_size": 5.5}, "^parameters: board_size of go must be of type int, not 5.5"),
        ("go", {"komi": True}, "^parameters: komi of go must be of type float"),
    ],
)
def test_invalid_game_description_names_its_cause(name, parameters, message):
    with pytest.raises(ConfigError, match=message):
        OpenSpiel(name=name, parameters=parameters)


@pytest.mark.parametrize("name", ["chess", "go", "checkers", "backgammon"])
def test_openspiels_games_can_be_searched(name):
    game = OpenSpiel(name=name, parameters={"board_size": 5} if name == "go" else {})
    state, rng = game.start(), Random.from_key(0)
    while game.player(state) == CHANCE:
        state = game.sample_chance(state, game.allocate_action_buffer(), rng)[1]
    first, second = (UCT(simulations=30, trees=2).decide(game, state, 1) for _ in range(2))
    assert first == second and first.simulations == 60 and first.action in state.legal_actions()


def test_openspiel_adapter_passes_validation():
    check_game(OpenSpiel(name="tic_tac_toe"), 3)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("kuhn_poker", "kuhn_poker has hidden information"),
        ("oshi_zumo", "simultaneous"),
        ("2048", "1 players"),
        ("ches", "Did you mean chess"),
    ],
)
def test_unsupported_openspiel_game_is_rejected_with_reason(name, message):
    with pytest.raises(ConfigError, match=message):
        OpenSpiel(name=name)
