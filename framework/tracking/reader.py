"""Reads the runs of an MLflow experiment, for comparison."""

import json
from typing import TYPE_CHECKING

from framework.core.errors import RegretlabError, format_suggestions
from framework.core.system.redaction import redact_secrets
from framework.results.comparison import ComparisonEntry
from framework.tracking.metrics import sanitize_key
from framework.tracking.store import format_short_error, get_sqlite_path, iterate_pages, open_client
from framework.tracking.writer import DIRECTION_TAG, METRIC_TAG

if TYPE_CHECKING:
    from mlflow.entities import Run

_TEXT_KEYS = ("position",)


def read_experiment(uri: str, name: str) -> list[ComparisonEntry]:
    """Return an entry for each finished agent run of the experiment `name`, oldest first."""
    not_found_message = f"{name} is neither a directory nor an experiment in {redact_secrets(uri)}."
    if (database := get_sqlite_path(uri)) and not database.exists():
        raise RegretlabError(f"{not_found_message} That store does not exist.")
    try:
        client = open_client(uri)
        experiment_ids = {
            experiment.name: experiment.experiment_id
            for experiment in iterate_pages(client.search_experiments)
        }
        runs = []
        if name in experiment_ids:
            finished_runs = iterate_pages(
                client.search_runs, [experiment_ids[name]], "attributes.status = 'FINISHED'"
            )
            runs = [run for run in finished_runs if METRIC_TAG in run.data.tags]
    except Exception as error:
        raise RegretlabError(
            f"{name} is not a directory, and {redact_secrets(uri)} cannot be read: {format_short_error(error)}."
        ) from None
    if name not in experiment_ids:
        raise RegretlabError(f"{not_found_message} {format_suggestions(name, experiment_ids)}")
    return [_create_entry(run) for run in sorted(runs, key=lambda run: run.info.start_time)]


def _create_entry(run: Run) -> ComparisonEntry:
    tags, metrics, metric = run.data.tags, run.data.metrics, run.data.tags[METRIC_TAG]
    parameters = sorted(
        (key, text) for key, text in run.data.params.items() if key.partition(".")[0] != "agent"
    )
    settings = {key: text if key in _TEXT_KEYS else _parse_parameter(text) for key, text in parameters}
    settings |= {key: tags.get(key, "") for key in ("code", "user_code")}
    values = {name: metrics.get(sanitize_key(name)) for name in (metric, f"{metric}_low", f"{metric}_high")}
    values |= {"n": metrics.get(sanitize_key(f"{metric}_n"))}
    return ComparisonEntry(tags["agent"], settings, metric, tags[DIRECTION_TAG], values, tags["folder"])


def _parse_parameter(text: str) -> object:
    try:
        return json.loads(text)
    except ValueError:
        return text
