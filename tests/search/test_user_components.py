"""User-defined games, rollouts, backups, choices and players: interpreted, compiled and invalid."""

import importlib
import math
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.launching import REPOSITORY_ROOT
from support.small_games import DelayedRewards, RandomTree, ScriptedTree

from framework import MCTS, Backup, Choice, Decision, Game, Player, Rollout, Rule, compiled
from framework.core.errors import ComponentError, ConfigError
from framework.games.connect4 import Connect4
from framework.games.tictactoe import TicTacToe
from framework.games.validation import check_game
from framework.search.mcts.agent import UCT


@pytest.fixture
def nim(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY_ROOT / "examples")
    return importlib.import_module("my_game").Nim


@pytest.mark.parametrize(("stones", "proof"), [(13, "win"), (14, "win"), (15, "win"), (12, "loss")])
def test_example_game_is_solved_by_its_command(run, nim, stones, proof):
    result = run("mcts_analyse", "env=custom", "env._target_=my_game.Nim", f"+env.stones={stones}")
    metrics = result.agents["mcts"]
    assert metrics["proof"] == proof and (proof == "loss" or metrics["move"] == stones % 4)


def test_example_game_gives_same_results_interpreted(run, nim):
    check_game(nim)
    plain = type("PlainNim", (nim,), {})
    settings = "runs=6", "opening_moves=1", "agents.parallel.simulations=10", "agents.parallel.trees=2"
    assert nim().is_compiled and not plain().is_compiled
    assert (
        run("mcts_connect4", *settings, env=nim).agents == run("mcts_connect4", *settings, env=plain).agents
    )


