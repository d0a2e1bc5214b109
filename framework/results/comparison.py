"""Comparisons of several results in one table, with the config keys that distinguish them."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

from framework.core.dotted_keys import flatten_config
from framework.core.errors import RegretlabError
from framework.reporting.dataframes import make_dataframe
from framework.results.csv_files import write_csv
from framework.results.result import JsonObject, Metrics
from framework.results.serialization import (
    RESULT_NEUTRAL_KEYS,
    SWEEP_FILE,
    read_config,
    read_summary,
    read_sweep_record,
    write_figures,
    write_formatted_table,
)
from framework.statistics.intervals import flatten_estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

type Settings = JsonObject
"""Config values by dotted key."""

_IGNORED_KEY_PREFIXES = tuple(f"{key}." for key in RESULT_NEUTRAL_KEYS)
_REFERENCE_METRIC, _MATCH_METRIC = "reference_score", "score"
"""Matches with and without a reference opponent can share a table. Only the former are ranked."""
_FIGURE_NAME = "sensitivity"
_CSV_ONLY_COLUMNS = ["at_edge_of_grid", "fresh_seed", "source"]


class ComparisonEntry(NamedTuple):
    """The metrics of one agent under one config."""

    agent: str
    settings: Settings
    metric: str
    direction: str
    values: Metrics
    """Table cells by column name, starting with the primary metric."""
    source: str


@dataclass(repr=False)
class Comparison:
    """Several results in one table, as `framework.sweep` and `framework.compare` return them.

    Attributes:
        table: One row per job and agent: the config keys that vary, `agent`, the metrics, and `source`, which is
            the result directory. An estimate has the columns NAME, NAME_low and NAME_high.
        keys: The config keys that are columns of `table`.
        metric: The primary metric.
        direction: `min` or `max`, whichever is better for `metric`.
        tuned: With `tune=true`, each agent's best setting and its metric on a held-out seed. Otherwise None.
        folder: The directory of the sweep, or None if the results are not those of one sweep.
        is_sweep: Whether the rows come from one sweep, whose grid shows if an agent's keys affect other agents.
        is_zipped: Whether the agents are known to be independent, so that the sweep zipped their grids.
    """

    table: DataFrame
    keys: list[str]
    metric: str
    direction: str
    tuned: DataFrame | None = None
    folder: Path | None = None
    is_sweep: bool = False
    is_zipped: bool = False

    @property
    def metric_table(self) -> DataFrame:
        """`table`, reduced to the config keys, `agent`, the primary metric and `n`.

        If no agent's metric depends on another agent's swept keys, those cells are empty and duplicate rows are
        dropped.
        """
        index_columns = [*self.keys, "agent"]
        metrics = [self.metric]
        if self.metric == _REFERENCE_METRIC and self.table[self.metric].isna().any():
            metrics.append(_MATCH_METRIC)
        metric_columns = [metric + suffix for metric in metrics for suffix in ("", "_low", "_high")]
        table = self.table[[name for name in (*index_columns, *metric_columns, "n") if name in self.table]]
        if table.duplicated(index_columns).any():
            return table.assign(source=self.table["source"])
        if not (self.is_sweep and any(map(get_agent_label, self.keys))):
            return table
        reduced = table.copy()
        for key in filter(get_agent_label, self.keys):
            reduced[key] = reduced[key].astype(object).where(reduced["agent"] == get_agent_label(key), None)
        reduced = reduced.drop_duplicates(index_columns if self.is_zipped else None)
        if reduced.duplicated(index_columns).any() or reduced[self.keys].isna().all().any():
            return table
        return reduced.iloc[reduced["agent"].factorize()[0].argsort(kind="stable")]

    def __repr__(self) -> str:
        return self.metric_table.astype(object).fillna("").to_string(index=False)


def get_agent_label(key: str) -> str | None:
    """Return the label of the agent that the config `key` belongs to, or None."""
    group, *rest = key.split(".")
    return rest[0] if group == "agents" and len(rest) > 1 else None


def select_agent_settings(settings: Settings, label: str | None) -> Settings:
    """Return the settings of the agent `label`, or those that belong to no agent if `label` is None."""
    return {key: value for key, value in settings.items() if get_agent_label(key) == label}


def find_best_settings(trials: Iterable[tuple[Settings, float]], label: str) -> list[Settings]:
    """Return the settings of the agent `label` that tie for the minimum mean loss, in the order of `trials`.

    A trial is a pair of a job's settings and the agent's loss in that job.
    """
    candidates, losses = {}, defaultdict(list)
    for settings, loss in trials:
        agent_settings = select_agent_settings(settings, label)
        candidates[repr(agent_settings)] = agent_settings
        losses[repr(agent_settings)].append(loss)
    mean_losses = {name: fmean(values) for name, values in losses.items()}
    min_loss = min(mean_losses.values(), default=math.nan)
    return [
        candidates[name] for name, loss in mean_losses.items() if math.isclose(loss, min_loss, rel_tol=1e-12)
    ]


def create_entries(summary: JsonObject, settings: Settings, source: str) -> list[ComparisonEntry]:
    report, entries = summary["report"], []
    for label, metrics in summary["agents"].items():
        primary = metrics.get(report["metric"])
        cells = flatten_estimate(report["metric"], primary) | (
            {"n": primary["n"]} if isinstance(primary, dict) else {}
        )
        for name in report["columns"]:
            cells |= flatten_estimate(name, metrics[name]) if name in metrics else {}
        entries.append(ComparisonEntry(label, settings, report["metric"], report["direction"], cells, source))
    return entries


def compare_entries(entries: Sequence[ComparisonEntry], keys: list[str] | None = None) -> Comparison:
    """Build a comparison. `keys` are the config keys to show, by default all whose values differ."""
    if not entries:
        raise RegretlabError("There are no finished results to compare.")
    metrics = sorted({entry.metric for entry in entries})
    if len(metrics) > 1 and metrics != [_REFERENCE_METRIC, _MATCH_METRIC]:
        raise RegretlabError(
            f"These results measure different things (metrics {', '.join(metrics)}), so they cannot be compared."
        )
    keys = _find_varying_keys(entry.settings for entry in entries) if keys is None else keys
    rows = [
        {key: _to_cell(entry.settings.get(key, "")) for key in keys}
        | {"agent": entry.agent}
        | {_disambiguate_column(keys, name): value for name, value in entry.values.items()}
        | {"source": entry.source}
        for entry in entries
    ]
    return Comparison(make_dataframe(rows), keys, metrics[0], entries[0].direction)


def compare_directories(directories: Sequence[Path]) -> Comparison:
    """Compare the results in `directories`, each of which is searched recursively."""
    if len(directories) == 1 and (directories[0] / SWEEP_FILE).is_file():
        return read_sweep(directories[0])
    entries = []
    for directory in dict.fromkeys(path for root in directories for path in _find_result_directories(root)):
        summary = read_summary(directory)
        provenance = summary["provenance"]
        settings = flatten_config(read_config(directory / "config.yaml")) | {
            "code": provenance["source_digest"][:8]
        }
        settings["user_code"] = (provenance.get("user_code_digest") or "")[:8]
        entries += create_entries(summary, settings, str(directory))
    return compare_entries(entries)


def read_sweep(directory: Path) -> Comparison:
    sweep = read_sweep_record(directory)

    def iterate_finished_jobs(jobs: list[JsonObject]) -> Iterator[tuple[JsonObject, list[ComparisonEntry]]]:
        for job in jobs:
            if job["folder"] not in sweep["failed"] and (directory / job["folder"] / "summary.json").exists():
                summary = read_summary(directory / job["folder"])
                yield job, create_entries(summary, job["settings"], job["folder"])

    trials = [entry for _, entries in iterate_finished_jobs(sweep["jobs"]) for entry in entries]
    comparison = compare_entries(trials, sweep["keys"])
    comparison.folder, comparison.is_sweep = directory, True
    comparison.is_zipped = sweep.get("stepped", False)
    rows = []
    for job, entries in iterate_finished_jobs(sweep["tuned"]):
        for agent, settings, metric, _, metrics, source in entries:
            parameter_names = {key: key.split(".", 2)[2] for key in settings if get_agent_label(key) == agent}
            best_setting = " ".join(f"{name}={settings[key]}" for key, name in parameter_names.items())
            tied_settings = find_best_settings(_iterate_losses(trials, agent, settings), agent)
            edge_parameters = [
                name
                for key, name in parameter_names.items()
                if _is_at_edge(key, tied_settings, sweep["jobs"])
            ]
            row: JsonObject = {
                key: _to_cell(value) for key, value in settings.items() if not get_agent_label(key)
            }
            row |= {
                "agent": agent,
                "best_setting": best_setting,
                "at_edge_of_grid": " ".join(edge_parameters),
            }
            row |= {name: metrics.get(name) for name in (metric, f"{metric}_low", f"{metric}_high", "n")}
            rows.append(row | {"fresh_seed": str(job["seed"]), "source": source})
    comparison.tuned = make_dataframe(rows) if rows else None
    return comparison


def write_comparison(comparison: Comparison, directory: Path, with_figures: bool = True) -> list[str]:
    """Write the tables and the sensitivity figure. Returns the names of the directory entries."""
    directory.mkdir(parents=True, exist_ok=True)
    tables = {"comparison": (comparison.table, comparison.metric_table)}
    if comparison.tuned is not None:
        tables["tuned"] = comparison.tuned, comparison.tuned.drop(columns=_CSV_ONLY_COLUMNS)
    for name, (full_table, paper_table) in tables.items():
        write_csv(full_table, directory / f"{name}.csv")
        write_formatted_table(paper_table, directory / name, comparison.keys)
    for extension in ("png", "pdf"):  # an existing figure would be stale
        (directory / "figures" / f"{_FIGURE_NAME}.{extension}").unlink(missing_ok=True)
    if with_figures:
        write_figures(_iterate_figures(comparison), directory)
    return [*(f"{name}.{extension}" for name in tables for extension in ("csv", "md", "tex")), "figures"]


def _disambiguate_column(keys: list[str], name: str) -> str:
    """Prefix a metric that has the name of a config key, as `games` does in self-play."""
    return f"result.{name}" if name.removesuffix("_low").removesuffix("_high") in keys else name


def _iterate_losses(
    entries: Iterable[ComparisonEntry], label: str, settings: Settings
) -> Iterator[tuple[Settings, float]]:
    """Yield the trials of the agent `label` that match `settings` in the keys that belong to no agent."""
    shared_settings = select_agent_settings(settings, None)
    for entry in entries:
        if entry.agent == label and select_agent_settings(entry.settings, None) == shared_settings:
            value = entry.values[entry.metric]
            if value is not None:
                yield entry.settings, value if entry.direction == "min" else -value


def _is_at_edge(key: str, best_settings: list[Settings], jobs: list[JsonObject]) -> bool:
    """Whether the best value of `key` is only at an end of the grid, so that the optimum may lie outside it."""
    numbers = [value for job in jobs if type(value := job["settings"][key]) in (int, float)]
    return bool(numbers and best_settings) and any(
        all(settings[key] == edge for settings in best_settings) for edge in (min(numbers), max(numbers))
    )


def _iterate_figures(comparison: Comparison) -> Iterator[tuple[str, Figure]]:
    from framework.reporting.figures.sensitivity import plot_sensitivity

    yield _FIGURE_NAME, plot_sensitivity(comparison)


def _find_result_directories(directory: Path) -> list[Path]:
    if (directory / "summary.json").exists():
        return [directory]
    paths = [path.parent for path in sorted(directory.rglob("summary.json"))]
    paths = [path for path in paths if not {"superseded", "work"} & set(path.relative_to(directory).parts)]
    return paths or [directory]  # `read_summary` then reports that it has no result


def _find_varying_keys(all_settings: Iterable[Settings]) -> list[str]:
    values: dict[str, set[str]] = {}
    for settings in all_settings:
        for key, value in settings.items():
            values.setdefault(key, set()).add(repr(value))
    return [
        key
        for key, distinct in values.items()
        if len(distinct) > 1 and not f"{key}.".startswith(_IGNORED_KEY_PREFIXES)
    ]


def _to_cell(value: object) -> int | float | str:
    return value if isinstance(value, int | float | str) else json.dumps(value)
