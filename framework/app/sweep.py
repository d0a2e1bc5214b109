"""A sweep: many jobs on one pool, followed by one comparison of their results."""

import json
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from framework.app.launcher import JobRequest, Launch, check_job
from framework.app.reference_opponent import ReferenceOpponent, choose_reference_opponent
from framework.app.request import (
    LaunchRequest,
    format_variant,
    isolate_launch,
    show_output_locations,
    show_resume_hint_on_interrupt,
)
from framework.app.sweep_point import SweepPoint
from framework.app.tuning import GridTuner, Tuner
from framework.config.composer import get_override_key
from framework.config.instantiation import to_plain_data
from framework.config.job import SETTINGS_KEYS, Job
from framework.config.settings import Settings
from framework.core.dotted_keys import flatten_config
from framework.core.errors import ConfigError, RegretlabError, format_error
from framework.core.system.redaction import redact_secrets
from framework.reporting.terminal import get_console, show_comparison
from framework.results.comparison import Comparison, read_sweep, write_comparison
from framework.results.directory import ResultDirectory, create_output_directory, write_atomically
from framework.results.result import FORMAT_VERSION, Result
from framework.results.serialization import RESULT_FILES, SWEEP_FILE, read_sweep_record


class SweepError(RegretlabError):
    """Some jobs failed. `comparison` holds the others, if there are any."""

    comparison: Comparison | None = None


@isolate_launch()
def run_sweep(request: LaunchRequest) -> Comparison:
    sweep = _Sweep(request)
    with show_resume_hint_on_interrupt(sweep.directory), sweep.lock_directory(), sweep.launch.open_services():
        sweep.run_all_points()
        comparison = sweep.compare_results()
    if not request.quiet and comparison:
        show_comparison(comparison)
        for note in sweep.iterate_notes():
            get_console().print(note)
        show_output_locations(sweep.directory, sweep.launch)
    if sweep.failures or not comparison:
        names = list(sweep.failures)
        error = SweepError(
            f"{len(names)} of {len(sweep.points) + len(sweep.tuned_points)} jobs failed: {', '.join(names[:5])}"
            f"{', ...' if names[5:] else ''}. The reasons are above and in {sweep.directory / SWEEP_FILE}."
        )
        error.comparison = comparison
        raise error
    return comparison


