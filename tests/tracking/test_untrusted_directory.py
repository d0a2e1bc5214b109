"""The content of a result directory cannot select a tracking server or a path outside the directory."""

import json
import os
import re
import shlex
import shutil
import socket
from pathlib import Path

import pytest
from support.launching import get_run_statuses

import framework
from framework.app.cli import _create_parser
from framework.app.report import rebuild_report
from framework.core.errors import RegretlabError
from framework.results.directory import ResultDirectory
from framework.results.serialization import read_config, to_yaml, write_figures
from framework.tracking.store import resolve_tracking_uri

pytestmark = pytest.mark.usefixtures("in_process_tracking")
STORE = "sqlite:///mlflow.db"


@pytest.fixture
def result_directory(launch_arm):
    return launch_arm(1, "tracking=none").folder


@pytest.fixture
def sweep_directory(launch_arm):
    return launch_arm(1, "tracking=none", "seed=0,1", launch=framework.sweep).folder


def read_tree(directory):
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


def test_report_does_not_contact_stored_server(result_directory, monkeypatch, capsys):
    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", "dummy-token")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        config = read_config(result_directory / "config.yaml")
        config["tracking"]["uri"] = f"http://127.0.0.1:{listener.getsockname()[1]}"
        (result_directory / "config.yaml").write_text(to_yaml(config))
        ResultDirectory(result_directory).mark_unlogged()
        rebuild_report(result_directory, None)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert [status for _, status in get_run_statuses()] == ["FINISHED"]
    assert "was not contacted" in capsys.readouterr().out
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///chosen.db")
    rebuild_report(result_directory, None)
    assert get_run_statuses("chosen.db") == get_run_statuses()


def test_store_inside_result_directory_is_not_the_default(result_directory, empty_database, monkeypatch):
    shutil.copy(empty_database, result_directory)
    ResultDirectory(result_directory).mark_unlogged()
    monkeypatch.chdir(result_directory)
    with pytest.raises(RegretlabError, match="part of the result directory"):
        rebuild_report(Path(), None)
    assert get_run_statuses() == []


@pytest.mark.parametrize("name", ["../../private/paper", "{cwd}/private/paper"])
def test_table_name_cannot_leave_directory(result_directory, name):
    Path("private").mkdir()
    shutil.copy(result_directory / "runs.csv", "private/paper.csv")
    Path("private/paper.tex").write_text("manuscript")
    expected, name = read_tree("private"), name.format(cwd=Path.cwd())
    summary = json.loads((result_directory / "summary.json").read_text())
    summary["text_columns"][name], summary["report"]["tables"][name] = [], "caption"
    (result_directory / "summary.json").write_text(json.dumps(summary))
    for command in (framework.load, framework.compare, lambda path: rebuild_report(path, None)):
        with pytest.raises(RegretlabError, match="table name"):
            command(result_directory)
    assert read_tree("private") == expected


def test_figure_name_cannot_leave_directory():
    from matplotlib.figure import Figure

    Path("out").mkdir()
    with pytest.raises(RegretlabError, match="figure name"):
        write_figures([("../../paper", Figure())], Path("out"))
    assert read_tree(".") == {}


def assert_links_are_refused(directory, names, command):
    """Replace each entry in turn with a symbolic link to a private file or directory."""
    Path("private").mkdir(exist_ok=True)
    for file_name in ("paper.tex", "sensitivity.png"):
        Path("private", file_name).write_text("manuscript")
    expected = read_tree("private")
    for name in names:
        copy = shutil.copytree(directory, Path("copy"))
        link, is_directory = copy / name, "." not in name.rpartition("/")[2]
        if link.exists():
            link.rename(copy / "replaced")
        link.parent.mkdir(exist_ok=True)
        link.symlink_to(Path("private" if is_directory else "private/paper.tex").resolve())
        with pytest.raises(RegretlabError, match=re.escape(f"{link} is a symbolic link")):
            command(copy)
        shutil.rmtree(copy)
    assert read_tree("private") == expected and not Path("mlartifacts").exists()


def test_symbolic_links_in_result_are_refused(result_directory, launch_arm):
    names = ["summary.json", "config.yaml", "runs.csv", "curves.parquet", "tables", "tables/summary.tex"]
    names += ["figures", "figures/regret.png", "checkpoints/key.pem"]
    assert_links_are_refused(result_directory, names, framework.load)
    assert_links_are_refused(result_directory, names, framework.compare)
    names += ["work", "work/unlogged", ".identity"]
    assert_links_are_refused(result_directory, names, lambda path: rebuild_report(path, STORE))
    assert_links_are_refused(result_directory, ["tables"], lambda path: launch_arm(1, output=path))


def test_symbolic_links_in_sweep_are_refused(sweep_directory):
    names = ["sweep.json", "comparison.tex", "tuned.csv", "figures", "seed-0", "seed-1/tables/summary.md"]
    assert_links_are_refused(sweep_directory, names, framework.compare)
    assert_links_are_refused(
        sweep_directory, [*names, "work", "seed-0/work"], lambda path: rebuild_report(path, STORE)
    )


def test_special_file_is_refused(result_directory):
    os.mkfifo(result_directory / "tables" / "pipe.csv")
    with pytest.raises(RegretlabError, match="special file"):
        framework.load(result_directory)


def test_job_directory_cannot_leave_sweep(sweep_directory):
    shutil.copytree(sweep_directory / "seed-0", "private")
    record = json.loads((sweep_directory / "sweep.json").read_text())
    for key in ("jobs", "tuned"):
        for path in ("../private", "seed-0/../../private", str(Path("private").resolve())):
            changed = record | {key: [record["jobs"][0] | {"folder": path}]}
            (sweep_directory / "sweep.json").write_text(json.dumps(changed))
            for command in (framework.compare, lambda directory: rebuild_report(directory, STORE)):
                with pytest.raises(RegretlabError, match="job directory"):
                    command(sweep_directory)


def test_advice_after_failed_logging_is_a_working_command(launch_arm, monkeypatch, tmp_path):
    directory = launch_arm(1, "tracking=none", "seed=0,1", output="'my sweep'", launch=framework.sweep).folder
    tracker = framework.app.launcher.Tracker(resolve_tracking_uri("sqlite:///other.db"), print)
    tracker.log_sweep(ResultDirectory(directory), "bandit_bernoulli", [], True)
    tracker.close()
    assert f"`regretlab ui --tracking-uri sqlite:///{tmp_path}/other.db`" in tracker.usage_hint
    tracker.has_failed = True
    [command] = re.findall("`regretlab (.*)`", tracker.usage_hint)
    monkeypatch.chdir(directory)
    flags = _create_parser().parse_args(shlex.split(command))
    flags.command(flags)
    assert [status for _, status in get_run_statuses(tmp_path / "other.db")] == ["FINISHED"] * 3
    tracker.uri = "https://me:dummy-password@localhost"
    assert "dummy-password" not in tracker.usage_hint and "MLFLOW_TRACKING_URI" in tracker.usage_hint
