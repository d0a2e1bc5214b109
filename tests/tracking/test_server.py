"""The MLflow UI, a running tracking server, and an unreachable one."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import quote

import psutil
import pytest
from support.launching import (
    REPOSITORY_ROOT,
    TINY_MATCH,
    CommandProcess,
    get_faulty_match,
    get_run_statuses,
    query_database,
    read_summary,
    run_command,
    wait_until,
)

from framework.core.system.redaction import redact_secrets

INLINE = ["cluster=inline", "figures=false"]
BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def start_server(port, directory="."):
    """Start `regretlab ui`, which runs `mlflow server`, and wait until it is ready."""
    with CommandProcess("ui", "--port", str(port), cwd=directory) as ui:
        ui.wait_until(lambda: "Ctrl-C" in ui.output)
        yield ui


def test_ui_link_shows_runs_after_directory_is_moved():
    old_directory, new_directory = Path("before? a%20b #1"), Path("after? a%20b #2")
    old_directory.mkdir()
    run_command("launch", *TINY_MATCH, *INLINE, "output=out", cwd=old_directory)
    old_directory.rename(new_directory)
    with start_server(port := find_free_port(), new_directory) as ui:
        [[run_id], *_] = query_database("SELECT run_uuid FROM runs", quote(f"{new_directory}/mlflow.db"))
        with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
            connection.request("GET", f"/get-artifact?path=summary.json&run_uuid={run_id}")
            assert connection.getresponse().read() == (new_directory / "out/summary.json").read_bytes()
        [link] = re.findall(r"http://\S+", ui.output)
        listening = [
            s for p in ui.find_live_processes() for s in p.net_connections() if s.status == psutil.CONN_LISTEN
        ]
        assert {s.laddr.ip for s in listening} == {"127.0.0.1"}
        if BROWSER:
            flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
            flags += (
                " --disable-component-update --disable-sync --user-data-dir=profile --window-size=1900,900"
            )
            flags += " --virtual-time-budget=20000 --dump-dom" + " --no-sandbox" * (os.geteuid() == 0)
            resolver = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
            page = subprocess.run(
                [BROWSER, *flags.split(), resolver, link], capture_output=True, text=True, timeout=120
            ).stdout
            score = read_summary(new_directory / "out")["agents"]["parallel"]["score"]
            assert "equal_total runs=6" in page and str(score["low"])[:5] in page
        os.killpg(ui.process.pid, signal.SIGINT)
        ui.wait()
        assert ui.find_live_processes() == []
    for [artifacts] in query_database("SELECT artifact_uri FROM runs", quote(f"{new_directory}/mlflow.db")):
        assert (Path.from_uri(artifacts) / "summary.json").exists()


def test_server_outage_loses_no_results_and_leaks_no_password():
    Path("server").mkdir()
    run_command("launch", *TINY_MATCH, *INLINE, "name=other", cwd="server")
    port, password = find_free_port(), "s3cr3t-pa55"
    uri = f"http://user:{password}@127.0.0.1:{port}"

    def get_logged_statuses():
        return [
            status
            for name, status in get_run_statuses("server/mlflow.db")
            if name.startswith(("mine", "mcts"))
        ]

    assert "does not answer" in run_command(
        "launch", *get_faulty_match(*INLINE, f"tracking.uri={uri}", "output=down")
    )
    assert "does not answer" in run_command("report", "down", status=1, env={"MLFLOW_TRACKING_URI": uri})
    Path("moves").unlink()
    Path("stall").touch()
    with start_server(port, "server"):
        launch = CommandProcess(
            "launch", *get_faulty_match(*INLINE, "output=midway"), env={"MLFLOW_TRACKING_URI": uri}
        )
        launch.wait_until(lambda: get_logged_statuses() == ["RUNNING"] * 2)
    with launch:
        Path("stall").unlink()
        assert "regretlab report" in launch.wait()
    assert read_summary("down")["agents"] == read_summary("midway")["agents"]
    with start_server(port, "server"):
        for directory in ("down", "midway", "midway"):
            run_command("report", directory, env={"MLFLOW_TRACKING_URI": uri})
    assert get_logged_statuses() == ["FINISHED"] * 4
    assert not [
        path for path in Path().rglob("*") if path.is_file() and password.encode() in path.read_bytes()
    ]


@pytest.mark.parametrize(
    "text",
    [
        "postgresql://me:hunter2@db:5432/mlflow",
        "tracking.uri=https://me:p@ss/hunter2@host/path output=a@b",
        "https://hunter2@host",
        "postgresql://db/mlflow?user=me&password=hunter2&sslmode=require",
        "failed: 'http://me:hunter2@host/api' refused",
        "the header had hunter2-from-env",
    ],
)
def test_credentials_are_redacted(text, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", "hunter2-from-env")
    assert "hunter2" not in redact_secrets(text)


def test_text_without_credentials_is_unchanged():
    text = "sqlite:////data/me@lab/mlflow.db +agents@agents.low=uct http://host:5000/#/runs?workflowType=machine_learning"
    assert redact_secrets(text) == text


def test_deleted_experiment_does_not_block_launch():
    import sqlite3

    run_command("launch", *TINY_MATCH, *INLINE)
    with sqlite3.connect("mlflow.db") as database:
        database.execute("UPDATE experiments SET lifecycle_stage = 'deleted' WHERE name = 'mcts_connect4'")
    database.close()
    assert "/experiments/2/runs" in run_command("launch", *TINY_MATCH, *INLINE)


def test_server_script_answers_under_its_dns_name_only():
    port = find_free_port()
    command = [REPOSITORY_ROOT / "scripts/cluster/mlflow_server.sh", "sqlite:///mlflow.db", "artifacts"]
    command += ["--port", str(port), "--workers", "1"]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "SERVER_NAMES": "mlflow.lab.test"}

    def get_status(host):
        with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection, suppress(ConnectionError):
            headers = {"Host": host, "Origin": f"http://{host}", "Content-Type": "application/json"}
            connection.request("POST", "/api/2.0/mlflow/runs/search", '{"experiment_ids": ["0"]}', headers)
            return connection.getresponse().status

    with subprocess.Popen(command, env=environment, start_new_session=True) as process:
        try:
            wait_until(lambda: process.poll() is not None or get_status("localhost"))
            hosts = [
                "mlflow.lab.test",
                "mlflow.lab.test:5000",
                socket.gethostname().lower(),
                "127.0.0.1:5000",
            ]
            assert [get_status(host) for host in hosts] == [200] * 4
            assert get_status("other.lab.test") == 403
        finally:
            os.killpg(process.pid, signal.SIGKILL)
