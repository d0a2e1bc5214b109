"""Runs validated jobs on one worker pool, and writes their result directories and MLflow runs."""

import importlib
import sqlite3
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from framework.app.execution_summary import summarize_execution
from framework.config.job import Job
from framework.config.settings import Settings
from framework.core.code_digest import digest_values, get_package_digest
from framework.core.component import digest_user_code
from framework.core.errors import RegretlabError, format_error
from framework.core.system.redaction import redact_secrets
from framework.core.system.resources import get_available_cpus
from framework.core.work_unit import ProgressUpdate
from framework.execution.driver_pool import DriverThreadPool
from framework.execution.pool import Pool
from framework.execution.pool_factory import open_pool
from framework.execution.scheduler import ScheduledJob, Scheduler
from framework.execution.unit_store import UnitStore
from framework.reporting.progress import ProgressDisplay
from framework.results.directory import ResultDirectory
from framework.results.provenance import collect_provenance
from framework.results.result import Result
from framework.results.serialization import write_figures, write_result
from framework.tracking.store import resolve_tracking_uri
from framework.tracking.tracker import Tracker


class JobRequest(NamedTuple):
    """A job, and where and under which name its result is stored."""

    job: Job
    directory: Path
    has_figures: bool
    name: str = ""
    """The overrides that distinguish it from the other jobs."""
    sweep_name: str = ""


def check_job(job: Job, directory: Path | None) -> set[str]:
    """Check the job's memory and result directory. Return the user's modules that workers must import."""
    cluster = job.settings.cluster
    if cluster.mode != "remote":
        job.experiment.check_memory(
            1 if cluster.mode == "inline" else cluster.workers or get_available_cpus()
        )
    if directory:
        ResultDirectory(directory).check_config(job.to_stored_config())
    return set(job.experiment.code_dependencies.late_imports)


class _RunningJob(NamedTuple):
    request: JobRequest
    config: dict[str, Any]
    provenance: dict[str, Any]
    start_time: float


