"""Writes results to MLflow, with one run for each agent of each job."""

import hashlib
import json
from collections.abc import Iterable
from functools import cached_property
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from framework.core.dotted_keys import flatten_config
from framework.results.directory import ResultDirectory
from framework.results.paths import check_entries
from framework.results.result import JsonObject
from framework.results.serialization import RESULT_FILES, RESULT_NEUTRAL_KEYS, read_summary
from framework.statistics.intervals import flatten_estimate
from framework.tracking.metrics import (
    format_parameter,
    iterate_metric_points,
    read_curve_points,
    sanitize_key,
    sanitize_points,
)
from framework.tracking.store import (
    ARTIFACT_DIRECTORY_NAME,
    MetricPoint,
    find_experiment,
    get_runs_url,
    get_sqlite_path,
    iterate_pages,
    log_points,
    open_client,
    save_view,
)

if TYPE_CHECKING:
    from mlflow.entities import Run, RunInfo


RESULT_TAG, DIGEST_TAG, SWEEP_TAG = "regretlab.result", "regretlab.digest", "sweep"
METRIC_TAG, DIRECTION_TAG = "regretlab.metric", "regretlab.direction"
CONTENT_TAG = "regretlab.content"
"""A digest of the logged metrics, which can change while `DIGEST_TAG` stays the same."""
_MAX_SHARED_FILE_BYTES = 20 * 2**20


class _RunSpec(NamedTuple):
    name: str
    tags: dict[str, str]
    parameters: dict[str, str]

    def is_satisfied_by(self, run: Run) -> bool:
        """Whether `run` has this agent, code and config. MLflow cannot change a parameter."""
        has_same_tags = all(run.data.tags.get(key) == self.tags[key] for key in ("agent", DIGEST_TAG))
        return has_same_tags and run.data.params.items() <= self.parameters.items()


class _TrackedJob(NamedTuple):
    experiment_id: str
    specs: dict[str, _RunSpec]
    runs: dict[str, RunInfo]
    """The open runs, by agent label."""
    earlier_runs: list[Run]
    """The runs of earlier launches into the directory, in any experiment, at the start of this job."""


