"""MLflow shows the current metrics of a result directory, and no superseded ones."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support.launching import query_database

import framework
from framework.app.report import rebuild_report

pytestmark = pytest.mark.usefixtures("in_process_tracking")


def get_regrets(stage="active"):
    rows = query_database(
        "SELECT value FROM latest_metrics JOIN runs USING (run_uuid) "
        f"WHERE key = 'regret' AND lifecycle_stage = '{stage}'"
    )
    return sorted(round(value, 9) for [value] in rows)


def get_run_ids():
    return sorted(query_database("SELECT run_uuid, lifecycle_stage FROM runs"))


def execute_sql(script):
    with closing(sqlite3.connect("mlflow.db")) as connection:
        connection.executescript(script)


def test_new_metrics_replace_old_ones_under_same_digest(launch_arm):
    first = launch_arm(1)
    shutil.rmtree("out/work")
    Path("out").rename("moved")
    second = launch_arm(0, output="moved")
    assert first.provenance["experiment_digest"] == second.provenance["experiment_digest"]
    assert (get_regrets(), get_regrets("deleted")) == ([0], [8])
    [[artifact_uri]] = query_database("SELECT artifact_uri FROM runs WHERE lifecycle_stage = 'active'")
    assert json.loads((Path.from_uri(artifact_uri) / "summary.json").read_text())["agents"] == second.agents


def test_unchanged_relaunch_creates_no_runs(launch_arm):
    launch_arm(1, "seed=0,1", launch=framework.sweep)
    expected = get_run_ids()
    for work_directory in list(Path("out").rglob("work")):
        shutil.rmtree(work_directory)
    launch_arm(1, "seed=0,1", launch=framework.sweep)
    rebuild_report(Path("out"), "sqlite:///mlflow.db")
    assert len(expected) == 3 and get_run_ids() == expected


def test_changed_sweep_replaces_its_comparison(launch_arm):
    launch_arm(1, "seed=0,1", launch=framework.sweep)
    for work_directory in list(Path("out").rglob("work")):
        shutil.rmtree(work_directory)
    launch_arm(0, "seed=0,1", launch=framework.sweep)
    [[artifact_uri]] = query_database(
        "SELECT artifact_uri FROM runs WHERE lifecycle_stage = 'active' AND name = 'sweep out'"
    )
    assert get_regrets() == [0, 0]
    assert (Path.from_uri(artifact_uri) / "comparison.csv").read_text() == Path(
        "out/comparison.csv"
    ).read_text()


def test_resumed_run_does_not_keep_larger_old_value(launch_arm):
    launch_arm(1)
    execute_sql("UPDATE runs SET status = 'KILLED'")
    shutil.rmtree("out/work")
    launch_arm(0)
    assert get_regrets() == [0]


def test_superseded_metrics_are_removed_from_other_experiment(launch_arm):
    launch_arm(1, "tracking.experiment=first")
    launch_arm(1, "tracking.experiment=second")
    assert get_regrets() == [8, 8]
    shutil.rmtree("out/work")
    launch_arm(0, "tracking.experiment=second")
    assert get_regrets() == [0]


def test_report_updates_result_superseded_without_tracking(launch_arm):
    launch_arm(1)
    shutil.rmtree("out/work")
    launch_arm(0, "tracking=none")
    rebuild_report(Path("out"), None)
    assert get_regrets() == [0]


def test_copied_directory_does_not_replace_runs_of_original(launch_arm):
    launch_arm(1)
    shutil.copytree("out", "copy", ignore=shutil.ignore_patterns("work"))
    launch_arm(0, output="copy")
    assert get_regrets() == [0, 8]


def test_copied_project_replaces_runs_in_its_own_store(launch_arm, monkeypatch, tmp_path):
    Path("original").mkdir()
    monkeypatch.chdir("original")
    launch_arm(1)
    shutil.copytree(".", tmp_path / "copy", ignore=shutil.ignore_patterns("work"))
    monkeypatch.chdir(tmp_path / "copy")
    launch_arm(0)
    assert get_regrets() == [0]


@pytest.mark.parametrize("has_work_directory", [True, False])
def test_run_without_content_tag_is_compared_by_metrics(launch_arm, has_work_directory):
    launch_arm(1)
    execute_sql("DELETE FROM tags WHERE key = 'regretlab.content'")
    Path("out/.identity").rename("out/work/identity")
    if not has_work_directory:
        shutil.rmtree("out/work")
    expected = get_run_ids()
    rebuild_report(Path("out"), "sqlite:///mlflow.db")
    assert get_run_ids() == expected
    shutil.rmtree("out/work")
    launch_arm(0)
    assert get_regrets() == [0]


def test_compare_shows_user_code_and_open_interval(launch_arm):
    for name, digest in (("first", "1" * 64), ("second", "a" * 64)):
        launch_arm(1, "tracking=none", output=name)
        summary = json.loads((path := Path(name, "summary.json")).read_text())
        summary["provenance"]["user_code_digest"] = digest
        summary["agents"]["mine"]["regret"] = {"mean": 8.0, "low": 7.0, "high": None, "n": 2}
        path.write_text(json.dumps(summary))
        rebuild_report(Path(name), "sqlite:///mlflow.db")
    comparison = framework.compare("bandit_bernoulli")
    assert comparison.keys == ["user_code"]
    assert comparison.table["user_code"].tolist() == ["11111111", "aaaaaaaa"]
    assert comparison.table["regret_low"].tolist() == [7, 7] and comparison.table["regret_high"].isna().all()


def test_changed_environment_variable_replaces_run_of_stored_work(launch_arm):
    launch_arm(1)
    launch_arm(0)
    expected = get_run_ids()
    launch_arm(0)
    assert (get_regrets(), get_regrets("deleted")) == ([0], [8]) and get_run_ids() == expected
