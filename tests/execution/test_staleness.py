"""Stored work that runs users' code is reused only while it is current, and repeatability is measured."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
from support.launching import NO_TRACKING_OR_FIGURES, read_summary, run_command

import framework
from framework.execution import verification

# Arm 0 has regret 0, and arm 1 has regret 8.
TWO_ARMS = "bandit_bernoulli", "env.means=[0.9,0.1]", "runs=2", "horizon=10", "agents=[uniform]"
MINE = "+agents.mine._target_=mine.Mine", "output=out"
HEADER = """
import functools, importlib, json, os, random, sqlite3, sys, time
from contextlib import closing
from pathlib import Path
import numpy as np
import pyarrow.parquet
import settings
from framework import Bandit, Policy, compiled
"""
ARM_SOURCES = {
    "getattr": "getattr(settings, 'A' + 'RM')",
    "vars": "vars(settings)['ARM']",
    "sys.modules": "sys.modules['settings'].ARM",
    "import_module": "importlib.import_module('dynamic').ARM",
    "eval": "eval('settings.ARM')",
    "environment": "int(os.environ['ARM'])",
    "text file": "int(Path('arm.txt').read_text())",
    "native parquet": "pyarrow.parquet.read_table('arm.parquet')['arm'][0].as_py()",
    "sqlite": "closing(sqlite3.connect('arm.db')).thing.execute('PRAGMA user_version').fetchone()[0]",
}


def write_policy(choice, prelude=""):
    Path("settings.py").touch()
    source = f"{HEADER}{prelude}\nclass Mine(Policy):\n    def choose(self, history, rng): return {choice}\n"
    Path("mine.py").write_text(source)


def write_arm(arm, monkeypatch):
    for name in ("settings.py", "dynamic.py"):
        Path(name).write_text(f"ARM = {arm}\n")
    Path("arm.txt").write_text(str(arm))
    pd.DataFrame({"arm": [arm]}).to_parquet("arm.parquet")
    with closing(sqlite3.connect("arm.db")) as database:
        database.execute(f"PRAGMA user_version={arm}")
    monkeypatch.setenv("ARM", str(arm))


def get_regret(result):
    return result.agents["mine"]["regret"]["mean"]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("source", ARM_SOURCES)
def test_relaunch_uses_changed_value(source, run, monkeypatch):
    write_policy(ARM_SOURCES[source])
    write_arm(0, monkeypatch)
    assert get_regret(run(*TWO_ARMS, *MINE)) == 0
    unchanged = run(*TWO_ARMS, *MINE)
    assert unchanged.execution["nodes"] == {} and unchanged.execution["agents"]["mine"]["repeatable"] is True
    write_arm(1, monkeypatch)
    assert get_regret(run(*TWO_ARMS, *MINE)) == pytest.approx(8)
    assert read_summary("out/superseded/1")["agents"]["mine"]["regret"]["mean"] == 0


def test_more_runs_never_mix_old_and_new_values(run, monkeypatch):
    write_policy(ARM_SOURCES["environment"], "def estimate_seconds(self, arms): return 1.0")
    Path("mine.py").write_text(
        Path("mine.py").read_text() + "    estimate_seconds = estimate_seconds\n"
    )  # one run in a unit
    monkeypatch.setenv("ARM", "0")
    run(*TWO_ARMS, *MINE, "runs=3")
    monkeypatch.setenv("ARM", "1")
    result = run(*TWO_ARMS, *MINE, "runs=6")
    assert result.runs.query("agent == 'mine'")["regret"].tolist() == pytest.approx([8] * 6)
    assert any("computed again" in note for note in result.report.notes)


@pytest.mark.parametrize("cluster", ["inline", "local"])
def test_edit_that_the_recomputed_unit_does_not_read_is_detected(cluster):
    """Each run reads one row. The first unit is recomputed, and only the row of another one changes."""
    Path("settings.py").touch()
    Path("mine.py").write_text(
        f"{HEADER}class Mine(Bandit):\n    arms: int = 2\n"
        "    def start(self, means, rng): means[:] = 0, np.loadtxt('gaps.csv')[rng.integers(1000)]\n"
        "    def reward(self, arm, mean, rng): return mean\n"
        "class First(Policy):\n    def choose(self, history, rng): return 0\n"
        "    def estimate_seconds(self, arms): return 1.0\n"
    )
    command = "launch +exp=bandit_testbed env=custom env._target_=mine.Mine runs=3 horizon=1 agents=[]"
    command += f" +agents.mine._target_=mine.First output=out cluster={cluster} cluster.workers=1"
    gaps = [float(row) for row in range(1000)]
    regrets = []
    for _ in range(2):
        Path("gaps.csv").write_text("\n".join(map(str, gaps)))
        run_command(*command.split(), *NO_TRACKING_OR_FIGURES)
        regrets.append(framework.load("out").runs["regret"].tolist())
        gaps[int(regrets[0][2])] = 5000.0
    assert regrets[1] == [*regrets[0][:2], 5000.0]
    assert sum(node["units"] for node in read_summary("out")["execution"]["nodes"].values()) == 3


def test_compiled_policy_sees_edit_of_module_argument(run):
    write_policy("get_arm(settings)", "def get_arm(module): return module.ARM\n@compiled")
    for arm in (0, 1):
        Path("settings.py").write_text(f"ARM = {arm}\n")
        result = run(*TWO_ARMS, MINE[0])
        assert get_regret(result) == pytest.approx(8 * arm) and result.execution["agents"]["mine"]["compiled"]


@pytest.mark.parametrize(
    ("choice", "is_repeatable"),
    [
        ("np.random.randint(2)", False),
        ("random.randrange(2)", False),
        ("int(SHARED.integers(2))", False),
        ("int(np.random.default_rng(seed=None).integers(2))", False),
        ("int(importlib.import_module('scipy.stats').randint.rvs(0, 2))", False),
        ("CALLS.append(0) or int(len(CALLS) > 500)", False),
        ("int(np.random.default_rng(rng.integers(99)).integers(2))", True),
        ("random.Random(rng.integers(99)).randrange(2)", True),
        ("int(rng.random() < np.sqrt(0.5))", True),
    ],
)
def test_repeatability_is_measured(run, choice, is_repeatable):
    write_policy(choice, "SHARED, CALLS = np.random.default_rng(0), []")
    for launch_index in range(2):
        result = run(*TWO_ARMS, *MINE, "horizon=100", "runs=4")
        assert [entry["repeatable"] for entry in result.execution["agents"].values()] == [True, is_repeatable]
        assert any("gave two results" in note for note in result.report.notes) != is_repeatable
        assert bool(result.execution["nodes"]) == (launch_index == 0 or not is_repeatable)


def test_long_unit_is_not_repeated_and_repeatability_is_unknown(run, monkeypatch):
    monkeypatch.setattr(verification, "MAX_REPEATED_SECONDS", 0.0)
    write_policy("print(file=open('calls', 'a')) or 0")
    result = run(*TWO_ARMS, *MINE)
    assert len(Path("calls").read_text()) == 2 * 10
    assert result.execution["agents"]["mine"]["repeatable"] is None
    assert any("was not checked" in note for note in result.report.notes)


def test_builtin_work_survives_edit_of_user_code(run):
    write_policy("0")
    first = run(*TWO_ARMS, *MINE)
    write_policy("1")
    second = run(*TWO_ARMS, *MINE)
    assert second.execution["reused_units"] >= 1 and second.agents["uniform"] == first.agents["uniform"]


def test_compare_shows_that_user_code_differs(run):
    results = []
    for arm in (0, 1, 1):
        write_policy(arm)
        results.append(run(*TWO_ARMS, MINE[0]))
    assert framework.compare(*results[:2]).keys == ["user_code"]
    assert framework.compare(*results[1:]).keys == []
    assert json.dumps(run(*TWO_ARMS).provenance["user_code_digest"]) == "null"


@pytest.mark.parametrize(("choice", "prelude"), [("sys.exit(3)", ""), ("0", "sys.exit(3)")])
def test_exit_in_component_is_an_error_with_its_line(run, choice, prelude):
    write_policy(choice, prelude)
    with pytest.raises(framework.RegretlabError, match=r"called sys.exit\(3\).\n  mine.py, line"):
        run(*TWO_ARMS, *MINE)


def test_exit_on_a_worker_is_an_error_with_its_line():
    write_policy("sys.exit(0)")
    output = run_command(
        "launch",
        f"+exp={TWO_ARMS[0]}",
        *TWO_ARMS[1:],
        *MINE,
        *NO_TRACKING_OR_FIGURES,
        "cluster.workers=1",
        status=1,
    )
    assert "called sys.exit(0)" in output and "mine.py, line" in output and "Traceback" not in output