class RunWriter:
    """Handles the requests of a `Tracker`. Each job is identified by the ID of its result directory."""

    def __init__(self) -> None:
        self.jobs: dict[str, _TrackedJob] = {}
        self.experiment_ids_by_name: dict[str, str] = {}
        self.link: str | None = None
        self.experiments_with_view: set[str] = set()

    def open_store(self, uri: str) -> None:
        self.uri = uri
        self.client = open_client(uri)

    def start_job(
        self,
        identity: str,
        is_new: bool,
        stored_digest: str | None,
        config: JsonObject,
        provenance: JsonObject,
        tags: dict[str, str],
    ) -> None:
        """Start the job's runs, or resume those of an earlier launch into the same directory.

        If the identity `is_new` but the directory has a result, `stored_digest` is its experiment digest.
        """
        experiment_id = self._get_experiment_id(config["tracking"]["experiment"] or config["name"])
        earlier_runs = [] if is_new else self._find_runs(identity, tags["folder"])
        if stored_digest:
            runs = self._search_by_tag(DIGEST_TAG, stored_digest)
            earlier_runs = [run for run in runs if run.data.tags.get("folder") == tags["folder"]]
        self._assign_runs(earlier_runs, identity, tags["folder"])
        job = self.jobs[identity] = _TrackedJob(experiment_id, {}, {}, earlier_runs)
        shared_parameters = flatten_config(
            {key: value for key, value in config.items() if key not in RESULT_NEUTRAL_KEYS}
        )
        for label, agent in provenance["agents"].items():
            parameters = {"agent": label} | flatten_config(agent, "agent.") | shared_parameters
            spec = job.specs[label] = _RunSpec(
                f"{label} {provenance['variant']}".strip()[:250],
                tags | {RESULT_TAG: identity, DIGEST_TAG: provenance["experiment_digest"], "agent": label},
                {sanitize_key(key): format_parameter(value) for key, value in parameters.items()},
            )
            earlier_run = _select_run(job, label)
            if earlier_run is None or earlier_run.info.status != "FINISHED":
                job.runs[label] = self._start_run(experiment_id, spec, earlier_run)
        resumed_ids = {info.run_id for info in job.runs.values()}
        for run in earlier_runs:
            if run.info.status == "RUNNING" and run.info.run_id not in resumed_ids:
                self.client.set_terminated(run.info.run_id, "KILLED")

    def log_curve_rows(self, identity: str, rows: list[JsonObject]) -> None:
        for label, info in self.jobs[identity].runs.items():
            points = [
                (f"curves/{row['metric']}", row["mean"], row["step"]) for row in rows if row["agent"] == label
            ]
            if points:
                log_points(self.client, self.uri, info, sanitize_points(points), [])

    def finish_job(self, identity: str, directory: str) -> None:
        """Log the directory's result, and delete each earlier run whose metrics differ from it."""
        from mlflow.entities import RunTag

        path, job = Path(directory), self.jobs[identity]
        summary = read_summary(path)
        report, curves = summary["report"], read_curve_points(path)
        content_digest = _compute_digest([summary["agents"], summary["facts"], curves])
        points = {
            label: sanitize_points(
                [*iterate_metric_points(summary["facts"] | summary["agents"][label]), *curves.get(label, [])]
            )
            for label in job.specs
        }
        labels_to_log = self._delete_superseded_runs(job, content_digest, points)
        tags = {METRIC_TAG: report["metric"], DIRECTION_TAG: report["direction"], CONTENT_TAG: content_digest}
        for label in labels_to_log:
            if label not in job.runs:
                job.runs[label] = self._start_run(job.experiment_id, job.specs[label])
            info, timing = job.runs[label], summary["timing"]
            timing_metrics = timing.get("agents", {}).get(label, {}) | {
                "wall_seconds": timing["wall_seconds"]
            }
            all_points = [point for point in points[label] if point[0] not in timing_metrics]
            all_points += sanitize_points(list(iterate_metric_points(timing_metrics)))
            log_points(self.client, self.uri, info, all_points, [RunTag(*tag) for tag in tags.items()])
            self._log_files(info, path, RESULT_FILES, with_large_files=label == next(iter(job.specs)))
            self.client.set_terminated(info.run_id, "FINISHED")
            del job.runs[label]
        del self.jobs[identity]
        ResultDirectory(path).unlogged_marker.unlink(missing_ok=True)
        metric, first_metrics = report["metric"], next(iter(summary["agents"].values()))
        numeric_columns = [
            name for name in report["columns"] if isinstance(first_metrics.get(name), dict | int | float)
        ]
        self._update_link(
            job.experiment_id,
            list(dict.fromkeys([*flatten_estimate(metric, first_metrics.get(metric)), *numeric_columns]))[:6],
        )

    def fail_job(self, identity: str, reason: str, status: str = "FAILED") -> None:
        for info in self.jobs.pop(identity).runs.values():
            self.client.set_tag(info.run_id, "error", format_parameter(reason))
            self.client.set_terminated(info.run_id, status)

    def log_sweep(
        self, identity: str, experiment: str, directory: str, file_names: list[str], is_complete: bool
    ) -> None:
        """Log the sweep's tables and figure in a run of their own, replacing an earlier run that differs."""
        experiment_id, path = self._get_experiment_id(experiment), Path(directory)
        check_entries(path, file_names)
        tables = [file.read_text("utf-8") for name in file_names if (file := path / name).is_file()]
        content_digest, info = _compute_digest(tables), None
        earlier_runs = self._find_runs(identity, directory)
        self._assign_runs(earlier_runs, identity, directory)
        for run in earlier_runs:
            if run.data.tags.get(CONTENT_TAG) != content_digest:
                self.client.delete_run(run.info.run_id)
            elif run.info.experiment_id == experiment_id:
                info = run.info
        if info is None:
            tags = {
                SWEEP_TAG: path.name,
                RESULT_TAG: identity,
                CONTENT_TAG: content_digest,
                "folder": directory,
            }
            info = self.client.create_run(experiment_id, tags=tags, run_name=f"sweep {path.name}").info
        self._log_files(info, path, file_names, with_large_files=True)
        self.client.set_terminated(info.run_id, "FINISHED" if is_complete else "FAILED")
        ResultDirectory(path).unlogged_marker.unlink(missing_ok=True)
        self.link = get_runs_url(self.uri, experiment_id)

    def _start_run(self, experiment_id: str, spec: _RunSpec, earlier_run: Run | None = None) -> RunInfo:
        """Create a run, or resume `earlier_run`, and return its info."""
        from mlflow.entities import Param

        if earlier_run:
            self.client.update_run(earlier_run.info.run_id, "RUNNING")
        info = (earlier_run or self.client.create_run(experiment_id, tags=spec.tags, run_name=spec.name)).info
        self.client.log_batch(info.run_id, params=[Param(*item) for item in spec.parameters.items()])
        return info

    def _delete_superseded_runs(
        self, job: _TrackedJob, content_digest: str, points: dict[str, list[MetricPoint]]
    ) -> list[str]:
        """Return the labels of the agents that then have no finished run in the job's experiment."""
        labels_to_log = list(job.specs)
        selected_runs = {label: _select_run(job, label) for label in job.specs}
        for run in job.earlier_runs:
            label = run.data.tags["agent"]
            is_selected = run is selected_runs.get(label)
            if run.info.experiment_id == job.experiment_id:
                is_candidate = is_selected
            else:
                is_candidate = label in job.specs and job.specs[label].is_satisfied_by(run)
            if not (is_candidate and self._is_consistent(run, content_digest, points[label])):
                self.client.delete_run(run.info.run_id)
                if is_selected:
                    job.runs.pop(label, None)
            elif is_selected and run.info.status == "FINISHED":
                labels_to_log.remove(label)
        return labels_to_log

    def _is_consistent(self, run: Run, content_digest: str, points: list[MetricPoint]) -> bool:
        """Whether the metrics of an earlier run equal those of the result."""
        if run.info.status == "FINISHED" and CONTENT_TAG in run.data.tags:
            return bool(run.data.tags[CONTENT_TAG] == content_digest)
        histories = (self.client.get_metric_history(run.info.run_id, key) for key in run.data.metrics)
        logged = {(metric.key, metric.value, metric.step) for history in histories for metric in history}
        # A finished run also has timing metrics. An unfinished run must not, since they cannot be overwritten.
        return logged >= set(points) if run.info.status == "FINISHED" else logged <= set(points)

    def _get_experiment_id(self, name: str) -> str:
        if name not in self.experiment_ids_by_name:
            self.experiment_ids_by_name[name] = find_experiment(self.client, self.uri, name)
        return self.experiment_ids_by_name[name]

    @cached_property
    def _initial_experiment_ids(self) -> set[str]:
        return {experiment.experiment_id for experiment in iterate_pages(self.client.search_experiments)}

    def _search_by_tag(self, key: str, value: str) -> list[Run]:
        """Return the matching runs of all experiments, newest first. Launches may use different experiments."""
        experiment_ids = self._initial_experiment_ids | set(self.experiment_ids_by_name.values())
        condition = f"tags.`{key}` = '{sanitize_key(value)}'"
        return [
            run
            for batch in batched(experiment_ids, 1000, strict=False)
            for run in iterate_pages(self.client.search_runs, list(batch), condition)
        ]

    def _find_runs(self, identity: str, directory: str) -> list[Run]:
        """Return the directory's runs, without those of another copy that has the same identity."""
        database = get_sqlite_path(self.uri)

        def is_of_other_copy(run: Run) -> bool:
            run_directory = run.data.tags.get("folder", directory)
            location, separator, _ = run.info.artifact_uri.rpartition(f"/{ARTIFACT_DIRECTORY_NAME}/")
            is_store_copied = database and separator and location != database.parent.as_uri()
            if run_directory == directory or is_store_copied:
                return False
            return ResultDirectory(Path(run_directory)).read_identity() == identity

        return [run for run in self._search_by_tag(RESULT_TAG, identity) if not is_of_other_copy(run)]

    def _assign_runs(self, runs: list[Run], identity: str, directory: str) -> None:
        """Update the tags that tie runs to a directory, which may have been moved."""
        for run in runs:
            for key, value in ((RESULT_TAG, identity), ("folder", directory)):
                if run.data.tags.get(key) != value:
                    self.client.set_tag(run.info.run_id, key, value)

    def _update_link(self, experiment_id: str, columns: list[str]) -> None:
        self.link = get_runs_url(self.uri, experiment_id)
        if experiment_id not in self.experiments_with_view:
            self.experiments_with_view.add(experiment_id)
            save_view(self.client, experiment_id, columns)

    def _log_files(
        self, info: RunInfo, directory: Path, names: Iterable[str], with_large_files: bool
    ) -> None:
        """Log artifacts. Checkpoints and top-level files above 20 MiB are skipped unless `with_large_files`."""
        from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

        repository = get_artifact_repository(info.artifact_uri, tracking_uri=self.uri)
        for path in (directory / name for name in names):
            if path.name == "checkpoints" and not with_large_files:
                continue
            if path.is_dir():
                repository.log_artifacts(str(path), path.name)
            elif path.exists() and (with_large_files or path.stat().st_size <= _MAX_SHARED_FILE_BYTES):
                repository.log_artifact(str(path))


def _select_run(job: _TrackedJob, label: str) -> Run | None:
    """Return the newest earlier run that the agent can keep or resume, or None."""
    runs = (run for run in job.earlier_runs if run.info.experiment_id == job.experiment_id)
    return next(filter(job.specs[label].is_satisfied_by, runs), None)


def _compute_digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
