"""Serves the MLflow UI for a local store, on the loopback interface."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress

import psutil

from framework.core.errors import RegretlabError
from framework.core.system.redaction import redact_secrets
from framework.tracking.store import (
    PRIVACY_ENVIRONMENT,
    UI_PORT,
    format_short_error,
    get_runs_url,
    get_sqlite_path,
    is_server,
    iterate_pages,
    open_client,
)


def serve_ui(uri: str, port: int | None) -> None:
    database = get_sqlite_path(uri)
    if database and not database.exists():
        raise RegretlabError(
            f"There is no tracking store at {database}. Launch an experiment in this directory first."
        )
    port = _find_free_port(port)
    try:
        links = _format_experiment_links(uri, port)
    except Exception as error:
        raise RegretlabError(f"{redact_secrets(uri)} cannot be read: {format_short_error(error)}.") from None
    if is_server(uri):
        print(f"{redact_secrets(uri)} serves its own UI.\n{links}")
        return
    # The URI may contain a password, so it is passed by environment variable, which other users cannot read.
    server_environment = PRIVACY_ENVIRONMENT | {
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_BACKEND_STORE_URI": uri,
    }
    command = [sys.executable, "-m", "mlflow", "server", "--host=127.0.0.1", f"--port={port}", "--workers=1"]
    with tempfile.TemporaryFile("w+") as log:
        server = psutil.Popen(
            command, env=os.environ | server_environment, stdout=log, stderr=subprocess.STDOUT
        )
        try:
            while server.poll() is None and not _is_listening(port):
                time.sleep(0.2)
            if server.poll() is None:
                print(f"{links}\nCtrl-C stops the server.", flush=True)
            if server.wait() not in (0, -signal.SIGINT):
                log.seek(0)
                raise RegretlabError(f"MLflow's server stopped:\n{redact_secrets(log.read()[-1500:])}")
        except KeyboardInterrupt:
            pass
        finally:
            with suppress(psutil.Error):
                processes = [server, *server.children(recursive=True)]
                for process in processes:
                    with suppress(psutil.Error):
                        process.kill()
                psutil.wait_procs(processes, timeout=5)


def _format_experiment_links(uri: str, port: int) -> str:
    """Return one line with a link per experiment, ordered by latest run."""
    client, lines = open_client(uri), []
    for experiment in iterate_pages(client.search_experiments):
        for run in client.search_runs([experiment.experiment_id], max_results=1):
            link = get_runs_url(uri, experiment.experiment_id, port)
            lines.append((run.info.start_time, f"{experiment.name}: {link}"))
    return "\n".join(line for _, line in sorted(lines, reverse=True)) or "The store holds no runs yet."


def _find_free_port(port: int | None) -> int:
    for candidate in [port] if port else range(UI_PORT, UI_PORT + 100):
        if not _is_listening(candidate):
            return candidate
    raise RegretlabError(f"Port {port or UI_PORT} is in use. Choose another with --port.")


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
