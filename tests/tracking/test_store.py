"""Opening a store: unusual paths and URIs, other MLflow versions, and many experiments."""

import errno
import os
import random
import re
import shlex
import shutil
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from threading import Barrier

import pytest
from support.launching import get_run_statuses, query_database

import framework
from framework.app.report import rebuild_report
from framework.core.errors import RegretlabError
from framework.tracking import database
from framework.tracking.store import log_points, open_client, resolve_tracking_uri
from framework.tracking.ui import serve_ui


def count_finished_runs(path):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute("SELECT count(*) FROM runs WHERE status = 'FINISHED'").fetchone()[0]


@pytest.mark.parametrize(
    ("directory_name", "uri"),
    [
        ("what?", None),
        ("a%20b", None),
        ("a#b?c=d", None),
        ("what? a%20b", "sqlite:///{cwd}/mlflow.db"),
        ("what?", "sqlite:///mlflow.db?timeout=40"),
        ("a%20b#", "sqlite:///file:mlflow.db?uri=true&mode=rwc"),
        ("plain", "sqlite+pysqlite:///mlflow.db"),
    ],
)
def test_runs_are_logged_at_the_named_path(
    directory_name, uri, in_process_tracking, launch_arm, monkeypatch, tmp_path
):
    (directory := tmp_path / directory_name).mkdir()
    monkeypatch.chdir(directory)
    if uri:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri.format(cwd=directory))
    launch_arm(1)
    assert count_finished_runs(directory / "mlflow.db") == 1
    assert len(list(directory.glob("mlartifacts/*/artifacts/summary.json"))) == 1
    assert list(tmp_path.iterdir()) == [directory] and len(list(directory.glob("mlflow.db*"))) == 1
    assert framework.compare("bandit_bernoulli").table["regret"].item() == pytest.approx(8)
    assert resolve_tracking_uri(resolve_tracking_uri(None)) == resolve_tracking_uri(None)


def test_concurrent_creation_without_hard_links_keeps_first_database(monkeypatch):
    barrier, path = Barrier(2, timeout=60), Path("mlflow.db").resolve()

    def initialize_tables(engine):
        with engine.begin() as connection:
            connection.exec_driver_sql("CREATE TABLE launches (number)")

    def refuse_link(*_, **__):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    def create_and_insert(number):
        barrier.wait()
        database.create_database(path)
        with closing(sqlite3.connect(path)) as connection, connection:
            connection.execute("INSERT INTO launches VALUES (?)", (number,))

    monkeypatch.setattr("mlflow.store.db.utils._initialize_tables", initialize_tables)
    monkeypatch.setattr(os, "link", refuse_link)
    with ThreadPoolExecutor(2) as executor:
        list(executor.map(create_and_insert, range(2)))
    assert sorted(query_database("SELECT number FROM launches")) == [(0,), (1,)]


def test_older_store_is_unchanged_until_upgrade_command_is_run(launch_arm, capsys):
    from alembic import command
    from mlflow.store.db.utils import _get_alembic_config
    from mlflow.store.tracking.dbmodels.initial_models import Base
    from sqlalchemy import create_engine

    Base.metadata.create_all(engine := create_engine(uri := resolve_tracking_uri(None)))
    engine.dispose()
    command.upgrade(_get_alembic_config(uri), "867495a8f9d4")  # adds the trace tables of MLflow 2
    expected = Path("mlflow.db").read_bytes()
    capsys.readouterr()
    directory = launch_arm(1).folder
    [upgrade_command] = re.findall("older MLflow.*`(.*)`", capsys.readouterr().err)
    for action in (
        lambda: serve_ui(uri, None),
        lambda: rebuild_report(directory, None),
        lambda: framework.compare("name"),
    ):
        with pytest.raises(RegretlabError, match=r"older MLflow.*mlflow db upgrade"):
            action()
    assert Path("mlflow.db").read_bytes() == expected
    subprocess.run(shlex.split(upgrade_command), check=True, capture_output=True, timeout=120)
    rebuild_report(directory, None)
    assert [status for _, status in get_run_statuses()] == ["FINISHED"]


