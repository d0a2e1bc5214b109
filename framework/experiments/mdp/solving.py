"""Solves an MDP exactly, and compares solvers and fixed policies."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

import numpy as np

from framework.core.work_unit import WorkUnit
from framework.experiments.experiment import NamedFigures, StageGenerator
from framework.experiments.mdp.base import MAX_LISTED_STATES, MAX_SHOWN_STATES, MDPExperiment
from framework.mdp.environment import TERMINAL_SYMBOL
from framework.mdp.heuristic_policies import RuleOfThumb
from framework.mdp.model.sparse_model import NO_PAIR
from framework.mdp.runners.solving import run_solver
from framework.mdp.solvers.solver import MDPSolver
from framework.reporting.dataframes import make_dataframe
from framework.results.result import Report, Result

if TYPE_CHECKING:
    from pandas import DataFrame

_MAX_MAP_CELLS = 250_000


def _to_finite_or_none(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


class MDPSolving(MDPExperiment, name="mdp_solving"):
    """Computes the optimal values of an MDP, and the shortfall of heuristic policies."""

    def validate(self) -> None:
        super().validate()
        _ = self.problem.table
        self.check_compatibility((MDPSolver, RuleOfThumb), "solvers and heuristic policies")

    @property
    def objective(self) -> tuple[str, Literal["min", "max"]]:
        return "value", "max"

    def iterate_units(self) -> Iterator[WorkUnit]:
        seconds = 0.01 + 1e-7 * len(self.problem.model.successor)
        return (
            WorkUnit(run_solver, (agent, self.problem), seconds, label)
            for label, agent in self.agents.items()
        )

    def run_stages(self) -> StageGenerator:
        agents, timing, curves, notes = {}, {}, [], self.build_notes()
        for label, arrays in (yield self.iterate_units):
            value, bound, sweeps = arrays["metrics"].tolist()
            agents[label] = {"value": _to_finite_or_none(value), "error_bound": bound}
            if isinstance(self.agents[label], MDPSolver):
                agents[label]["sweeps"] = math.ceil(sweeps)
            else:
                agents[label]["shortfall"] = _to_finite_or_none(
                    np.maximum(self.problem.optimal_value - value, 0.0)
                )
            if math.isnan(value):
                notes.append(
                    f"{label} has no finite value: it may never terminate, and its rewards continue."
                )
            timing[label] = {"seconds": arrays["seconds"].item()}
            curves += [
                {"agent": label, "metric": "error", "step": step, "mean": error}
                for step, error in arrays["errors"]
            ]
        facts, tables = self.collect_facts(), self.build_solution_tables()
        facts["largest_value"] = float(np.abs(self.problem.optimal.values).max())
        if "map" in tables:
            facts["map_caption"] = getattr(self.problem.table.get_layout(), "caption", "")
        table_captions = (
            {"solution": "Optimal values and actions"} if facts["states"] <= MAX_SHOWN_STATES else {}
        )
        if "solution" not in tables:
            notes.append(f"Above {MAX_LISTED_STATES:,} states, values are not listed: solve from Python.")
        return Result(
            agents=agents,
            runs=make_dataframe([{"agent": label, "run": 0, **metrics} for label, metrics in agents.items()]),
            facts=facts,
            timing={"agents": timing},
            curves=make_dataframe(curves) if curves else None,
            tables=tables,
            report=Report(
                title=f"{self.env.label}, solved exactly ({self.problem.objective})",
                columns=["value", "shortfall", "error_bound", "sweeps", "seconds"],
                tables=table_captions,
                notes=notes,
            ),
        )

    def build_solution_tables(self) -> dict[str, DataFrame]:
        """Tabulate values and actions by state and by map cell; under a time limit, at the first step."""
        env, optimal, tables = self.problem.table, self.problem.optimal, {}
        values, nonterminal_states = optimal.values[0], np.flatnonzero(optimal.policy[0] != NO_PAIR)
        action = np.where(optimal.policy[0] == NO_PAIR, -1, env.model.action[optimal.policy[0]])
        if len(nonterminal_states) <= MAX_LISTED_STATES:
            names = np.array([str(name) for name in env.get_action_names()], object)
            states = [str(env.describe_state(state)) for state in nonterminal_states.tolist()]
            tables["solution"] = make_dataframe(
                {
                    "state": states,
                    "value": values[nonterminal_states],
                    "action": names[action[nonterminal_states]],
                }
            )
        if (layout := env.get_layout()) and layout.states.size <= _MAX_MAP_CELLS:
            row, column = np.nonzero(layout.states >= 0)
            state = layout.states[row, column]
            action_symbols = np.array([*layout.action_symbols, TERMINAL_SYMBOL], object)[action[state]]
            tables["map"] = make_dataframe(
                {"row": row, "column": column, "value": values[state], "mark": action_symbols}
            )
        return tables

    @staticmethod
    def plot_figures(result: Result) -> NamedFigures:
        from framework.reporting.figures import mdp

        if result.curves is not None:
            yield "error_by_sweep", mdp.plot_error_by_sweep(result)
        if "map" in result.tables:
            yield "value_and_policy", mdp.plot_value_and_policy(result)
        elif "solution" in result.tables:
            yield "values", mdp.plot_values_by_state(result)
