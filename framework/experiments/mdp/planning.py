"""The simulator calls that each planner needs to reach a decision regret, by problem size."""

import dataclasses
from collections.abc import Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

import numpy as np
from annotated_types import Interval

from framework.core.component import Count, NonNegative
from framework.core.errors import ConfigError
from framework.core.work_unit import (
    ProgressUpdate,
    WorkUnit,
    concatenate_by_tag,
    get_block_size,
    split_into_blocks,
)
from framework.experiments.experiment import NamedFigures, RunCount, StageGenerator
from framework.experiments.mdp.base import MDPExperiment, Steps, prefix_error_keys
from framework.mdp.problem import MDPProblem
from framework.mdp.runners.planning import (
    PLANNER_TYPES,
    PlanningSetup,
    describe_search_depth,
    score_decisions,
)
from framework.reporting.dataframes import build_runs_table, make_dataframe
from framework.results.result import Report, Result
from framework.statistics.intervals import estimate_mean, flatten_estimate

if TYPE_CHECKING:
    from pandas import DataFrame


class PlannerBudget(NamedTuple):
    """One planner at one budget."""

    planning: PlanningSetup
    calls: float
    """The estimated simulator calls of one decision."""


class MDPPlanning(MDPExperiment, name="mdp_planning"):
    """Each planner's budget is doubled until its mean decision regret is under `threshold`.

    A run is one decision, in a state that is the same for all planners and budgets.
    """

    runs: RunCount = 200
    states: Literal["any", "start"] = "any"
    """The states of the decisions: any state with several actions, or a start state."""
    threshold: NonNegative = 0.1
    doublings: Annotated[int, Interval(ge=0, le=40)] = 20
    max_calls: Count = 100_000
    """A budget is not doubled again once a decision takes this many calls."""
    smaller_sizes: tuple[int, ...] = ()
    """Additional values of `env.size` to run. Those not below the configured size are ignored."""
    lookahead: Steps | None = None
    search_depth: Steps | None = None
    """The maximum depth at which a tree search selects actions; below it, the rollout policy acts."""

    def validate(self) -> None:
        super().validate()
        self.check_lookahead(self.lookahead)
        if np.diff(self.problem.model.first_pair).max() < 2:
            raise ConfigError("env", "no state has a choice of actions, so there is nothing to plan.")
        self.check_compatibility(PLANNER_TYPES, "planners")
        _ = self.initial_budgets

    @property
    def objective(self) -> tuple[str, Literal["min", "max"]]:
        return "calls_needed" if self.doublings else "decision_regret", "min"

    @cached_property
    def problems(self) -> dict[int, MDPProblem]:
        """The problems by increasing size. Without an `env.size`, the key is the number of states."""
        env_size = self.env.get_field_values().get("size")
        if env_size is None:
            return {self.collect_facts()["states"]: self.problem}
        problems = {}
        for size in sorted({size for size in self.smaller_sizes if size < env_size}):
            with prefix_error_keys("smaller_sizes"):
                env = dataclasses.replace(self.env, size=size)  # type: ignore[call-arg]
                problems[size] = MDPProblem(env=env, discount=self.discount)
        return problems | {env_size: self.problem}

    @cached_property
    def initial_budgets(self) -> dict[tuple[str, int], PlannerBudget]:
        budgets = {}
        for label, agent in self.agents.items():
            for size, problem in self.problems.items():
                with prefix_error_keys(f"agents.{label}"):
                    planning = PlanningSetup(
                        agent=agent, problem=problem, lookahead=self.lookahead, search_depth=self.search_depth
                    )
                    budgets[label, size] = PlannerBudget(planning, 1e4)
        return budgets

    def runs_compiled(self, label: str) -> bool:
        return self.initial_budgets[label, max(self.problems)].planning.runs_compiled

    def iterate_units(
        self, budgets: dict[tuple[str, int], PlannerBudget], doubling: int
    ) -> Iterator[WorkUnit]:
        for key, (planning, calls) in budgets.items():
            for runs in split_into_blocks(
                self.runs, get_block_size(1e-3 * 2**doubling / 8, max_size=1000) + 9
            ):
                args = planning, self.states == "start", self.seed, runs
                yield WorkUnit(score_decisions, args, len(runs) * (2e-4 + 5e-8 * calls), key)

    def run_stages(self) -> StageGenerator:
        budgets, last_scores = self.initial_budgets, {}
        budget_rows: list[dict[str, Any]] = []
        for doubling in range(self.doublings + 1):
            scores_by_key = concatenate_by_tag((yield partial(self.iterate_units, budgets, doubling)))
            next_budgets = {}
            for key, (planning, _) in budgets.items():
                last_scores[key] = scores = scores_by_key[key]
                regret = estimate_mean(scores["decision_regret"])
                calls = float(scores["simulator_calls"].mean())
                row = {"agent": key[0], "size": key[1], "doublings": doubling, "simulator_calls": calls}
                budget_rows.append(row | flatten_estimate("decision_regret", regret))
                needs_doubling = regret["mean"] >= self.threshold and calls < self.max_calls
                if needs_doubling and (doubled := planning.scale_budget(2)):
                    next_budgets[key] = PlannerBudget(doubled, 2 * calls)
            if not (budgets := next_budgets):
                break
            total_calls = sum(row["simulator_calls"] for row in budget_rows)
            yield ProgressUpdate(
                fraction=total_calls / (total_calls + 2 * self.max_calls * len(budgets)),
                message="",
                curve_rows=[],
            )
        return self.build_result(
            make_dataframe(budget_rows).sort_values(["size", "doublings"], kind="stable"), last_scores
        )

    def build_result(
        self, budget_rows: DataFrame, last_scores: dict[tuple[str, int], dict[str, np.ndarray]]
    ) -> Result:
        env_size = max(self.problems)
        calls_needed = {
            key: float(scores["simulator_calls"].mean())
            if scores["decision_regret"].mean() < self.threshold
            else None
            for key, scores in last_scores.items()
        }
        agents = {
            label: {"calls_needed": calls_needed[label, env_size]}
            | {name: estimate_mean(values) for name, values in last_scores[label, env_size].items()}
            for label in self.agents
        }
        by_size = [
            {"size": size} | {label: calls_needed[label, size] for label in self.agents}
            for size in self.problems
        ]
        names = {"simulator_calls": "step", "decision_regret": "mean"}
        names |= {f"decision_regret_{end}": end for end in ("low", "high")}
        curves = (
            budget_rows[budget_rows["size"] == env_size]
            .rename(columns=names)
            .assign(metric="decision_regret", n=self.runs)
        )
        lookahead = next(iter(self.initial_budgets.values())).planning.game.lookahead
        size_suffix = f" of size {env_size:,}" if "size" in self.env.get_field_values() else ""
        state_description = "start states" if self.states == "start" else "uniformly drawn states"
        notes = [
            "The first table shows each planner's last budget.",
            f"Decision regret is V*(s) - Q*(s, a), over {self.runs:,} {state_description}; intervals are 95%. "
            f"Planners simulate up to {lookahead:,} steps ahead.",
            f"Calls needed: a decision's mean calls at the first budget with mean regret under "
            f"{self.threshold:g}. It is blank if none was, within doublings={self.doublings} "
            f"and max_calls={self.max_calls:,}.",
            *describe_search_depth(self.agents, self.search_depth),
        ]
        return Result(
            agents=agents,
            runs=build_runs_table({label: last_scores[label, env_size] for label in self.agents}, self.runs),
            facts=self.collect_facts() | {"threshold": self.threshold, "lookahead": lookahead},
            curves=curves[["agent", "metric", "step", "mean", "low", "high", "n"]].astype(
                {"low": float, "high": float}
            ),
            tables={
                "calls_needed": make_dataframe(by_size).astype(dict.fromkeys(self.agents, float)),
                "budgets": budget_rows.reset_index(drop=True),
            },
            report=Report(
                title=f"Planning in {self.env.label}{size_suffix}",
                columns=["calls_needed", "decision_regret", "simulator_calls"],
                tables={"calls_needed": "Simulator calls needed, by size"} if len(by_size) > 1 else {},
                notes=[*self.build_notes(), *notes],
            ),
        )

    @staticmethod
    def plot_figures(result: Result) -> NamedFigures:
        from framework.reporting.figures import mdp

        yield "decision_regret", mdp.plot_regret_by_calls(result)
        if len(result.tables["calls_needed"]) > 1:
            yield "calls_needed", mdp.plot_calls_by_size(result)