def test_newer_store_is_refused(empty_database):
    shutil.copy(empty_database, "mlflow.db")
    with closing(sqlite3.connect("mlflow.db")) as connection:
        connection.executescript(
            "UPDATE alembic_version SET version_num = 'future'; DROP TABLE latest_metrics"
        )
    expected = Path("mlflow.db").read_bytes()
    with pytest.raises(RegretlabError, match=r"newer MLflow.*Upgrade mlflow"):
        open_client(resolve_tracking_uri(None))
    assert Path("mlflow.db").read_bytes() == expected


@pytest.mark.parametrize("is_tested", [True, False])
def test_points_are_stored_as_mlflow_stores_them(is_tested, in_process_tracking, monkeypatch):
    from mlflow.entities import Metric

    client, rng = open_client(uri := resolve_tracking_uri(None)), random.Random(0)
    [[revision]] = query_database("SELECT version_num FROM alembic_version")
    monkeypatch.setattr(database, "TESTED_REVISIONS", {revision} if is_tested else set())
    if not is_tested:
        monkeypatch.setattr(database, "_INSERT_POINT", "SQL that another schema does not accept")
    actual, expected = (client.create_run("0", start_time=5).info for _ in range(2))
    for _ in range(6):
        points = [(rng.choice("abc"), rng.randrange(-3, 4) / 2, rng.randrange(4)) for _ in range(5)]
        log_points(client, uri, actual, points, [])
        client.log_batch(expected.run_id, [Metric(key, value, 5, step) for key, value, step in points])
        assert (
            client.get_run(actual.run_id).data.metrics == client.get_run(expected.run_id).data.metrics != {}
        )
    history = "SELECT key, value, step, timestamp, is_nan FROM metrics WHERE run_uuid = '{}'"
    assert sorted(query_database(history.format(actual.run_id))) == sorted(
        query_database(history.format(expected.run_id))
    )


@pytest.mark.parametrize("is_tested", [True, False])
def test_artifact_paths_are_updated_only_on_tested_schema(
    is_tested, in_process_tracking, monkeypatch, tmp_path
):
    old_location = (tmp_path / "gone" / "mlartifacts").as_uri()
    open_client(uri := resolve_tracking_uri(None)).create_experiment("moved", old_location)
    [[revision]] = query_database("SELECT version_num FROM alembic_version")
    monkeypatch.setattr(database, "TESTED_REVISIONS", {revision} if is_tested else set())
    location = open_client(uri).get_experiment_by_name("moved").artifact_location
    assert location == ((tmp_path / "mlartifacts").as_uri() if is_tested else old_location)


def test_compare_and_ui_find_oldest_of_many_experiments(in_process_tracking, launch_arm, monkeypatch):
    from mlflow import MlflowClient

    from framework.tracking.ui import _format_experiment_links

    launch_arm(1)
    with closing(sqlite3.connect("mlflow.db")) as connection, connection:
        connection.executemany(
            "INSERT INTO experiments (name, lifecycle_stage, creation_time) VALUES (?, 'active', ?)",
            [(f"other-{index}", 2**50 + index) for index in range(1001)],
        )
    first_page = open_client(uri := resolve_tracking_uri(None)).search_experiments()
    assert "bandit_bernoulli" not in {experiment.name for experiment in first_page}
    assert framework.compare("bandit_bernoulli").table["regret"].item() == pytest.approx(8)
    search_runs = MlflowClient.search_runs  # searching the empty experiments would only cost time
    monkeypatch.setattr(
        MlflowClient, "search_runs", lambda self, ids, **_: search_runs(self, ids) if ids == ["1"] else []
    )
    assert _format_experiment_links(uri, 5000).startswith(
        "bandit_bernoulli: http://127.0.0.1:5000/#/experiments/1/"
    )
