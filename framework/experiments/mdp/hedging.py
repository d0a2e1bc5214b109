"""Hedging an option: its price, and the final profit and loss under each hedge."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, Literal

from framework.core.component import Probability
from framework.core.errors import ConfigError
from framework.core.work_unit import WorkUnit, concatenate_by_tag, get_block_size, split_into_blocks
from framework.experiments.experiment import NamedFigures, RunCount, StageGenerator
from framework.experiments.mdp.base import MDPExperiment, Steps, build_differences_table, prefix_error_keys
from framework.mdp.hedging import Hedging
from framework.mdp.heuristic_policies import RuleOfThumb
from framework.mdp.runners.hedging import HedgingSetup, simulate_hedges
from framework.mdp.runners.planning import PLANNER_TYPES, describe_search_depth
from framework.mdp.solvers.solver import MDPSolver
from framework.reporting.dataframes import build_runs_table
from framework.results.result import Report, Result
from framework.statistics.intervals import estimate_mean


class MDPHedging(MDPExperiment, name="mdp_hedging"):
    """Sell a call at its price, and hedge it along `runs` price paths that all agents share."""

    env: Hedging
    discount: Probability = 1.0
    runs: RunCount = 500
    lookahead: Steps | Literal["auto"] | None = "auto"
    """The maximum days that a planner simulates: null is to expiry; `auto` is 2 with costs and 1 without."""
    search_depth: Steps | None = 1
    """The days for which a tree search chooses holdings, before its rollout policy; null for no limit."""

    def validate(self) -> None:
        super().validate()
        if self.discount != 1:
            raise ConfigError("discount", "hedging errors are not discounted, so it must be 1.")
        if self.env.time_limit:
            raise ConfigError("env.time_limit", "an episode lasts until expiry: set env.steps.")
        self.check_compatibility(
            (MDPSolver, RuleOfThumb, *PLANNER_TYPES), "solvers, heuristic policies and planners"
        )
        _ = self.setups

    @property
    def lookahead_days(self) -> int | None:
        """A holding affects its own day's error, and with costs the fee of the next day's trade.

        It has no other effect under a rollout policy that, like the delta hedge, ignores the holding.
        """
        if self.lookahead == "auto":
            return 2 if self.env.cost else 1
        return self.lookahead

    @cached_property
    def setups(self) -> dict[str, HedgingSetup]:
        setups = {}
        for label, agent in self.agents.items():
            with prefix_error_keys(f"agents.{label}"):
                setups[label] = HedgingSetup(
                    agent=agent,
                    problem=self.problem,
                    lookahead=self.lookahead_days,
                    search_depth=self.search_depth,
                )
        return setups

    def runs_compiled(self, label: str) -> bool:
        return self.setups[label].runs_compiled

    @property
    def objective(self) -> tuple[str, Literal["min", "max"]]:
        return "return", "max"

    def iterate_units(self) -> Iterator[WorkUnit]:
        for label, setup in self.setups.items():
            seconds = self.env.steps * (5e-4 if setup.is_planner else 5e-5)
            for runs in split_into_blocks(self.runs, get_block_size(seconds)):
                yield WorkUnit(simulate_hedges, (setup, self.seed, runs), seconds * len(runs), label)

    def run_stages(self) -> StageGenerator:
        by_run = concatenate_by_tag((yield self.iterate_units))
        agents: dict[str, dict[str, Any]] = {}
        for label, metrics in by_run.items():
            metrics["squared_error"] = (metrics["profit"] + metrics["fees"]) ** 2
            agents[label] = {name: estimate_mean(values) for name, values in metrics.items()}
            if (value := self.setups[label].compute_exact_value()) is not None:
                agents[label]["value"] = value
        tables = build_differences_table(
            {label: metrics["return"] for label, metrics in by_run.items()}, "max"
        )
        continuous_labels = [label for label, setup in self.setups.items() if setup.is_continuous]
        days = self.lookahead_days
        notes = [
            f"The option's price: {self.env.price:.8f}. Profit is after fees, squared error before them.",
            "Return sums each day's expected reward along a path, and value is its exact mean. "
            "Intervals are 95%, over paths.",
            *[f"With continuous holdings, which can beat that optimum: {', '.join(continuous_labels)}."]
            * bool(continuous_labels),
            *[f"Planners simulate {days} of the days ahead."] * bool(days),
            *describe_search_depth(self.agents, self.search_depth),
        ]
        return Result(
            agents=agents,
            runs=build_runs_table(by_run, self.runs),
            facts=self.collect_facts() | {"price": self.env.price, "lookahead": days},
            tables=tables,
            report=Report(
                title=f"Hedging a call for {self.env.steps} days, on {self.runs:,} paths",
                columns=["value", "return", "squared_error", "profit", *["fees"] * bool(self.env.cost)],
                tables=dict.fromkeys(tables, "Paired differences in return"),
                notes=[*self.build_notes(), *notes],
            ),
        )

    @staticmethod
    def plot_figures(result: Result) -> NamedFigures:
        from framework.reporting.figures import mdp

        yield "profit_and_loss", mdp.plot_profit_and_loss(result)
