"""Solves positions exactly, distributed over the workers."""

import dataclasses
import itertools
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Literal

import numpy as np

from framework.core.errors import prefix_config_key
from framework.experiments.experiment import NamedFigures, StageGenerator
from framework.experiments.games.base import MetricValues
from framework.experiments.games.position_base import GamePosition, PositionExperiment
from framework.games.connect4 import Connect4
from framework.reporting.dataframes import make_dataframe
from framework.results.result import Report, Result
from framework.search.exact.oracle import GameSolver, PositionSolution
from framework.search.overrides import DECISION_METHODS, refuse_overrides
from framework.search.runners.scoring import solve_positions

if TYPE_CHECKING:
    from pandas import DataFrame

_MAX_SHOWN_ROWS = 20


class PositionSolving(PositionExperiment, name="solving"):
    """Computes the value of each position under perfect play, and an optimal move."""

    agents: Mapping[str, GameSolver] = dataclasses.field(default_factory=dict)

    def validate(self) -> None:
        super().validate()
        for label, solver in self.agents.items():
            with prefix_config_key(f"agents.{label}"):
                refuse_overrides(solver, DECISION_METHODS, "this study calls solve, so override that")

    @property
    def objective(self) -> tuple[str, Literal["min", "max"]]:
        return "mean_nodes", "min"

    def run_stages(self) -> StageGenerator:
        positions = yield from self.collect_positions()
        outputs = yield lambda: itertools.chain.from_iterable(
            self.split_into_units(
                solve_positions, solver, positions, partial(solver.estimate_seconds, self.env), label
            )
            for label, solver in self.agents.items()
        )
        solutions = {
            label: np.empty((self.position_count, len(PositionSolution._fields) + 1)) for label in self.agents
        }
        for (label, runs), arrays in outputs:
            solutions[label][runs.start : runs.stop] = np.column_stack(
                [arrays["solutions"], arrays["seconds"]]
            )
        return self.build_result(positions, solutions)

    def build_result(self, positions: list[GamePosition], solutions: dict[str, np.ndarray]) -> Result:
        import pandas

        tables = {
            label: self.build_run_rows(label, positions, columns) for label, columns in solutions.items()
        }
        runs = pandas.concat(tables.values(), ignore_index=True)
        agents = {label: _compute_metrics(table) for label, table in tables.items()}
        timing = {
            label: {
                "seconds_per_position": columns[:, -1].mean(),
                "nodes_per_second": columns[:, 0].sum() / columns[:, -1].sum(),
            }
            for label, columns in solutions.items()
        }
        notes = ["Results are for the player to move. Speed is per core."]
        extra_tables, captions = {}, {}
        if len(runs) <= _MAX_SHOWN_ROWS:
            extra_tables["solutions"], captions["solutions"] = (
                runs.drop(columns=["run", "length"]),
                "Solutions",
            )
        if not runs["solved"].all():
            notes.append(
                "An unsolved position reached the node_limit of its solver, and has no move or value in runs.csv."
            )
        if "agrees" in runs and len(mismatches := runs[runs["agrees"].eq(False).fillna(False)]):
            extra_tables["disagreements"] = mismatches[
                ["line", "position", "given_score", self.score_column]
            ][:_MAX_SHOWN_ROWS]
            captions["disagreements"] = (
                f"Scores in {self.positions} that differ from the exact ones (up to {_MAX_SHOWN_ROWS})"
            )
        columns = ["solved", "unsolved", "wins", "draws", "losses", "agree", "disagree", "mean_nodes"]
        return Result(
            agents=agents,
            runs=runs,
            facts={"positions": self.position_count},
            timing={"agents": timing},
            tables=extra_tables,
            report=Report(
                f"Exact values of {self.describe_positions(positions)}",
                [*columns, "seconds_per_position", "nodes_per_second"],
                tables=captions,
                notes=notes,
            ),
        )

    @property
    def score_column(self) -> str:
        """The column that the scores in a positions file are compared with."""
        return "solver_score" if type(self.env) is Connect4 else "value"

    def build_run_rows(self, label: str, positions: list[GamePosition], columns: np.ndarray) -> DataFrame:
        nodes, actions, values, scores, _ = columns.T
        solved = ~np.isnan(values)
        table = make_dataframe(
            {
                "agent": label,
                "run": np.arange(self.position_count),
                "position": [position.text for position in positions],
                "length": [position.length for position in positions],
                "solved": solved,
                "move": np.where(solved, actions + 1, np.nan),
                "value": values,
                "solver_score": scores,
                "nodes": nodes.astype(np.int64),
            }
        ).astype({"move": "Int64", "solver_score": "Int64"})
        records = self.position_records[: self.position_count]
        if any(row.score is not None for row in records):
            table["line"] = [row.line for row in records]
            table["given_score"] = make_dataframe({"score": [row.score for row in records]})[
                "score"
            ].convert_dtypes()
            table["agrees"] = (table["given_score"] - table[self.score_column].astype("Float64")).abs() < 1e-6
        return table

    @staticmethod
    def plot_figures(result: Result) -> NamedFigures:
        from framework.reporting.figures import accuracy

        yield "nodes", accuracy.plot_solver_nodes(result)


def _compute_metrics(table: DataFrame) -> MetricValues:
    values, solved = table["value"], int(table["solved"].sum())
    metrics: MetricValues = {"solved": solved, "unsolved": len(table) - solved}
    if values.dropna().isin((0, 0.5, 1)).all():
        metrics |= {
            name: int((values == value).sum()) for name, value in (("wins", 1), ("draws", 0.5), ("losses", 0))
        }
    if "agrees" in table:
        metrics |= {"agree": int(table["agrees"].sum()), "disagree": int((~table["agrees"]).sum())}
    return metrics | {"mean_nodes": float(table["nodes"].mean())}
