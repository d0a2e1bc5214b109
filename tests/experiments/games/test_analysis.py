"""The analysis of one position, from a config to its tables."""

import pytest

from framework import MCTS
from framework.core.numerics.random import StreamKind, derive_stream_key
from framework.games.connect4 import Connect4


@pytest.mark.parametrize("merge", ["visits", "vote", "value"])
def test_distributed_trees_match_sequential_decision(run, merge):
    agent, game = MCTS(trees=20, simulations=500, merge=merge), Connect4()
    result = run("mcts_analyse", "position=4453", "seed=3", agents={"mine": agent})
    metrics, tables = result.agents["mine"], result.tables
    decision = agent.decide(game, game.read_position("4453")[1], derive_stream_key(3, 0, StreamKind.AGENT, 5))
    assert (metrics["move"], metrics["nodes"]) == (decision.action + 1, decision.nodes)
    assert metrics["total_simulations"] == sum(metrics["depth_histogram"]) == 10_000
    by_move = tables["tree_moves"].groupby("move")["visits"].sum()
    assert by_move.tolist() == tables["root_moves"]["visits"].tolist()
    assert tables["tree_top"].set_index("line")["visits"][list("1234567")].tolist() == by_move.tolist()
    assert tables["root_moves"]["votes"].sum() == len(tables["trees"]) == 20
    assert metrics["principal_variation"][0] == str(metrics["move"])


def test_proof_stops_search_and_principal_variation_wins(run):
    metrics = run("mcts_analyse", "position=4455").agents["mcts"]
    assert metrics["move"] in (3, 6) and (metrics["proof"], metrics["value"]) == ("win", 1)
    assert metrics["total_simulations"] < 400_000
    game = Connect4()
    end = game.read_position("4455" + metrics["principal_variation"])[1]
    assert game.finished(end) and game.score(end) == 1


def test_time_budget_replaces_simulations(run):
    metrics = run("mcts_analyse", "agents.mcts.seconds=0.01", "agents.mcts.trees=2").agents["mcts"]
    assert 2 <= metrics["total_simulations"] == sum(metrics["depth_histogram"]) != 200_000
