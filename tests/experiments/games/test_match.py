"""Round robins, from a config to their tables."""

import numpy as np
import pytest
import yaml
from support.game_fixtures import FirstActionPlayer
from support.small_games import DiceTree, ScriptedTree

from framework import MCTS, Decision, Player, Random
from framework.config.composer import CONFIG_DIRECTORY
from framework.core.errors import ConfigError
from framework.games.connect4 import Connect4
from framework.games.game import CHANCE

SMALL = "agents.parallel.trees=4", "agents.parallel.simulations=50"


def test_match_decision_regret_equals_accuracy_experiment(run):
    agents = "agents=[mcts,random]", "+agents.mcts.simulations=50"
    match, accuracy = run("mcts_connect4", "runs=12", *agents), run("mcts_accuracy", "runs=6", *agents)
    for label in match.agents:
        assert match.agents[label]["decision_regret"] == accuracy.agents[label]["decision_regret"]


@pytest.mark.parametrize(
    "choice",
    [
        ("env=othello", "agents=[mcts,alphabeta,random]"),
        ("env=pig", "agents=[alphabeta,random]"),
        ("env=openspiel", "env.name=breakthrough", "agents=[uct,random]", "agents.uct.simulations=20"),
    ],
    ids=["othello", "pig", "openspiel"],
)
def test_tournament_rates_search_above_random_play(run, choice):
    result = run("tournament", *choice, f"runs={60 if 'env=pig' in choice else 4}", "figures=true")
    ratings = {label: metrics["elo"] for label, metrics in result.agents.items()}
    assert min(ratings, key=lambda label: ratings[label]["mean"]) == "random"
    lost_every_game = result.agents["random"]["score"]["mean"] == 0
    assert (ratings["random"]["low"] is None) == lost_every_game and np.isfinite(ratings["random"]["high"])
    assert ("(-inf, " in (result.folder / "tables" / "summary.md").read_text()) == lost_every_game


def test_incompatible_agent_is_rejected_by_label(run):
    with pytest.raises(ConfigError, match=r"^agents.proof_number: .*without chance"):
        run("tournament", "env=pig", "agents=[proof_number,random]")


def test_tree_policies_have_equal_budgets(run):
    result = run("mcts_tree_policies", "runs=2", "agents.ucb1.simulations=30")
    assert {
        label: metrics["simulations_per_move"] for label, metrics in result.agents.items()
    } == dict.fromkeys(["ucb1", "ucb_tuned", "kl_ucb", "thompson"], 30)


class UniformPlayer(Player):
    def decide(self, game, state, key):
        return Decision(game.random_action(state, game.allocate_action_buffer(), Random.from_key(key)))


@pytest.mark.parametrize(
    ("experiment", "override", "message"),
    [
        ("mcts_analyse", "position=1212121", "position: the game is over"),
        ("mcts_analyse", "position=48", "position: move 2"),
        ("mcts_analyse", "agents.mcts.simulations=0", "agents.mcts.simulations"),
        ("mcts_analyse", "agents=[ucb1]", "agents"),
        ("mcts_connect4", "runs=3", "runs: 3 is odd"),
        ("mcts_connect4", "opening_moves=42", "opening_moves: 42 is too many"),
        ("mcts_connect4", "agents=[uct]", "two agents or more"),
    ],
)
def test_config_errors_name_their_key(run, experiment, override, message):
    with pytest.raises(ConfigError, match=message):
        run(experiment, override)


def test_round_robin_totals_are_consistent(run):
    result = run("mcts_connect4", "runs=40", *SMALL)
    games = result.runs
    for label, metrics in result.agents.items():
        agent_games = games[games.agent == label]
        assert (metrics["wins"], metrics["draws"], metrics["losses"]) == tuple(
            (agent_games.score == score).sum() for score in (1, 0.5, 0)
        )
        assert (
            metrics["score"]["mean"] == pytest.approx(agent_games.score.mean())
            and metrics["score"]["n"] == 20
        )
        assert metrics["simulations_per_move"] <= (50 if label == "single" else 200)
    mirrored = games.merge(games, left_on=["agent", "opponent", "run"], right_on=["opponent", "agent", "run"])
    assert (mirrored.score_x + mirrored.score_y == 1).all() and (
        mirrored.player_x + mirrored.player_y == 1
    ).all()
    pairs = games.groupby(["agent", "opponent", games.run // 2])
    assert (pairs.position.nunique() == 1).all() and (pairs.player.sum() == 1).all()
    assert sum(metrics["elo"]["mean"] for metrics in result.agents.values()) == pytest.approx(0, abs=1e-6)


def test_controls_interpolate_all_settings_of_parallel_except_budget():
    control_settings = yaml.safe_load((CONFIG_DIRECTORY / "exp" / "mcts_connect4.yaml").read_text())[
        "agents"
    ]["single"]
    names = MCTS().get_field_values().keys() - {"simulations", "seconds", "trees", "merge"}
    assert control_settings == {name: f"${{agents.parallel.{name}}}" for name in names}


def test_recorded_games_can_be_replayed(run):
    game, players = Connect4(), {"left": FirstActionPlayer(), "also_left": FirstActionPlayer()}
    result = run("mcts_connect4", "runs=20", agents=players)
    for row in result.runs.itertuples():
        state = game.read_position(row.position)[1]
        while not game.finished(state):
            state = game.play(state, game.list_legal_actions(state)[0])
        assert row.score == abs(row.player - game.score(state))
    assert result.agents["left"]["score"]["mean"] == 0.5


def test_games_are_invariant_to_added_runs_and_agent_order(run):
    def play_match(runs, **agents):
        table = run("mcts_connect4", f"runs={runs}", agents=agents).runs
        return table.query("agent == 'a' and opponent == 'c' and run < 10")[["position", "score"]].to_numpy()

    assert np.array_equal(
        play_match(10, a=UniformPlayer(), c=UniformPlayer()),
        play_match(14, c=UniformPlayer(), b=FirstActionPlayer(), a=UniformPlayer()),
    )


def test_games_of_an_opening_share_random_numbers(run):
    game = ScriptedTree(tree=(CHANCE, (0, 1), (1, 0), (0, (CHANCE, 0, 1))))
    games = run(
        "mcts_connect4", "runs=60", "opening_moves=0", agents=[FirstActionPlayer, UniformPlayer], env=game
    ).runs
    assert (games.groupby(["agent", games.run // 2]).score.sum() == 1).all()
    assert games.query("player == 0").score.nunique() == 2


@pytest.mark.parametrize("game", [Connect4(), DiceTree(seed=2, depth=12)], ids=["connect4", "dice"])
def test_search_beats_random_play(run, game):
    agents = {"search": MCTS(simulations=100), "anywhere": UniformPlayer()}
    result = run("mcts_connect4", "runs=60", "opening_moves=1", agents=agents, env=game)
    assert result.agents["search"]["score"]["low"] > 0.5 and result.agents["search"]["elo"]["low"] > 0
    assert result.tables["head_to_head"].verdict.tolist() == ["search is stronger"]
