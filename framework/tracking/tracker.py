"""The driver's side of tracking.

One subprocess imports and writes to MLflow. It opens the store while Ray starts and never blocks the workers.
If the driver is killed, the subprocess marks the open runs KILLED and exits.
"""

import json
import os
import shlex
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue

from framework.core.code_digest import PACKAGE_DIRECTORY
from framework.core.dotted_keys import flatten_config
from framework.core.errors import RegretlabError
from framework.core.system.redaction import redact_secrets
from framework.results.directory import ResultDirectory
from framework.results.result import JsonObject
from framework.results.serialization import read_summary
from framework.tracking.store import PRIVACY_ENVIRONMENT, is_server, resolve_tracking_uri

_WRITER_SCRIPT = (
    "import sys; sys.path.append(sys.argv[1]); from framework.tracking.writer_process import main; main()"
)


class Tracker:
    """Sends logging requests to the writer subprocess without blocking. A failure is passed to `warn`."""

    def __init__(self, uri: str, warn: Callable[[str], None]) -> None:
        self.uri, self.warn = uri, warn
        self.link: str | None = None
        self.has_failed = False
        self.directory = Path()
        """The result or sweep that `regretlab report` would have to log."""
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", _WRITER_SCRIPT, str(PACKAGE_DIRECTORY.parent)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | PRIVACY_ENVIRONMENT,
            text=True,
            start_new_session=True,  # so that it does not receive the terminal's SIGINT
        )
        self.request_queue: SimpleQueue[str | None] = SimpleQueue()
        self.threads = [
            threading.Thread(target=target, daemon=True)
            for target in (self._write_requests, self._read_replies)
        ]
        for thread in self.threads:
            thread.start()
        self._send("open_store", uri=uri)

    def start_job(self, directory: ResultDirectory, config: JsonObject, provenance: JsonObject) -> None:
        """Start one MLflow run for each agent of a job."""
        identity, is_new = directory.ensure_identity()
        directory.mark_unlogged()
        self.directory = directory.path.resolve()
        stored_digest = None
        if is_new:
            with suppress(RegretlabError):
                stored_digest = read_summary(directory.path)["provenance"].get("experiment_digest")
        tags = {
            "command": provenance["command"],
            "folder": self.directory,
            "mlflow.source.git.commit": provenance["git_commit"],
            "git_dirty": provenance["git_dirty"],
            "code": provenance["source_digest"][:8],
            "user_code": (provenance.get("user_code_digest") or "")[:8],
            "sweep": provenance["sweep"],
            **flatten_config(provenance["versions"], "version."),
        }
        self._send(
            "start_job",
            identity=identity,
            is_new=is_new,
            stored_digest=stored_digest,
            config=config,
            provenance={key: provenance[key] for key in ("agents", "experiment_digest", "variant")},
            tags={key: str(value)[:5000] for key, value in tags.items() if value not in (None, "")},
        )

    def log_curve_rows(self, directory: ResultDirectory, rows: list[JsonObject]) -> None:
        """Log curve rows of a running job."""
        self._send("log_curve_rows", identity=directory.ensure_identity()[0], rows=rows)

    def finish_job(self, directory: ResultDirectory) -> None:
        """Log the result that has been published in `directory`."""
        self._send(
            "finish_job", identity=directory.ensure_identity()[0], directory=str(directory.path.resolve())
        )

    def fail_job(self, directory: ResultDirectory, reason: str) -> None:
        """Mark the job's open runs FAILED."""
        self._send("fail_job", identity=directory.ensure_identity()[0], reason=reason)

    def log_sweep(
        self, directory: ResultDirectory, experiment: str, file_names: list[str], is_complete: bool
    ) -> None:
        """Log the entries `file_names` of a sweep's directory in a run of their own."""
        self.directory = directory.path.resolve()
        identity, path = directory.ensure_identity()[0], str(self.directory)
        directory.mark_unlogged()
        self._send(
            "log_sweep",
            identity=identity,
            experiment=experiment,
            directory=path,
            file_names=file_names,
            is_complete=is_complete,
        )

    def _send(self, method: str, **arguments: object) -> None:
        """Queue the call `RunWriter.METHOD(**arguments)`."""
        self.request_queue.put(json.dumps([method, arguments]) + "\n")

    def close(self) -> None:
        """Wait until all requests are processed. Runs that are still open are marked KILLED."""
        self.request_queue.put(None)
        try:
            if self.process.wait() and not self.has_failed:
                self._report_failure(f"the writer process exited with status {self.process.returncode}")
        finally:
            self.process.kill()
        for thread in self.threads:
            thread.join()

    @property
    def usage_hint(self) -> str:
        """A line that tells the user where to view the runs, or how to log them after a failure."""
        if self.has_failed or not self.link:
            command = self._format_command("report", str(self.directory), always_name_store=True)
            return f"MLflow: not everything was logged. Once the store is usable, run {command}."
        if is_server(self.uri):
            return f"MLflow: {self.link}"
        return f"MLflow: run {self._format_command('ui')}, then open {self.link}"

    def _format_command(self, *arguments: str, always_name_store: bool = False) -> str:
        """Format a regretlab command for this store. A URI with credentials is passed by environment variable."""
        is_default, has_credentials = (
            self.uri == resolve_tracking_uri(None),
            redact_secrets(self.uri) != self.uri,
        )
        if not has_credentials and (always_name_store or not is_default):
            arguments += ("--tracking-uri", self.uri)
        command = f"`{shlex.join(['regretlab', *arguments])}`"
        if has_credentials and not is_default:
            return (
                f"{command} with MLFLOW_TRACKING_URI set to {redact_secrets(self.uri)}, credentials included"
            )
        return command

    def _write_requests(self) -> None:
        assert self.process.stdin
        with suppress(BrokenPipeError), self.process.stdin as pipe:
            while line := self.request_queue.get():
                pipe.write(line)
                pipe.flush()

    def _read_replies(self) -> None:
        assert self.process.stdout
        with self.process.stdout as pipe:
            for kind, text in map(json.loads, pipe):
                if kind == "link":
                    self.link = text
                elif not self.has_failed:
                    self._report_failure(text)

    def _report_failure(self, reason: str) -> None:
        self.has_failed = True
        self.warn(f"Tracking at {self.uri} failed: {reason}. The result files do not depend on it.")
