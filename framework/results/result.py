"""The result of one experiment."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from framework.reporting.dataframes import make_dataframe
from framework.statistics.intervals import flatten_estimate

if TYPE_CHECKING:
    from pandas import DataFrame


FORMAT_VERSION = 1
"""The version of the layout of a result directory, stored as `format` in `summary.json`."""

type JsonObject = dict[str, Any]
"""A config, a summary or a part of one, as it is stored."""
type Metrics = dict[str, Any]
"""Values by metric name. A value is an `Estimate`, a number, a string or None."""


@dataclass
class Report:
    """The presentation of a result. It is stored with the result, so showing it needs no experiment.

    Attributes:
        title: The caption of the main table.
        columns: The metrics of `Result.agents` or `Result.timing["agents"]` in the main table.
        preface: Text printed above the main table.
        tables: Captions by name, for the entries of `Result.tables` that are printed.
        notes: Lines printed below the tables.
        metric: The primary metric, which sweeps and comparisons use.
        direction: `min` or `max`, whichever is better for `metric`.
    """

    title: str
    columns: list[str]
    preface: str = ""
    tables: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    metric: str = ""
    direction: str = ""


@dataclass(repr=False)
class Result:
    """The result of one experiment, as `framework.run` and `framework.load` return it.

    Attributes:
        agents: Metrics by agent label. An estimate is a mapping with `mean`, the bounds `low` and `high` of its
            95% confidence interval, and the sample size `n`. An exact metric is a plain value.
        runs: The raw outcomes, usually one row per agent and run.
        report: The title, columns and notes that `show` prints.
        facts: Values that belong to no agent, such as the optimal value of an MDP.
        timing: Wall-clock measurements, which differ between launches.
        curves: One row per `agent`, `metric` and `step`, with `mean`, and with `low` and `high` if there is a
            confidence band. None if the experiment has no curves.
        tables: The experiment's additional tables, by name.
        checkpoints: The contents of checkpoint files, by file name. `load` does not read them.
        execution: Statistics of the nodes and work units.
        provenance: The command, code digests and package versions.
        config: The resolved config.
        folder: The result directory, or None if the result has not been written.
    """

    agents: dict[str, Metrics]
    runs: DataFrame
    report: Report
    facts: Metrics = field(default_factory=dict)
    timing: JsonObject = field(default_factory=dict)
    curves: DataFrame | None = None
    tables: dict[str, DataFrame] = field(default_factory=dict)
    checkpoints: dict[str, bytes] = field(default_factory=dict)
    execution: JsonObject = field(default_factory=dict)
    provenance: JsonObject = field(default_factory=dict)
    config: JsonObject = field(default_factory=dict)
    folder: Path | None = None

    @property
    def table(self) -> DataFrame:
        """The main table, with one row per agent. An estimate has the columns NAME, NAME_low and NAME_high."""
        rows = []
        for label, metrics in self.agents.items():
            available = metrics | self.timing.get("agents", {}).get(label, {})
            cells = [
                flatten_estimate(name, available[name]) for name in self.report.columns if name in available
            ]
            rows.append({"agent": label} | {name: value for cell in cells for name, value in cell.items()})
        table = make_dataframe(rows)
        column_order = [
            name + suffix for name in ("agent", *self.report.columns) for suffix in ("", "_low", "_high")
        ]
        return table[[name for name in column_order if name in table]]

    @property
    def summary(self) -> JsonObject:
        """The content of `summary.json`."""
        return {
            "format": FORMAT_VERSION,
            "agents": self.agents,
            "facts": self.facts,
            "timing": self.timing,
            "execution": self.execution,
            "provenance": self.provenance,
            "report": asdict(self.report),
        }

    def show(self) -> None:
        """Print the tables and notes. In a notebook, also display the figures."""
        from framework.reporting.terminal import show_result

        show_result(self)

    def __repr__(self) -> str:
        return f"{self.report.title} ({self.folder})\n{self.table.to_string(index=False)}"
