"""A result directory is claimed for one config, published in one step, and never overwritten."""

import itertools
import re
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from framework.core.dotted_keys import flatten_config
from framework.core.errors import ConfigError
from framework.results.paths import check_entries
from framework.results.result import JsonObject, Metrics
from framework.results.serialization import (
    RESULT_FILES,
    RESULT_NEUTRAL_KEYS,
    SWEEP_FILE,
    read_config,
    read_summary,
    to_yaml,
)

_ABSENT = "not set"
_IDENTITY_FILE = ".identity"


def create_output_directory(name: str) -> Path:
    """Create a directory under `outputs` with a name that is unique even among concurrent launches."""
    stem = f"{sanitize_filename(name)}-{time.strftime('%Y%m%d-%H%M%S')}"
    for number in itertools.count(1):
        directory = Path("outputs", stem if number == 1 else f"{stem}-{number}")
        try:
            directory.mkdir(parents=True)
        except FileExistsError:
            continue
        return directory
    raise AssertionError


def sanitize_filename(text: str) -> str:
    return re.sub(r"[^\w.+-]+", "_", text).strip("_.")[:100] or "none"


def write_atomically(path: Path, text: str) -> None:
    """Write `text` to a temporary file and rename it, so that `path` is never partly written."""
    temporary_path = path.with_name(f".{path.name}.part")
    temporary_path.unlink(missing_ok=True)  # may be a symbolic link
    temporary_path.write_text(text, "utf-8")
    temporary_path.replace(path)


class ResultDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.work_directory = path / "work"
        self.unlogged_marker = self.work_directory / "unlogged"
        """This marker file exists from the start of a tracked launch until MLflow has the complete result."""

    def check_paths(self) -> None:
        """Reject symbolic links and special files, through which a command could leave the directory."""
        check_entries(self.path, (*RESULT_FILES, self.work_directory.name, _IDENTITY_FILE))

    def mark_unlogged(self) -> None:
        self.work_directory.mkdir(exist_ok=True)
        self.unlogged_marker.touch()

    def check_config(self, config: JsonObject) -> None:
        """Raise `ConfigError` unless the directory is unused, or `config` only adds runs or agents to its result."""
        if self.path.exists() and not self.path.is_dir():
            raise ConfigError("output", f"{self.path} is a file, not a directory.")
        if (self.path / SWEEP_FILE).exists():
            raise ConfigError("output", f"{self.path} holds a sweep. Choose another directory.")
        self.check_paths()
        is_finished = (self.path / "summary.json").exists()
        config_path = self.path / "config.yaml" if is_finished else self.work_directory / "config.yaml"
        stored_config = read_config(config_path) if config_path.is_file() else None
        if isinstance(stored_config, dict) and "study" in stored_config:
            if differences := _describe_differences(stored_config, config):
                description = "; ".join(differences[:5]) + ("; ..." if differences[5:] else "")
                raise ConfigError(
                    "output",
                    f"{self.path} holds a different result ({description}). Choose another directory.",
                )
        elif existing_names := [name for name in RESULT_FILES if (self.path / name).exists()]:
            raise ConfigError(
                "output",
                f"{self.path} has a {existing_names[0]} that is not part of a result. Choose another directory.",
            )

    def record_claim(self, config: JsonObject) -> None:
        """Record `config`, so that a launch with a different config cannot resume in this directory."""
        write_atomically(self.work_directory / "config.yaml", to_yaml(config))

    def release_claim(self) -> None:
        """Undo the claim of a launch that failed before it stored any work unit."""
        (self.work_directory / "config.yaml").unlink(missing_ok=True)

    def read_identity(self) -> str | None:
        for path in (
            self.path / _IDENTITY_FILE,
            self.work_directory / "identity",
        ):  # a stored result may have either
            with suppress(OSError, ValueError):
                if re.fullmatch(r"[0-9a-f]{32}", identity := path.read_text("ascii")):
                    return identity
        return None

    def ensure_identity(self) -> tuple[str, bool]:
        """Return the directory's ID, and whether this call created it.

        The ID survives resuming, moving the directory and deleting `work/`.
        """
        stored_identity = self.read_identity()
        identity = stored_identity or uuid.uuid4().hex
        if not (stored_identity and (self.path / _IDENTITY_FILE).exists()):
            write_atomically(self.path / _IDENTITY_FILE, identity)
        return identity, stored_identity is None

    @contextmanager
    def publish_result(self, agents: dict[str, Metrics]) -> Iterator[Path]:
        """Yield a staging directory for the result, and move its files into the result directory on exit.

        An existing result with different metrics (fewer runs, or edited code) moves to `superseded/`. If writing
        fails, the existing result is unchanged.
        """
        staging = self.work_directory / "draft"
        shutil.rmtree(staging, ignore_errors=True)
        try:
            yield staging
            existing_names = [name for name in reversed(RESULT_FILES) if (self.path / name).exists()]
            stored_summary = read_summary(self.path) if "summary.json" in existing_names else {}
            if existing_names and (
                stored_summary.get("agents") != agents
                or stored_summary["facts"] != read_summary(staging)["facts"]
            ):
                if self.read_identity():  # even with tracking=none, so that `report` can update MLflow
                    self.mark_unlogged()
                archive = self._get_next_superseded_directory()
                archive.mkdir(parents=True)
                for name in existing_names:
                    (self.path / name).rename(archive / name)
            files = [path.relative_to(staging) for path in staging.rglob("*") if path.is_file()]
            for file in sorted(files, key=lambda file: RESULT_FILES.index(file.parts[0])):
                (self.path / file).parent.mkdir(exist_ok=True)
                (staging / file).replace(self.path / file)
        finally:
            shutil.rmtree(staging, ignore_errors=True)

    def _get_next_superseded_directory(self) -> Path:
        directories = (self.path / "superseded" / str(number) for number in itertools.count(1))
        return next(directory for directory in directories if not directory.exists())


def _describe_differences(stored_config: JsonObject, config: JsonObject) -> list[str]:
    added = [label for label in config["agents"] if label not in stored_config.get("agents", {})]
    removed = [label for label in stored_config.get("agents", {}) if label not in config["agents"]]
    ignored_prefixes = tuple(
        f"{key}." for key in (*RESULT_NEUTRAL_KEYS, *(f"agents.{label}" for label in added + removed))
    )
    old_values, new_values = flatten_config(stored_config), flatten_config(config)
    differences = [f"agents.{label}: was present, now removed" for label in removed]
    for key in old_values | new_values:
        old, new = old_values.get(key, _ABSENT), new_values.get(key, _ABSENT)
        has_more_runs = key in ("runs", "iterations") and _ABSENT not in (old, new) and new > old
        is_new_null_key = old is _ABSENT and new is None
        # A stored result may name PUCT as ucb1, which gives the same results at the same `c`.
        is_equivalent_rule = key.endswith(".selection._target_") and (old, new) == ("ucb1", "puct")
        is_moved_class = (
            key.endswith("._target_") and re.sub(r"^framework\.[\w.]+\.", "framework.", str(old)) == new
        )
        if (
            old != new
            and not (has_more_runs or is_new_null_key or is_equivalent_rule or is_moved_class)
            and not f"{key}.".startswith(ignored_prefixes)
        ):
            differences.append(f"{key}: was {old}, now {new}")
    return differences
