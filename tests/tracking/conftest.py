"""Tracked launches without the cost of a writer process and a new database for each."""

import json
import shutil
from pathlib import Path

import pytest

import framework
from framework.tracking.database import create_database
from framework.tracking.tracker import Tracker
from framework.tracking.writer import RunWriter

POLICY = """
import os
from framework import Policy

class Mine(Policy):
    def choose(self, history, rng):
        return int(os.environ["ARM"])
"""


class InProcessTracker(Tracker):
    def __init__(self, uri, warn):
        self.uri, self.has_failed, self.writer = uri, False, RunWriter()
        self.writer.open_store(uri)

    def _send(self, method, **arguments):
        getattr(self.writer, method)(**json.loads(json.dumps(arguments)))

    def close(self):
        self.link = self.writer.link


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    create_database(database := tmp_path_factory.mktemp("template") / "mlflow.db")
    return database


@pytest.fixture
def in_process_tracking(monkeypatch, empty_database):
    monkeypatch.setattr("framework.app.launcher.Tracker", InProcessTracker)
    monkeypatch.setattr("framework.app.report.Tracker", InProcessTracker)
    monkeypatch.setattr(
        "framework.tracking.store.create_database", lambda database: shutil.copy(empty_database, database)
    )


@pytest.fixture
def launch_arm(monkeypatch):
    """Launch a policy that always pulls `arm`: its regret is 0 for arm 0, and 10 * (0.9 - 0.1) for arm 1."""

    def launch_arm(arm, *overrides, output="out", launch=framework.run):
        if not Path("mine.py").exists():
            Path("mine.py").write_text(POLICY)
        monkeypatch.setenv("ARM", str(arm))
        problem = (
            "env.means=[0.9,0.1]",
            "runs=2",
            "horizon=10",
            "agents=[]",
            "+agents.mine._target_=mine.Mine",
        )
        settings = "cluster=inline", "figures=false", f"output={output}"
        return launch("bandit_bernoulli", *problem, *settings, *overrides, quiet=True)

    return launch_arm
