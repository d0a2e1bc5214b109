"""Locates and opens the tracking store, and builds links to its UI."""

import json
import logging
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote, urlsplit

from framework.core.errors import RegretlabError
from framework.core.system.redaction import REDACTED, redact_secrets
from framework.tracking.database import check_schema, create_database, insert_metrics, relocate_artifacts

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import RunInfo, RunTag

type MetricPoint = tuple[str, float, int]
"""The key, value and step of a metric."""

UI_PORT = 5000
ARTIFACT_DIRECTORY_NAME = "mlartifacts"
PRIVACY_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
}
_FAIL_FAST_ENVIRONMENT = {  # with the defaults, one request to an unreachable server blocks for four minutes
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "0",
    "MLFLOW_HTTP_REQUEST_BACKOFF_JITTER": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
}
_VIEW_NAME = "regretlab"
_SQLITE_URI = re.compile(r"(?P<scheme>sqlite(?:\+\w+)?:///)(?P<path>.*?)(?P<query>\?\w+=[^?/]*)?", re.DOTALL)
"""A `?` that is not followed by `KEY=VALUE` pairs belongs to the path."""
_DATABASE_URI = re.compile(r"(sqlite|postgresql|mysql|mssql)(\+\w+)?://")


def resolve_tracking_uri(uri: str | None) -> str:
    """Return `uri`, or else MLFLOW_TRACKING_URI, or else the URI of `mlflow.db` in the working directory.

    MLFLOW_TRACKING_URI also replaces a `uri` whose credentials were redacted, as in a stored config. The path
    of a SQLite URI is made absolute and escaped for SQLAlchemy.
    """
    environment_uri = os.environ.get("MLFLOW_TRACKING_URI")
    uri = (environment_uri or uri) if uri and REDACTED in uri else (uri or environment_uri)
    uri = uri or "sqlite:///mlflow.db"
    if not (match := _SQLITE_URI.fullmatch(uri)):
        return uri
    path = _escape_path(str(get_sqlite_path(uri)))
    if _is_native_uri(match):
        path = f"file:{_escape_path(path)}"
    return f"{match['scheme']}{path}{match['query'] or ''}"


def get_sqlite_path(uri: str) -> Path | None:
    """Return the absolute path of the database, or None if `uri` is not a SQLite URI."""
    if not (match := _SQLITE_URI.fullmatch(uri)):
        return None
    literal, decoded = Path(match["path"]), Path(unquote(match["path"]))
    if _is_native_uri(match):
        decoded = Path(unquote(urlsplit(unquote(match["path"])).path))
    elif literal.parent.is_dir() and not decoded.parent.is_dir():  # as from sqlite:///$PWD/mlflow.db
        decoded = literal
    return Path(os.path.abspath(decoded))


def _is_native_uri(match: re.Match[str]) -> bool:
    """Whether the path is one of SQLite's own `file:` URIs, which SQLite decodes a second time."""
    return match["path"].startswith("file:") and "uri=" in (match["query"] or "")


def _escape_path(path: str) -> str:
    return re.sub(r"[%?#]", lambda match: quote(match[0]), path)


def is_server(uri: str) -> bool:
    return uri.startswith(("http://", "https://"))


def open_client(uri: str) -> MlflowClient:
    os.environ.update(PRIVACY_ENVIRONMENT)
    for name, value in _FAIL_FAST_ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    if is_server(uri):
        _check_reachable(uri)
    from mlflow import MlflowClient

    logging.getLogger("mlflow").setLevel(logging.CRITICAL)
    database = get_sqlite_path(uri)
    if database and not database.exists():
        create_database(database)
    if _DATABASE_URI.match(uri):
        check_schema(uri)
    client = MlflowClient(uri)
    if database:
        relocate_artifacts(uri, database.parent / ARTIFACT_DIRECTORY_NAME)
    return client


def iterate_pages(search: Callable[..., Any], *arguments: object) -> Iterator[Any]:
    """Yield every item of one of the client's searches, which return 1,000 items at a time."""
    token = None
    while True:
        page = search(*arguments, page_token=token)
        yield from page
        if not (token := page.token):
            return


def find_experiment(client: MlflowClient, uri: str, name: str) -> str:
    """Return the ID of the experiment `name`, creating it if necessary.

    A deleted experiment still reserves its name, so `+` is then appended to `name`.
    """
    from mlflow.exceptions import MlflowException

    if client.get_experiment_by_name(name) is None:
        database = get_sqlite_path(uri)
        location = (database.parent / ARTIFACT_DIRECTORY_NAME).as_uri() if database else None
        try:
            return str(
                client.create_experiment(
                    name, location, {"mlflow.experimentKind": "custom_model_development"}
                )
            )
        except MlflowException:  # a concurrent launch may have created it
            if client.get_experiment_by_name(name) is None:
                raise
    experiment = client.get_experiment_by_name(name)
    if experiment.lifecycle_stage == "deleted":
        return find_experiment(client, uri, f"{name}+")
    return str(experiment.experiment_id)


def log_points(
    client: MlflowClient, uri: str, run_info: RunInfo, points: list[MetricPoint], tags: list[RunTag]
) -> None:
    """Log `points` with the run's start time as their timestamp, so that logging is idempotent.

    A SQLite store with a tested schema is written directly, which is much faster than MLflow's client.
    """
    from mlflow.entities import Metric

    rows = [(*point, run_info.start_time, run_info.run_id) for point in points]
    if rows and _SQLITE_URI.fullmatch(uri) and insert_metrics(uri, rows):
        points = []
    metrics = [Metric(key, value, run_info.start_time, step) for key, value, step in points]
    client.log_batch(run_info.run_id, metrics=metrics, tags=tags)


def save_view(client: MlflowClient, experiment_id: str, metrics: list[str]) -> None:
    """Save a view of the runs with `metrics` as columns. The default view has none, and truncates names."""
    columns, name = [f"metrics.`{metric}`" for metric in metrics], "attributes.`Run Name`"
    widths = {name: 340} | dict.fromkeys(columns, 105)
    view = {"selectedColumns": columns, "columnOrder": list(widths), "columnWidths": widths}
    client.set_experiment_tag(experiment_id, f"mlflow.sharedViewState.{_VIEW_NAME}", json.dumps(view))


def get_runs_url(uri: str, experiment_id: str, port: int = UI_PORT) -> str:
    """Return the URL of the saved view of the runs. MLflow's default page is for GenAI and shows no runs."""
    parts = urlsplit(uri)
    server = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}".rstrip("/")
    base = server if is_server(uri) else f"http://127.0.0.1:{port}"
    return f"{base}/#/experiments/{experiment_id}/runs?workflowType=machine_learning&viewStateShareKey={_VIEW_NAME}"


def format_short_error(error: Exception) -> str:
    if isinstance(error, RegretlabError):  # may end in a command, which must stay intact
        return redact_secrets(str(error)).rstrip(".")
    return redact_secrets(" ".join(str(error).split()))[:300].rstrip(".")


def _check_reachable(uri: str) -> None:
    """Fail within seconds if the server is down, even if its address drops packets."""
    import requests

    try:
        requests.get(f"{uri.rstrip('/')}/health", timeout=4)
    except requests.exceptions.SSLError:
        pass  # the server is reachable, and MLflow has its own certificate settings
    except requests.RequestException as error:
        raise RegretlabError(f"the server does not answer ({type(error).__name__})") from None
