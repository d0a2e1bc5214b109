"""Direct access to an MLflow database: creation, the schema check, and the two writes that bypass MLflow."""

import os
import shlex
import sqlite3
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from framework.core.errors import RegretlabError
from framework.core.system.redaction import redact_secrets

if TYPE_CHECKING:
    from sqlalchemy import Connection, Engine

TESTED_REVISIONS = frozenset({"a8f7c2d654e9"})  # MLflow 3.19
"""The schema revisions on which the SQL below was tested. No other revision is written directly."""
_INSERT_POINT = (
    "INSERT INTO metrics (key, value, step, timestamp, run_uuid, is_nan) VALUES (?, ?, ?, ?, ?, 0) "
    "ON CONFLICT DO NOTHING"
)
_UPSERT_LATEST = (
    "INSERT INTO latest_metrics (key, value, step, timestamp, run_uuid, is_nan) VALUES (?, ?, ?, ?, ?, 0) "
    "ON CONFLICT (key, run_uuid) DO UPDATE SET value = excluded.value, step = excluded.step, "
    "timestamp = excluded.timestamp "
    "WHERE (excluded.step, excluded.timestamp, excluded.value) > (step, timestamp, value)"
)


def create_database(database: Path) -> None:
    """Create the store under a temporary name and link it into place.

    MLflow's own creation is neither locked nor atomic.
    """
    from filelock import FileLock
    from mlflow.store.db.utils import _initialize_tables
    from sqlalchemy import URL, create_engine, event

    database.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".mlflow-", dir=database.parent) as directory:
        temporary_path = Path(directory, database.name)
        engine = create_engine(URL.create("sqlite", database=str(temporary_path)))
        event.listen(engine, "connect", lambda connection, _: connection.execute("PRAGMA synchronous=OFF"))
        _initialize_tables(engine)
        engine.dispose()
        with open(temporary_path, "rb") as file:
            os.fsync(file.fileno())
        try:
            os.link(temporary_path, database)
        except OSError:  # a concurrent launch was first, or the file system has no hard links
            if not database.exists():
                with FileLock(database.with_name(f".{database.name}.lock")):
                    if not database.exists():
                        temporary_path.rename(database)


def check_schema(uri: str) -> None:
    """Reject the database of another MLflow version, which opening it would migrate in place."""
    from alembic.migration import MigrationContext
    from alembic.script import ScriptDirectory
    from sqlalchemy import inspect

    with _get_engine(uri).connect() as connection:
        revision = MigrationContext.configure(connection).get_current_revision()
        if revision is None and not inspect(connection).has_table("experiments"):
            return
    migrations = ScriptDirectory(str(files("mlflow.store.db_migrations")))
    if revision == (expected := migrations.get_current_head()):
        return
    details = f"(schema revision {revision}, expected {expected}), and was left untouched"
    alternative = "name another store with tracking.uri=, --tracking-uri or MLFLOW_TRACKING_URI"
    if revision and revision not in {script.revision for script in migrations.walk_revisions()}:
        raise RegretlabError(f"the store is from a newer MLflow {details}. Upgrade mlflow, or {alternative}")
    command = shlex.join([sys.executable, "-m", "mlflow", "db", "upgrade", redact_secrets(uri)])
    raise RegretlabError(
        f"the store is from an older MLflow {details}. Either {alternative}, or back it up and run "
        f"`{command}`, after which the older MLflow cannot open it"
    )


def insert_metrics(uri: str, rows: list[tuple[str, float, int, int, str]]) -> bool:
    """Insert (key, value, step, timestamp, run id) into SQLite, unless its schema revision is untested.

    The latest value of each key is chosen as MLflow chooses it. Returns whether the rows were inserted.
    """
    with _begin_if_tested(uri) as connection:
        if connection:
            connection.exec_driver_sql(_INSERT_POINT, rows)
            connection.exec_driver_sql(_UPSERT_LATEST, rows)
        return connection is not None


def relocate_artifacts(uri: str, artifact_directory: Path) -> None:
    """Update MLflow's absolute artifact paths after their directory was moved. MLflow has no API for it."""
    from sqlalchemy.exc import OperationalError

    new_location = artifact_directory.as_uri()
    query = "SELECT DISTINCT artifact_location FROM experiments WHERE artifact_location LIKE ?"
    with suppress(OperationalError), _begin_if_tested(uri) as connection:  # a read-only store still opens
        if not connection:
            return
        for [location] in connection.exec_driver_sql(query, (f"file://%/{artifact_directory.name}",)).all():
            if location != new_location and not os.path.exists(unquote(urlsplit(location).path)):
                for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
                    update = f"UPDATE {table} SET {column} = replace({column}, ?, ?)"
                    connection.exec_driver_sql(update, (location, new_location))


@contextmanager
def _begin_if_tested(uri: str) -> Iterator[Connection | None]:
    """Yield a connection in a transaction, or None if the schema revision is not in `TESTED_REVISIONS`."""
    with _get_engine(uri).begin() as connection:
        revision = connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()
        yield connection if revision in TESTED_REVISIONS else None


@cache
def _get_engine(uri: str) -> Engine:
    from sqlalchemy import create_engine, event

    def configure_connection(connection: object, _: object) -> None:
        if isinstance(connection, sqlite3.Connection):
            connection.execute("PRAGMA busy_timeout = 30000")
            # Closing a connection to a rejected store must not merge its write-ahead log into it.
            connection.setconfig(sqlite3.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE)

    engine = create_engine(uri)
    event.listen(engine, "connect", configure_connection)
    return engine