@pytest.fixture
def two_games(monkeypatch, tmp_path):
    """The rollout of the manual, interpreted and compiled."""
    [code] = re.findall(r"```python\n(.*?)```", (REPOSITORY_ROOT / "docs" / "search.md").read_text(), re.S)
    Path("my_parts.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    compiled_class = importlib.import_module("my_parts").TwoGames
    return type("Plain", (compiled_class,), {}), compiled_class


class MaxMeanBlend(Backup):
    """Selection sees a mix of the mean and the best value so far."""

    weight: float = 0.25
    node_fields = (("best", "f8"),)

    def start(self, node):
        node["best"] = 0.0

    def update(self, node, value):
        node["visits"] += 1
        node["total"] += value
        node["best"] = max(node["best"], value)
        node["mean"] = self.weight * node["best"] + (1 - self.weight) * node["total"] / node["visits"]
        node["inverse_root"] = 1 / math.sqrt(node["visits"])


class Maximum(MaxMeanBlend):
    weight: float = 1.0


class Coins(Game):
    """Move 1 scores 0.6. Move 2 is a chance event: a win, with probability 1/4, or a loss."""

    actions, stochastic = 2, True

    def start(self):
        return ()

    def player(self, state):
        return -len(state)

    def is_legal(self, state, action):
        return True

    def play(self, state, action):
        return (*state, action)

    def finished(self, state):
        return state == (0,) or len(state) == 2

    def score(self, state):
        return 0.6 if state == (0,) else state[1]

    def probability(self, state, action):
        return (3, 1)[action]


@pytest.mark.parametrize(("backup", "move", "value"), [(Maximum(), 2, 1.0), (Backup(), 1, 0.6)])
def test_custom_backup_mean_is_reported_and_merged(run, backup, move, value):
    agent = UCT(simulations=200, trees=3, merge="value", backup=backup)
    metrics = run("mcts_analyse", agents={"mine": agent}, env=Coins()).agents["mine"]
    assert (metrics["move"], metrics["value"]) == (move, pytest.approx(value, abs=1e-12))


@given(st.integers(0, 2**32))
@settings(max_examples=5)
def test_backup_gets_simulation_values_under_transpositions(key):
    values = set()

    class Recording(Maximum):
        def update(self, node, value):
            values.add(value)
            super().update(node, value)

    game = TicTacToe()
    decision = MCTS(simulations=150, backup=Recording()).decide(game, game.read_position("15")[1], key)
    assert values | {move.value for move in decision.moves} <= {0, 0.5, 1}


def test_weighting_is_rejected_with_overridden_update(run):
    with pytest.raises(ConfigError, match=r"agents.mine.weighting: .*Maximum overrides update"):
        run("mcts_analyse", agents={"mine": MCTS(weighting=1, backup=Maximum())})


def update_without_visits(self, node, value):
    node["mean"], node["inverse_root"] = value, 1.0


class FewestVisits(Choice):
    def score_move(self, move):
        return -move.visits


def test_custom_components_take_effect_and_match_when_compiled(run, two_games):
    def run_analysis(rollout, backup):
        agent = MCTS(simulations=400, trees=2, rollout=rollout, backup=backup, choice=FewestVisits())
        return agent.is_compiled, run("mcts_analyse", agents={"mine": agent})

    (slow_rollout, fast_rollout), fast_backup = two_games, compiled(type("Fast", (MaxMeanBlend,), {}))
    (slow_compiled, interpreted_result), (fast_compiled, compiled_result) = (
        run_analysis(slow_rollout(), MaxMeanBlend()),
        run_analysis(fast_rollout(), fast_backup()),
    )
    assert (slow_compiled, fast_compiled) == (
        False,
        True,
    ) and interpreted_result.agents == compiled_result.agents
    assert compiled_result.agents["mine"]["visits"] == compiled_result.tables["root_moves"]["visits"].min()
    assert run_analysis(fast_rollout(), fast_backup(weight=0))[1].agents != compiled_result.agents


@pytest.mark.parametrize(
    ("field", "base", "method", "body", "message"),
    [
        ("rollout", Rollout, "evaluate", lambda self, game, state, tree, rng: -1.0, "between 0 and 1"),
        ("rollout", Rollout, "evaluate", lambda self, game, state, tree, rng: math.nan, "between 0 and 1"),
        (
            "rollout",
            Rollout,
            "evaluate",
            lambda self, *_: [][0],
            r"IndexError.*\n  test_user_components.py, line",
        ),
        ("rollout", Rollout, "unrelated_helper", lambda self, *_: 0.5, "needs an evaluate method"),
        ("selection", Rule, "index", lambda self, arm, step, rng: step.horizon, "index of NaN"),
        ("backup", MaxMeanBlend, "update", update_without_visits, "add 1 to `visits`"),
        ("choice", Choice, "score_move", lambda self, move: math.nan, "can be ordered"),
        ("choice", Choice, "score_move", lambda self, move: None, "can be ordered"),
    ],
)
def test_error_names_invalid_component(run, field, base, method, body, message):
    agent = MCTS(simulations=30, **{field: type("Broken", (base,), {method: body})()})
    with pytest.raises(ComponentError, match=f"mcts with Broken .*failed .*{message}"):
        run("mcts_analyse", agents={"mine": agent})


def test_compiled_component_is_validated(run):
    @compiled
    class Signed(Rollout):
        def evaluate(self, game, state, tree, rng):
            return 2 * game.random_playout(state, tree.moves, rng) - 1

    with pytest.raises(ComponentError, match=r"Signed .*between 0 and 1"):
        run("mcts_analyse", agents={"mine": MCTS(rollout=Signed())})


def test_compile_error_names_line_of_game(run):
    @compiled
    class Slow(RandomTree):
        def score(self, state):
            return float(Path("a").exists())

    line = Slow.score.__code__.co_firstlineno + 1
    with pytest.raises(
        ComponentError, match=rf"Slow cannot be compiled at test_user_components.py, line {line}"
    ):
        run("mcts_analyse", env=Slow(seed=1))


@pytest.mark.parametrize("experiment", ["mcts_analyse", "mcts_connect4"])
@pytest.mark.parametrize(
    ("name", "member", "message"),
    [
        ("start", lambda self: 1 / 0, r"ZeroDivisionError.*\n  test_user_components.py, line"),
        ("player", lambda self, state: 2, "player must be 0, 1 or CHANCE"),
        ("player", lambda self, state: -1, "stochastic = True"),
        ("is_legal", lambda self, state, action: False, "no legal action"),
        ("score", lambda self, state: -1.0, "between 0 and 1"),
        ("finished", lambda self, state: False, "max_length"),
    ],
)
def test_error_names_invalid_game(run, experiment, name, member, message):
    with pytest.raises(ComponentError, match=f"Broken failed .*{message}"):
        run(experiment, env=type("Broken", (RandomTree,), {name: member})(seed=1, depth=12))


@pytest.mark.parametrize(
    ("decision", "message"),
    [
        (3, r"must return Decision\(action\)"),
        *((Decision(action), "not legal") for action in (0, -1, 7, 1.0)),
    ],
)
def test_illegal_move_raises_error(run, decision, message):
    player = type("Broken", (Player,), {"decide": lambda self, game, state, key: decision})
    agents = {"mine": player(), "theirs": MCTS(simulations=5)}
    with pytest.raises(ComponentError, match=f"Broken .*in run 0 at move 7: .*{message}"):
        run(
            "mcts_connect4",
            "oracle=false",
            "position=111111",
            "opening_moves=0",
            "runs=2",
            agents=agents,
            env=Connect4(),
        )


def test_match_rejects_step_rewards(run):
    with pytest.raises(ConfigError, match="step rewards"):
        run("mcts_connect4", "opening_moves=0", env=DelayedRewards())


def test_analysis_reports_no_loss_while_a_move_is_untried(run):
    def get_proof(simulations):
        overrides = "agents.mcts.trees=1", f"agents.mcts.simulations={simulations}"
        return run("mcts_analyse", *overrides, env=ScriptedTree(tree=(0, 0, 0, 0))).agents["mcts"]["proof"]

    assert (get_proof(2), get_proof(3)) == ("", "loss")
