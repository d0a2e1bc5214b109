"""Runs `regretlab` as a subprocess, and reads its output files."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
import time
import uuid
from contextlib import closing, suppress
from pathlib import Path

import psutil

REPOSITORY_ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-c", "from framework.app.cli import main; main()"]
TINY_MATCH = [
    "+exp=mcts_connect4",
    "runs=6",
    "agents.parallel.trees=2",
    "agents.parallel.simulations=30",
    "oracle=false",
]
NO_TRACKING_OR_FIGURES = ["tracking=none", "figures=false"]
# A `setup` that checks the health of workers five times a second.
FAST_POLLING_SETUP = "from framework.execution.ray import actor_pool; actor_pool.POLL_SECONDS = 0.1"

# A player that logs each move to a file. Flag files make it stall or kill its process.
FAULTY_PLAYER = """
import ctypes, os, time
from pathlib import Path
from framework import Decision, Player, Random

class FaultyPlayer(Player):
    directory: str = ""
    fails: bool = False

    def estimate_seconds(self, game):
        return 1.0

    def decide(self, game, state, key):
        directory = Path(self.directory)
        if self.fails:
            raise ValueError("no idea")
        if (directory /  "crash").exists():
            os._exit(1)
        with open(directory /  "moves", "a") as log:
            log.write(f"{os.getpid()} {key}\\n")
        while (directory /  "stall").exists() and len((directory /  "moves").read_text().splitlines()) > 40:
            (directory /  f"stalled-{os.getpid()}").touch()
            time.sleep(0.05)
            if (directory /  "hold_gil").exists():
                ctypes.PyDLL(None).sleep(4)
                (directory /  "hold_gil").unlink()
        legal = game.list_legal_actions(state)
        return Decision(legal[Random.from_key(key).integers(len(legal))])
"""


def get_faulty_match(*overrides):
    """Return the overrides of a match of twenty one-game units, in which one player is `FaultyPlayer`."""
    Path("faulty.py").write_text(FAULTY_PLAYER)
    player_overrides = ["+agents.mine._target_=faulty.FaultyPlayer", f"+agents.mine.directory='{Path.cwd()}'"]
    return [
        "+exp=mcts_connect4",
        "agents=[mcts]",
        "agents.mcts.simulations=20",
        "runs=20",
        "oracle=false",
        "figures=false",
        *player_overrides,
        *overrides,
    ]


class CommandProcess:
    """`regretlab ARGUMENTS` in a process group of its own, as a shell would start it.

    `setup` is Python source that runs first in that process.
    """

    def __init__(self, *arguments, env=None, prefix=(), setup="", **options):
        self.marker = uuid.uuid4().hex
        self.log = Path(f"{self.marker}.log")
        # Remove the variables that regretlab must set by itself.
        inherited = {
            key: value for key, value in os.environ.items() if not key.startswith(("RAY_", "MLFLOW_"))
        }
        environment = inherited | {"LAUNCH_MARK": self.marker, "SPT_NOENV": "1"} | (env or {})
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [*prefix, *COMMAND[:-1], f"{setup}\n{COMMAND[-1]}", *arguments],
                env=environment,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **options,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.find_live_processes():
            with suppress(psutil.Error):
                process.kill()
        self.process.wait()

    @property
    def output(self):
        return self.log.read_text()

    def wait(self, status=0):
        assert self.process.wait(240) == status, self.output
        return self.output

    def wait_until(self, condition):
        def is_ready():
            assert self.process.poll() is None, self.output
            return condition()

        return wait_until(is_ready)

    def wait_for_stalled_worker(self):
        """Return the process id of a worker that the faulty player has stalled in the middle of a unit."""
        return int(self.wait_until(lambda: next(Path().glob("stalled-*"), None)).name.partition("-")[2])

    def suspend_and_resume(self):
        """Signal the driver's process group, which contains no worker, as Ctrl-Z and `fg` do."""
        os.killpg(self.process.pid, signal.SIGSTOP)
        time.sleep(3)
        os.killpg(self.process.pid, signal.SIGCONT)
        time.sleep(2)

    def find_live_processes(self):
        """Return every live descendant of the command, including orphans."""
        processes = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if (
                    process.status() != psutil.STATUS_ZOMBIE
                    and process.environ().get("LAUNCH_MARK") == self.marker
                ):
                    processes.append(process)
        return processes


def run_command(*arguments, status=0, **options):
    with CommandProcess(*arguments, **options) as process:
        output = process.wait(status)
        assert process.find_live_processes() == []
    return output


def wait_until(condition, timeout=120, get_detail=str):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out {get_detail()}"
        time.sleep(0.05)
    return value


def read_summary(directory):
    return json.loads(Path(directory, "summary.json").read_text())


def query_database(statement, database="mlflow.db"):
    with closing(sqlite3.connect(f"file:{database}?mode=ro", uri=True, timeout=30)) as connection:
        return connection.execute(statement).fetchall()


def get_run_statuses(database="mlflow.db"):
    """Return the name and status of each run that the UI would show."""
    if not Path(database).exists():
        return []
    return sorted(query_database("SELECT name, status FROM runs WHERE lifecycle_stage = 'active'", database))