class _Sweep:
    def __init__(self, request: LaunchRequest) -> None:
        """Validate every job. Nothing is started or written until all have passed."""
        self.request = request
        file_overrides = request.composer.get_configured_sweep(request.overrides).overrides
        jobs, self.swept_keys = request.composer.expand_sweep([*file_overrides, *request.overrides])
        _check_swept_keys(jobs, self.swept_keys)
        grid = [SweepPoint.from_overrides(overrides, self.swept_keys) for overrides in jobs]
        self.grid_size = len(grid)
        self.settings = request.create_job(jobs[0]).settings
        output = self.settings.output_path
        stored_record = read_sweep_record(output) if output and (output / SWEEP_FILE).exists() else {}
        stored_directories = {job["folder"] for job in stored_record.get("jobs", ())}
        self.tuner: Tuner | None = (
            GridTuner(request, grid, stored_directories) if self.settings.tune else None
        )
        self.points = self.tuner.propose_trials() if self.tuner else grid
        if output:
            self._check_output_directory(output, stored_directories)
        self.reference = self._choose_reference(jobs)
        if self.reference and stored_record.get("reference"):  # so that the stored jobs stay comparable
            self.reference = ReferenceOpponent(**stored_record["reference"])
        modules: set[str] = set()
        for point in self.points:
            with _add_job_to_errors(point):
                job = self._create_job(point)
                _check_shared_settings(self.settings, job.settings)
                modules |= check_job(job, output and output / point.directory)
        self.directory = output or create_output_directory(f"{self.settings.name}-sweep")
        self.launch = Launch(self.settings, request.command, modules)
        self.tuned_points: list[SweepPoint] = []
        self.failures: dict[str, str] = {}
        """The error message of each failed job, by its directory."""

    def lock_directory(self) -> AbstractContextManager[object]:
        self.directory.mkdir(parents=True, exist_ok=True)
        try:
            return FileLock(self.directory / ".lock").acquire(blocking=False)
        except Timeout:
            raise RegretlabError(f"Another launch is writing to {self.directory}.") from None

    def run_all_points(self) -> None:
        self._run_points(self.points)
        if self.tuner:
            while trials := self.tuner.propose_trials():
                self.points = [*self.points, *trials]
                self._run_points(trials)
            self.tuned_points = self.tuner.select_tuned_points()
            self._run_points(self.tuned_points)

    def compare_results(self) -> Comparison | None:
        """Write the comparison and log it to MLflow. Return None if every job failed."""
        self._write_record()
        if all(point.directory in self.failures for point in self.points):
            return None
        self.launch.display.status = "comparing"
        comparison = read_sweep(self.directory)
        files = write_comparison(comparison, self.directory, self.settings.has_figures)
        if self.launch.tracker:
            experiment = self.settings.tracking.experiment or self.settings.name
            self.launch.tracker.log_sweep(
                ResultDirectory(self.directory), experiment, [SWEEP_FILE, *files], not self.failures
            )
        return comparison

    def iterate_notes(self) -> Iterator[str]:
        if self.reference:
            variant = format_variant(self.reference.overrides, include_all=True)
            yield (
                f"\nThe agents of a job change together, so jobs are ranked by the score against one fixed "
                f"opponent: {self.reference.label} at {variant}. The score within each job is in comparison.csv."
            )
        if self.tuner:
            yield from self.tuner.iterate_notes()
        if self.tuned_points:
            subdirectory = self.tuned_points[0].directory if len(self.tuned_points) == 1 else "tuned"
            yield f"The tuned agents, side by side: {self.directory / subdirectory}"

    def _run_points(self, points: Sequence[SweepPoint]) -> None:
        points_by_path = {self.directory / point.directory: point for point in points}

        def iterate_requests() -> Iterator[JobRequest]:
            for point in points:
                has_figures = (
                    point.seed is not None if self.settings.figures is None else self.settings.figures
                )
                yield JobRequest(
                    self._create_job(point),
                    self.directory / point.directory,
                    has_figures,
                    point.name,
                    self.directory.resolve().name,
                )

        def record_outcome(request: JobRequest, outcome: Result | Exception) -> None:
            point = points_by_path[request.directory]
            if isinstance(outcome, Exception):
                self.failures[point.directory] = format_error(outcome)
                self.launch.display.print_once(f"Job {point.name} failed: {self.failures[point.directory]}")
            if self.tuner and point.seed is None:
                self.tuner.record_outcome(point, outcome)

        self._write_record()
        self.launch.run_jobs(iterate_requests(), len(points), record_outcome)

    def _create_job(self, point: SweepPoint) -> Job:
        request = (
            self.reference.add_to_request(self.request, point.overrides) if self.reference else self.request
        )
        return request.create_job(point.overrides)

    def _choose_reference(self, jobs: list[list[str]]) -> ReferenceOpponent | None:
        try:
            return choose_reference_opponent(self.request, jobs, self.swept_keys)
        except ConfigError:
            for point in self.points:  # if a job is invalid, raise its error with its name instead
                with _add_job_to_errors(point):
                    self.request.create_job(point.overrides)
            raise

    def _check_output_directory(self, directory: Path, stored_directories: set[str]) -> None:
        if stored_directories:
            if omitted := sorted(stored_directories - {point.directory for point in self.points}):
                raise ConfigError(
                    "output",
                    f"{directory} holds a different sweep, with the job {omitted[0]}. Choose another directory.",
                )
        elif directory.is_file() or any(
            (directory / name).exists() for name in (*RESULT_FILES, "work", "comparison.csv")
        ):
            raise ConfigError(
                "output", f"{directory} holds something other than a sweep. Choose another directory."
            )

    def _write_record(self) -> None:
        record = {
            "format": FORMAT_VERSION,
            "name": self.settings.name,
            "keys": self.swept_keys,
            "failed": self.failures,
            "stepped": len(self.points) < self.grid_size,
            "reference": self.reference and self.reference._asdict(),
            "jobs": list(map(_describe_point, self.points)),
            "tuned": list(map(_describe_point, self.tuned_points)),
        }
        write_atomically(self.directory / SWEEP_FILE, json.dumps(record, indent=1))


def _describe_point(point: SweepPoint) -> dict[str, Any]:
    return {"folder": point.directory, "settings": point.settings, "seed": point.seed}


@contextmanager
def _add_job_to_errors(point: SweepPoint) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        raise ConfigError(error.key, f"{error.message} (In the job {point.name}.)") from None


def _check_swept_keys(jobs: list[list[str]], swept_keys: list[str]) -> None:
    if shared_keys := [key for key in swept_keys if key.partition(".")[0] in SETTINGS_KEYS]:
        raise ConfigError(shared_keys[0], "cannot be swept: the jobs of a sweep share it.")
    # Swept values name directories, runs and table rows, so they cannot be redacted.
    for text in {text for overrides in jobs for text in overrides}:
        if (key := get_override_key(text)) in swept_keys and redact_secrets(text) != text:
            raise ConfigError(
                key, "has a credential among its swept values. Sweep over ${oc.env:NAME} instead."
            )


def _check_shared_settings(first: Settings, other: Settings) -> None:
    """Reject an interpolation, such as `output=out/${seed}`, that makes a shared setting vary by job."""
    expected = flatten_config(to_plain_data(first))
    for key, value in flatten_config(to_plain_data(other)).items():
        if value != expected[key]:
            advice = " Each job gets a subdirectory, named by its swept values." * (key == "output")
            raise ConfigError(
                key, f"is both {expected[key]} and {value}, but the jobs of a sweep share it.{advice}"
            )
