"""Writes and reads the files of a result directory."""

import json
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from framework.core.errors import RegretlabError
from framework.reporting import tables
from framework.results.csv_files import read_csv, write_csv
from framework.results.paths import check_entries, check_file_name, check_subdirectory
from framework.results.result import FORMAT_VERSION, JsonObject, Report, Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame


RESULT_NEUTRAL_KEYS = ("cluster", "tracking", "figures")
"""The top-level config keys that do not affect a result's metrics."""
SWEEP_FILE = "sweep.json"
RESULT_FILES = (
    "config.yaml",
    "runs.csv",
    "curves.parquet",
    "tables",
    "figures",
    "checkpoints",
    "summary.json",
)
"""`summary.json` marks a complete result, so it is published last and removed first."""
_SWEEP_ENTRIES = (
    SWEEP_FILE,
    "figures",
    *(f"{table}.{extension}" for table in ("comparison", "tuned") for extension in ("csv", "md", "tex")),
)


def write_result(result: Result, directory: Path) -> None:
    (directory / "tables").mkdir(parents=True)
    (directory / "config.yaml").write_text(to_yaml(result.config), "utf-8")
    text_columns = {"runs": write_csv(result.runs, directory / "runs.csv")}
    for name, table in result.tables.items():
        text_columns[name] = write_csv(table, directory / "tables" / f"{name}.csv")
    if result.curves is not None and len(result.curves):
        result.curves.to_parquet(directory / "curves.parquet", index=False)
    for name, content in result.checkpoints.items():
        (directory / "checkpoints").mkdir(exist_ok=True)
        (directory / "checkpoints" / name).write_bytes(content)
    write_tables(result, directory)
    summary = result.summary | {"text_columns": text_columns}
    (directory / "summary.json").write_text(json.dumps(summary, indent=1, allow_nan=False) + "\n", "utf-8")


def write_tables(result: Result, directory: Path) -> None:
    main_table = result.table
    (directory / "tables").mkdir(exist_ok=True)
    write_csv(main_table, directory / "tables" / "summary.csv")
    for name, table in {
        "summary": main_table,
        **{name: result.tables[name] for name in result.report.tables},
    }.items():
        write_formatted_table(table, directory / "tables" / name)


def write_formatted_table(table: DataFrame, stem: Path, keys: Collection[str] = ()) -> None:
    """Write `table` as Markdown and LaTeX. The columns in `keys` are not rounded."""
    cells = tables.format_cells(table, keys)
    stem.with_suffix(".md").write_text(tables.to_markdown(cells), "utf-8")
    stem.with_suffix(".tex").write_text(tables.to_latex(cells), "utf-8")


def write_figures(figures: Iterable[tuple[str, Figure]], directory: Path) -> None:
    from framework.reporting.figures.style import save_figure, use_paper_style

    with use_paper_style():
        for name, figure in figures:
            check_file_name(name, "The figure name")
            (directory / "figures").mkdir(exist_ok=True)
            save_figure(figure, directory / "figures" / name)


def read_summary(directory: Path) -> JsonObject:
    """Read and validate `summary.json`.

    Every reader of a result starts here, so this also checks that no file leads outside `directory`.
    """
    check_entries(directory, RESULT_FILES)
    path = directory / "summary.json"
    if not path.is_file():
        is_unfinished = (directory / "work").is_dir()
        advice = " Its launch did not finish: run the same command again to resume." if is_unfinished else ""
        raise RegretlabError(f"{directory} holds no result: it has no summary.json.{advice}")
    try:
        summary = json.loads(path.read_text("utf-8"))
        version = summary["format"]
    except (ValueError, KeyError, TypeError) as error:
        raise RegretlabError(f"{path} is not a valid result summary: {error!r}.") from None
    if version != FORMAT_VERSION:
        raise RegretlabError(
            f"{path} has format {version}, and this version reads format {FORMAT_VERSION}. Upgrade regretlab."
        )
    for key in ("agents", "facts", "timing", "execution", "provenance", "report", "text_columns"):
        if not isinstance(summary.get(key), dict):
            raise RegretlabError(
                f"{path} is not a valid result summary: {key} is missing or is not a mapping."
            )
    for name in (*summary["text_columns"], *summary["report"].get("tables", ())):
        check_file_name(name, f"In {path}, the table name")
    return summary


def read_sweep_record(directory: Path) -> JsonObject:
    """Read `sweep.json`, and check that no file or job directory leads outside `directory`."""
    check_entries(directory, _SWEEP_ENTRIES)
    path = directory / SWEEP_FILE
    try:
        record = json.loads(path.read_text("utf-8"))
        for job in (*record["jobs"], *record["tuned"]):
            check_subdirectory(directory, job["folder"], f"In {path}, the job directory")
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise RegretlabError(f"{path} is not a valid sweep record: {error!r}.") from None
    return record


def read_config(path: Path) -> Any:
    try:
        return yaml.load(path.read_text("utf-8"), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    except (yaml.YAMLError, ValueError) as error:
        raise RegretlabError(f"{path} cannot be read: {error}") from None


def to_yaml(config: JsonObject) -> str:
    return yaml.dump(
        config,
        Dumper=getattr(yaml, "CSafeDumper", yaml.SafeDumper),
        sort_keys=False,
        default_flow_style=False,
    )


def load(folder: str | Path) -> Result:
    """Read a stored result. This neither needs nor runs the code of its components.

    Args:
        folder: The result directory.

    Returns:
        The result, without the contents of its checkpoints.

    Raises:
        RegretlabError: The directory has no complete result, has another format version, or contains a symbolic
            link or a special file.
    """
    import pandas

    folder = Path(folder).expanduser()
    summary = read_summary(folder)
    frames = {
        name: read_csv(folder / ("runs.csv" if name == "runs" else f"tables/{name}.csv"), text_columns)
        for name, text_columns in summary["text_columns"].items()
    }
    curves_path = folder / "curves.parquet"
    return Result(
        **{key: summary[key] for key in ("agents", "facts", "timing", "execution", "provenance")},
        report=Report(**summary["report"]),
        runs=frames.pop("runs"),
        tables=frames,
        curves=pandas.read_parquet(curves_path) if curves_path.exists() else None,
        config=read_config(folder / "config.yaml"),
        folder=folder,
    )