class Launch:
    """The pool, the progress display and the MLflow tracker that the jobs of one command share."""

    def __init__(self, settings: Settings, command: str, modules: Collection[str]) -> None:
        self.settings, self.command, self.modules = settings, command, modules
        self.display = ProgressDisplay(settings.name)
        self.tracker: Tracker | None = None
        self.pool: Pool | None = None
        self.running_jobs: dict[ScheduledJob, _RunningJob] = {}
        self.pool_stack = ExitStack()
        self.preload_thread = threading.Thread(
            target=_preload_reporting, args=(settings.has_figures,), daemon=True
        )

    @contextmanager
    def open_services(self) -> Iterator[Launch]:
        with ExitStack() as stack:
            stack.enter_context(self.display.refresh_in_background())
            if self.settings.tracking.mode == "mlflow":
                self.tracker = Tracker(
                    resolve_tracking_uri(self.settings.tracking.uri), self.display.print_once
                )
                stack.callback(self.tracker.close)
            stack.enter_context(self.pool_stack)
            self.provenance = collect_provenance(self.command)
            try:
                yield self
            except Exception as error:
                for state in self.running_jobs.values():
                    self._log_outcome(state.request, error)
                raise
            finally:
                self.display.status = "logging"
                for scheduled in self.running_jobs:
                    scheduled.store.close()

    def run_jobs(
        self,
        requests: Iterable[JobRequest],
        job_count: int,
        on_end: Callable[[JobRequest, Result | Exception], None],
    ) -> None:
        """Run the jobs concurrently, and pass each outcome to `on_end`. A failed job stops no other."""
        ended_count = 0

        def end_job(request: JobRequest, outcome: Result | Exception) -> None:
            nonlocal ended_count
            ended_count += 1
            on_end(request, outcome)

        def iterate_scheduled_jobs() -> Iterator[ScheduledJob]:
            for request in requests:
                try:
                    scheduled = self._start_job(request)
                except (RegretlabError, OSError, sqlite3.Error) as error:
                    end_job(request, error)
                else:
                    yield scheduled

        def finish_job(scheduled: ScheduledJob) -> None:
            end_job(self.running_jobs[scheduled].request, self._finish_job(scheduled))

        scheduler = Scheduler(self._get_pool, finish_job)
        for _ in scheduler.run_jobs(iterate_scheduled_jobs(), job_count):
            self.display.fraction = (
                ended_count + sum(job.fraction for job in scheduler.open_jobs)
            ) / job_count
            if self.pool:
                jobs = f"{ended_count} of {job_count} jobs, " if job_count > 1 else ""
                self.display.status = (
                    f"{jobs}{self.pool.worker_count} worker{'s' * (self.pool.worker_count != 1)}"
                )
                self.display.print_once(self.pool.wait_reason)

    def _get_pool(self) -> Pool:
        if not self.pool:
            cluster = self.settings.cluster
            if cluster.mode != "inline":  # the driver is mostly idle while Ray starts
                self.preload_thread.start()
            self.pool = self.pool_stack.enter_context(
                open_pool(cluster.mode, cluster.workers, cluster.address, self.modules)
            )
            if cluster.mode != "inline":
                self.pool = self.pool_stack.enter_context(closing(DriverThreadPool(self.pool)))
            if self.preload_thread.is_alive():
                self.preload_thread.join()
        return self.pool

    def _start_job(self, request: JobRequest) -> ScheduledJob:
        directory = ResultDirectory(request.directory)
        config, experiment = request.job.to_stored_config(), request.job.experiment
        scheduled = ScheduledJob(
            experiment.run_stages(),
            UnitStore(directory.work_directory / "units.sqlite"),
            list(experiment.evaluated_agents),
        )
        try:
            directory.check_config(config)  # again, now that no other launch can write to it
            directory.record_claim(config)
            digest = digest_values(experiment.digest, get_package_digest()).digest
            user_code = digest_user_code(experiment)
            provenance = self.provenance | {
                "experiment_digest": digest,
                "user_code_digest": user_code.digest if user_code.has_user_code else None,
                "interpolations": request.job.interpolations,
                "variant": request.name,
                "sweep": request.sweep_name,
            }
            provenance["agents"] = request.job.describe_evaluated_agents()
            if self.tracker:
                self.tracker.start_job(directory, config, provenance)
        except BaseException:
            scheduled.store.close()
            raise
        self.running_jobs[scheduled] = _RunningJob(request, config, provenance, time.perf_counter())
        scheduled.on_progress = partial(self._report_progress, request)
        return scheduled

    def _report_progress(self, request: JobRequest, update: ProgressUpdate) -> None:
        if not request.sweep_name:
            self.display.print_once(update.message)
        if self.tracker:
            self.tracker.log_curve_rows(ResultDirectory(request.directory), update.curve_rows)

    def _finish_job(self, scheduled: ScheduledJob) -> Result | Exception:
        state = self.running_jobs[scheduled]
        outcome: Result | Exception
        try:
            outcome = scheduled.error or self._publish_result(scheduled, state)
        except Exception as error:
            outcome = error
        self._log_outcome(state.request, outcome)
        if isinstance(outcome, Exception) and not (scheduled.reused_count or scheduled.unit_counts_by_node):
            ResultDirectory(state.request.directory).release_claim()
        scheduled.store.close()
        del self.running_jobs[scheduled]
        return outcome

    def _publish_result(self, scheduled: ScheduledJob, state: _RunningJob) -> Result:
        result: Result = scheduled.result
        request, experiment = state.request, state.request.job.experiment
        result.config, result.provenance, result.folder = state.config, state.provenance, request.directory
        result.report.metric, result.report.direction = experiment.objective
        result.execution, notes = summarize_execution(experiment, scheduled)
        result.report.notes = list(map(redact_secrets, result.report.notes + notes))
        result.report.title = redact_secrets(result.report.title)
        result.timing["wall_seconds"] = time.perf_counter() - state.start_time
        with ResultDirectory(request.directory).publish_result(result.agents) as draft:
            write_result(result, draft)
            if request.has_figures:
                self.display.status = "drawing"
                write_figures(experiment.plot_figures(result), draft)
        return result

    def _log_outcome(self, request: JobRequest, outcome: Result | Exception) -> None:
        if self.tracker and isinstance(outcome, Result):
            self.tracker.finish_job(ResultDirectory(request.directory))
        elif self.tracker and isinstance(outcome, Exception):
            self.tracker.fail_job(ResultDirectory(request.directory), format_error(outcome))


def _preload_reporting(has_figures: bool) -> None:
    for module in ("pandas", "pyarrow.parquet", "scipy.special"):
        importlib.import_module(module)
    if has_figures:
        importlib.import_module("framework.reporting.figures.style").warm_up()
