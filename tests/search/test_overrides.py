"""A method that a subclass of a built-in player overrides is called in every study, or refused by name."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from framework import MCTS, Decision
from framework.core.errors import ComponentError, ConfigError
from framework.games.tictactoe import TicTacToe
from framework.learned.guided import Guided
from framework.search.exact.minimax_agents import AlphaBeta
from framework.search.exact.oracle import GameSolver
from framework.search.player import PlayerSession, RandomPlayer
from framework.search.runners.match import MOVE_COLUMNS, play_games

GAME = TicTacToe()
STUDIES = {
    "tournament": ["runs=4"],
    "mcts_accuracy": ["runs=4", "budget_shares=[]", "trees=[]"],
    "mcts_analyse": [],
}


def evaluate_uniformly(observations):
    return np.ones((len(observations), 9)), np.full(len(observations), 0.5)


PLAYERS = {
    "mcts": (
        MCTS,
        {"simulations": 20},
        ["decide", "create_session", "run_search", "search_tree", "create_decision", "merge_results"],
    ),
    "guided": (
        Guided,
        {"simulations": 20, "evaluator": evaluate_uniformly},
        [
            "decide",
            "create_session",
            "run_search",
            "run_searches",
            "run_batch",
            "create_decision",
            "merge_results",
        ],
    ),
    "alphabeta": (AlphaBeta, {"nodes": 20}, ["decide", "create_session", "deepen_iteratively"]),
}


def create_failing_player(base, method, **parameters):
    def raise_error(self, *arguments, **keywords):
        raise ValueError("the override ran")

    return type("Mine", (base,), {method: raise_error})(**parameters)


@pytest.mark.parametrize(
    ("study", "name", "method"),
    [
        (study, name, method)
        for study in STUDIES
        for name, (_, _, methods) in PLAYERS.items()
        for method in methods
        if (study, name) != ("mcts_analyse", "alphabeta")
    ],
)
def test_override_is_called_or_refused(run, study, name, method):
    base, parameters, _ = PLAYERS[name]
    agents = {"mine": create_failing_player(base, method, **parameters), "other": MCTS(simulations=5)}
    if study == "mcts_analyse" and method in ("decide", "create_session", "create_decision"):
        expected = pytest.raises(ConfigError, match=f"^agents.mine: Mine overrides {method},")
    else:
        expected = pytest.raises(ComponentError, match=r"Mine .*the override ran")
    with expected:
        run(study, *STUDIES[study], env=GAME, agents=agents)


@pytest.mark.parametrize(
    ("study", "base", "method"),
    [
        ("connect4_solve", GameSolver, "decide"),
        ("selfplay_tictactoe", Guided, "decide"),
        ("selfplay_tictactoe", Guided, "merge_results"),
    ],
)
def test_study_that_bypasses_an_override_refuses_it(run, study, base, method):
    agents = {"guided": create_failing_player(base, method), "other": GameSolver()}
    with pytest.raises(ConfigError, match=f"^agents.guided: Mine overrides {method},"):
        run(study, agents=agents)


def test_decide_all_without_decide_is_refused():
    with pytest.raises(ConfigError, match="Mine overrides decide_all,"):
        create_failing_player(MCTS, "decide_all")


class Leftmost(MCTS):
    def decide(self, game, state, key):
        return Decision(game.list_legal_actions(state)[0])


def test_match_omits_builtin_analysis_for_override(run):
    agents = {"mine": Leftmost(), "builtin": MCTS(simulations=20)}
    result = run("tournament", "runs=2", "figures=true", env=GAME, agents=agents)
    assert "opening_move" in result.agents["builtin"] and "opening_move" not in result.agents["mine"]
    assert "total_simulations" not in result.agents["mine"]


class Delegating(MCTS):
    """Also searches another position before its own, and its own again afterwards."""

    def decide(self, game, state, key):
        super().decide(game, game.start(), key)
        decision = super().decide(game, state, key)
        fresh = super().decide(game, state, key)
        assert fresh == MCTS(**self.get_field_values()).decide(game, state, key)
        return decision


@given(st.integers(0, 2**32), st.integers(1, 3))
@settings(max_examples=10)
def test_super_decide_keeps_tree_reuse(seed, trees):
    def play_moves(cls, reuse=True):
        player = cls(simulations=40, trees=trees, reuse=reuse)
        moves = play_games(player, RandomPlayer(), GAME, "", 1, seed, range(4))["moves"]
        return moves[:, : MOVE_COLUMNS.index("memory_bytes")].tolist()

    assert play_moves(Delegating) == play_moves(MCTS) != play_moves(MCTS, reuse=False)


def test_reused_tree_follows_moves_chosen_by_override():
    class OpeningBook(MCTS):
        def decide(self, game, state, key):
            return Decision(key) if key else super().decide(game, state, key)

    session, state = OpeningBook(simulations=3000, prune=False).create_session(GAME), GAME.start()
    for key, action in ((0, 0), (4, 4), (8, 8)):
        session.decide(state, key)
        session.observe(action)
        state = GAME.play(state, action)
    assert {move.action for move in session.decide(state, 0).moves} == set(GAME.list_legal_actions(state))


def test_accuracy_scores_moves_of_overridden_session(run):
    class LeftmostSession(PlayerSession):
        def decide(self, state, key):
            return Decision(self.game.list_legal_actions(state)[0])

    class CustomSessionMCTS(MCTS):
        def create_session(self, game):
            return LeftmostSession(self, game)

    rows = run(
        "mcts_accuracy", *STUDIES["mcts_accuracy"], env=GAME, agents={"mine": CustomSessionMCTS()}
    ).runs
    assert list(rows["move"]) == [
        GAME.list_legal_actions(GAME.read_position(text)[1])[0] + 1 for text in rows["position"]
    ]
