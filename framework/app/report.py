"""Commands on finished results: `rebuild_report` and `compare`. They run no experiment."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from framework.config.registry import get_builtin_classes
from framework.core.errors import RegretlabError
from framework.core.system.redaction import redact_secrets
from framework.experiments.experiment import Experiment
from framework.reporting.terminal import get_console, show_comparison, show_result
from framework.results.comparison import (
    Comparison,
    compare_directories,
    compare_entries,
    read_sweep,
    write_comparison,
)
from framework.results.directory import ResultDirectory
from framework.results.result import Result
from framework.results.serialization import (
    SWEEP_FILE,
    load,
    read_config,
    read_summary,
    read_sweep_record,
    write_figures,
    write_tables,
)
from framework.tracking.store import ARTIFACT_DIRECTORY_NAME, get_sqlite_path, resolve_tracking_uri
from framework.tracking.tracker import Tracker


def compare(*sources: str | Path | Result | Comparison, tracking: str | None = None) -> Comparison:
    """Compare finished results in one table, by the config keys that differ among them.

    Args:
        *sources: Results, sweeps and their directories; or else the names of MLflow experiments.
        tracking: The URI of the MLflow store that holds those experiments. The default is
            `MLFLOW_TRACKING_URI`, or else `mlflow.db` in the working directory.

    Returns:
        The comparison. No file is written.

    Raises:
        RegretlabError: If a source cannot be read, directories are mixed with MLflow experiments, or the
            results have different metrics.
    """
    names = list(map(_get_source_name, sources))
    missing = [name for name in names if not Path(name).is_dir()]
    if not missing:
        return compare_directories(list(map(Path, names)))
    if len(missing) < len(names):
        raise RegretlabError(
            f"{missing[0]} is not a directory. Give directories only, or MLflow experiments only."
        )
    from framework.tracking.reader import read_experiment

    uri = resolve_tracking_uri(tracking)
    return compare_entries([entry for name in names for entry in read_experiment(uri, name)])


def _get_source_name(source: object) -> str:
    name = getattr(source, "folder", source)
    if not isinstance(name, str | os.PathLike):
        raise RegretlabError(
            f"compare takes each result or directory as a separate argument, not a {type(source).__name__}."
        )
    return os.path.expanduser(name)


def rebuild_report(directory: Path, uri: str | None) -> None:
    """Rebuild tables and figures, and log to MLflow whatever a launch could not, or everything to `uri`.

    The directory is untrusted data, so the tracking URI in its config is never used.
    """
    ResultDirectory(directory).check_paths()
    job_directories, sweep_files = [directory], []
    if (directory / SWEEP_FILE).exists():
        sweep = read_sweep_record(directory)
        job_directories = [directory / entry["folder"] for entry in sweep["jobs"] + sweep["tuned"]]
        job_directories = [
            job_directory for job_directory in job_directories if (job_directory / "summary.json").exists()
        ]
        for job_directory in job_directories:
            ResultDirectory(job_directory).check_paths()
        comparison = read_sweep(directory)
        sweep_files = [SWEEP_FILE, *write_comparison(comparison, directory)]
        show_comparison(comparison)
    else:
        result = load(directory)
        write_tables(result, directory)
        if study := get_builtin_classes(Experiment).get(result.config["study"]):
            write_figures(study.plot_figures(result), directory)
        show_result(result)
    get_console().print(f"\nRebuilt in {directory}")
    unlogged = [
        job_directory
        for job_directory in job_directories
        if uri or ResultDirectory(job_directory).unlogged_marker.exists()
    ]
    log_sweep = sweep_files and (uri or ResultDirectory(directory).unlogged_marker.exists())
    if unlogged or log_sweep:
        config = read_config(job_directories[0] / "config.yaml")
        is_default_store = not (uri or os.environ.get("MLFLOW_TRACKING_URI"))
        uri = resolve_tracking_uri(uri)
        if is_default_store:
            _check_default_store(uri, directory)
        with _open_tracker(uri) as tracker:
            for result_directory in map(ResultDirectory, unlogged):
                path = result_directory.path
                provenance = read_summary(path)["provenance"]
                tracker.start_job(result_directory, read_config(path / "config.yaml"), provenance)
                tracker.finish_job(result_directory)
            if log_sweep:
                experiment = config["tracking"]["experiment"] or config["name"]
                tracker.log_sweep(ResultDirectory(directory), experiment, sweep_files, not sweep["failed"])
        if (
            is_default_store
            and (launch_uri := config["tracking"]["uri"])
            and resolve_tracking_uri(launch_uri) != uri
        ):
            for path in [*unlogged, directory] if log_sweep else unlogged:
                ResultDirectory(path).mark_unlogged()
            get_console().print(
                f"The launch's own store, {redact_secrets(launch_uri)!r}, was not contacted. "
                "To log there, name it with --tracking-uri or MLFLOW_TRACKING_URI."
            )


def _check_default_store(uri: str, directory: Path) -> None:
    """A store names the server or path of its artifacts, so one that came with `directory` is untrusted."""
    database = get_sqlite_path(uri)
    assert database
    if database.parent.is_relative_to(directory.resolve()):
        for path in filter(os.path.lexists, (database, database.parent / ARTIFACT_DIRECTORY_NAME)):
            raise RegretlabError(
                f"{path} is part of the result directory, so it is not used as the default store. "
                "Name a store with --tracking-uri."
            )


@contextmanager
def _open_tracker(uri: str) -> Iterator[Tracker]:
    messages: list[str] = []
    tracker = Tracker(uri, messages.append)
    try:
        yield tracker
    finally:
        tracker.close()
    if messages:
        raise RegretlabError(redact_secrets(messages[0]))
    get_console().print(tracker.usage_hint)
