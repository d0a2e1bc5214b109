"""The experiment that scores agents against perfect play."""

from pathlib import Path

import numpy as np
import pandas
import pytest
from support.game_fixtures import FirstActionPlayer
from support.small_games import make_minimax_function

from framework.games.pgame import PGame
from framework.games.positions import get_game_instance
from framework.games.tictactoe import TicTacToe


def test_blunders_and_regret_match_reference_minimax(run):
    result = run(
        "mcts_accuracy", "env=tictactoe", "agents=[solver]", "runs=120", agents={"lowest": FirstActionPlayer}
    )
    game, regrets, can_blunder = TicTacToe(), [], []
    value = make_minimax_function(game)
    for row in result.runs[result.runs["agent"] == "lowest"].itertuples():
        state = game.read_position(row.position)[1]
        values = [
            abs(game.player(state) - value(game.play(state, action)))
            for action in game.list_legal_actions(state)
        ]
        regrets.append(max(values) - values[0])
        can_blunder.append(min(values) < max(values))
        assert (row.move, row.decision_regret) == (game.list_legal_actions(state)[0] + 1, regrets[-1])
    lowest, perfect = result.agents["lowest"], result.agents["solver"]
    assert lowest["decision_regret"]["mean"] == pytest.approx(np.mean(regrets)) and 0 < sum(can_blunder) < 120
    assert lowest["blunder_rate"]["mean"] == pytest.approx(np.count_nonzero(regrets) / sum(can_blunder))
    assert lowest["blunder_rate"]["n"] == result.facts["blunder_possible"] == sum(can_blunder)
    assert perfect["blunder_rate"]["mean"] == perfect["decision_regret"]["mean"] == 0


def test_accuracy_has_curves_and_is_invariant_to_added_runs_and_agents(run):
    overrides = "min_moves=22", "agents.mcts.simulations=640"
    first = run("mcts_accuracy", "agents=[mcts]", "runs=10", *overrides)
    second = run("mcts_accuracy", "agents=[random,mcts]", "runs=30", *overrides, "figures=true")
    common_rows = second.runs[(second.runs["agent"] == "mcts") & (second.runs["run"] < 10)].reset_index(
        drop=True
    )
    pandas.testing.assert_frame_equal(common_rows, first.runs)
    settings = second.tables["settings"].query("agent == 'mcts'")
    assert list(zip(settings["trees"], settings["simulations"], strict=True)) == [
        (1, 640),
        (1, 10),
        (1, 40),
        (1, 160),
        *((trees, 40) for trees in (1, 2, 4, 8, 16)),
    ]
    assert (second.folder / "figures/blunder_rate.png").exists()


def test_unsolved_position_is_listed_but_excluded_from_metrics(run):
    Path("positions.txt").write_text("4\n334\n3344\n")
    result = run("mcts_accuracy", "positions=positions.txt", "agents=[random]", "node_limit=100")
    assert result.facts["unsolved_positions"] == 3 and "decision_regret" not in result.agents["random"]
    assert len(result.runs) == 3 and result.runs["decision_regret"].isna().all()
    assert "3 positions were not solved" in " ".join(result.report.notes)


def test_each_pgame_run_is_scored_on_its_own_instance(run):
    result = run(
        "mcts_pgame",
        "env.depth=6",
        "runs=30",
        "agents.uct.simulations=64",
        "agents.flat_monte_carlo.simulations=8",
        "figures=true",
    )
    trees = [get_game_instance(PGame(depth=6), 0, run_index) for run_index in range(30)]
    values = [make_minimax_function(tree)(tree.start()) for tree in trees]
    assert result.runs["value"].tolist() == values * 3 and {0, 1} <= set(values)
    assert result.agents["alphabeta"]["blunder_rate"]["mean"] == 0
