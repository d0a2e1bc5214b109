"""Scores the moves of agents against perfect play."""

import dataclasses
from collections.abc import Hashable, Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

import numpy as np
from annotated_types import Interval

from framework.core.component import Count
from framework.core.work_unit import WorkUnit
from framework.experiments.experiment import NamedFigures, StageGenerator
from framework.experiments.games.base import MetricValues, check_players
from framework.experiments.games.position_base import GamePosition, PositionExperiment
from framework.reporting.dataframes import make_dataframe
from framework.results.result import Report, Result
from framework.search.exact.oracle import GameSolver
from framework.search.mcts.tree_search import MAX_TREES, TreeSearch
from framework.search.player import Player, get_batch_size
from framework.search.runners.scoring import CHOICE_COLUMNS, choose_moves, evaluate_actions
from framework.statistics.intervals import estimate_bounded_mean, flatten_estimate, get_zero_variance_note
from framework.statistics.paired_tests import compute_paired_differences

if TYPE_CHECKING:
    from pandas import DataFrame

_VALUE_TOLERANCE = 1e-9
"""In a stochastic game, the values of equally good moves can differ by rounding error."""
_METRICS = ("blunder_rate", "decision_regret")


class _AgentVariant(NamedTuple):
    label: str
    varied: str
    """`budget`, `trees`, or an empty string for the agent as configured."""
    budget_fraction: float = 1.0
    trees: int = 0


class OracleScorer:
    """Scores choices against exact `values`, of shape (positions, actions), with NaN where illegal or unsolved."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values
        self.best_values = np.fmax.reduce(values, axis=1)
        self.is_solved = ~np.isnan(self.best_values)
        self.can_blunder = self.best_values - np.fmin.reduce(values, axis=1) > _VALUE_TOLERANCE

    def compute_regrets(self, choices: np.ndarray) -> np.ndarray:
        regrets = self.best_values - self.values[np.arange(len(choices)), choices[:, 0].astype(int)]
        return np.where(regrets <= _VALUE_TOLERANCE, 0.0, regrets)

    def compute_metrics(self, choices: np.ndarray) -> MetricValues:
        regrets = self.compute_regrets(choices)
        metrics: MetricValues = {}
        if self.can_blunder.any():
            metrics["blunder_rate"] = estimate_bounded_mean((regrets[self.can_blunder] > 0).astype(float))
        if self.is_solved.any():
            metrics["decision_regret"] = estimate_bounded_mean(regrets[self.is_solved])
        return metrics


class Accuracy(PositionExperiment, name="accuracy"):
    """Measures how often each agent's move loses value against perfect play, by budget and number of trees."""

    budget_shares: tuple[Annotated[float, Interval(gt=0, le=1000)], ...] = ()
    """Each agent is also run with these fractions of its budget."""
    trees: tuple[Annotated[int, Interval(ge=1, le=MAX_TREES)], ...] = ()
    """Each MCTS agent is also run with these numbers of trees, each with the budget divided by the largest."""
    node_limit: Count | None = None
    """The oracle's limit for each position."""

    def validate(self) -> None:
        super().validate()
        check_players({"": self.oracle}, self.env)

    @property
    def objective(self) -> tuple[str, Literal["min", "max"]]:
        return "decision_regret", "min"

    @cached_property
    def oracle(self) -> GameSolver:
        return GameSolver(node_limit=self.node_limit)

    @cached_property
    def variants(self) -> dict[_AgentVariant, Player]:
        variants = {_AgentVariant(label, ""): agent for label, agent in self.agents.items()}
        for label, agent in self.agents.items():
            for fraction in self.budget_shares:
                if fraction != 1 and (scaled := agent.scale_budget(fraction)):
                    variants[_AgentVariant(label, "budget", fraction)] = scaled
            if self.trees and isinstance(agent, TreeSearch):
                fraction = 1 / max(self.trees)
                per_tree_agent = agent.scale_budget(fraction)
                for trees in self.trees:
                    variants[_AgentVariant(label, "trees", fraction, trees)] = dataclasses.replace(
                        per_tree_agent, trees=trees
                    )
        return variants

    def estimate_memory_bytes(self) -> dict[str, int]:
        largest = max(agent.estimate_memory_bytes(self.env) for agent in self.variants.values())
        return super().estimate_memory_bytes() | {
            "budget_shares": largest,
            "node_limit": self.oracle.estimate_memory_bytes(self.env),
        }

    def iterate_units(self, positions: list[GamePosition]) -> Iterator[WorkUnit]:
        yield from self.split_into_units(
            evaluate_actions, self.oracle, positions, partial(self.oracle.estimate_seconds, self.env), None
        )
        for variant, agent in self.variants.items():
            yield from self.iterate_choice_units(agent, positions, variant)

    def iterate_choice_units(
        self, agent: Player, positions: list[GamePosition], tag: Hashable
    ) -> Iterator[WorkUnit]:
        return self.split_into_units(
            choose_moves,
            agent,
            positions,
            agent.estimate_seconds(self.env),
            tag,
            get_batch_size(agent, self.env),
        )

    def run_stages(self) -> StageGenerator:
        return (yield from self.score_positions((yield from self.collect_positions())))

    def score_positions(self, positions: list[GamePosition]) -> StageGenerator:
        values = np.empty((self.position_count, self.env.actions))
        choices = {
            variant: np.empty((self.position_count, len(CHOICE_COLUMNS) + 1)) for variant in self.variants
        }
        for (variant, runs), arrays in (yield partial(self.iterate_units, positions)):
            if variant:
                choices[variant][runs.start : runs.stop] = np.column_stack(
                    [arrays["choices"], arrays["seconds"]]
                )
            else:
                values[runs.start : runs.stop] = arrays["values"]
        return self.build_result(positions, OracleScorer(values), choices)

    def build_result(
        self, positions: list[GamePosition], scorer: OracleScorer, choices: dict[_AgentVariant, np.ndarray]
    ) -> Result:
        import pandas

        choices_by_label = {label: choices[_AgentVariant(label, "")] for label in self.agents}
        agents = {
            label: scorer.compute_metrics(agent_choices) | _summarize_search_cost(agent_choices)
            for label, agent_choices in choices_by_label.items()
        }
        solved_count, can_blunder_count = int(scorer.is_solved.sum()), int(scorer.can_blunder.sum())
        tables, captions = {}, {}
        if len(choices_by_label) > 1 and solved_count:
            regrets = {
                label: scorer.compute_regrets(agent_choices)[scorer.is_solved]
                for label, agent_choices in choices_by_label.items()
            }
            tables["differences"] = make_dataframe(compute_paired_differences(regrets, "min"))
            captions["differences"] = (
                "Paired differences in decision regret (agent minus versus), with Bonferroni-adjusted intervals"
            )
        tables["settings"] = make_dataframe(
            [
                self.build_variant_row(variant, scorer, agent_choices)
                for variant, agent_choices in choices.items()
            ]
        )
        notes = [
            "A blunder worsens the exact result. "
            f"Its rate is over the {can_blunder_count:,} positions where one is possible.",
            "Decision regret is the drop in value (win 1, draw 1/2, loss 0), "
            f"over all {solved_count:,} solved positions.",
            "Confidence intervals are 95%, over positions.",
        ]
        if "differences" in tables and tables["differences"].eval("difference_low == difference_high").any():
            notes += get_zero_variance_note("A difference", "positions", solved_count)
        if solved_count < self.position_count:
            notes.append(
                f"{self.position_count - solved_count:,} positions were not solved in "
                f"{self.oracle.get_node_limit(self.env):,} nodes. They are in runs.csv with solved=False, "
                "and the metrics omit them, so those exclude the hardest positions. "
                f"Increase node_limit{', or min_moves' * (self.positions is None)}."
            )
        return Result(
            agents=agents,
            runs=pandas.concat(
                [
                    self.build_run_rows(label, positions, scorer, agent_choices)
                    for label, agent_choices in choices_by_label.items()
                ],
                ignore_index=True,
            ),
            facts={
                "positions": self.position_count,
                "unsolved_positions": self.position_count - solved_count,
                "blunder_possible": can_blunder_count,
            },
            timing={
                "agents": {
                    label: {"seconds_per_move": float(agent_choices[:, -1].mean())}
                    for label, agent_choices in choices_by_label.items()
                }
            },
            curves=make_dataframe(list(self.iterate_curve_points(scorer, choices))) if solved_count else None,
            tables=tables,
            report=Report(
                title=f"Accuracy on {self.describe_positions(positions)}",
                columns=[*_METRICS, "leaves_per_move", "seconds_per_move"],
                tables=captions,
                notes=notes,
            ),
        )

    def build_run_rows(
        self, label: str, positions: list[GamePosition], scorer: OracleScorer, choices: np.ndarray
    ) -> DataFrame:
        regrets, actions = scorer.compute_regrets(choices), choices[:, 0].astype(int)
        return make_dataframe(
            {
                "agent": label,
                "run": np.arange(self.position_count),
                "position": [position.text for position in positions],
                "move": actions + 1,
                "solved": scorer.is_solved,
                "value": scorer.best_values,
                "decision_regret": regrets,
                "blunder": np.where(scorer.can_blunder, regrets > 0, np.nan),
                **{
                    name: choices[:, CHOICE_COLUMNS.index(name)].astype(np.int64)
                    for name in ("nodes", "leaves")
                },
                "total_simulations": choices[:, CHOICE_COLUMNS.index("simulations")].astype(np.int64),
            }
        ).astype({"blunder": "Int64"})

    def build_variant_row(
        self, variant: _AgentVariant, scorer: OracleScorer, choices: np.ndarray
    ) -> MetricValues:
        agent = self.variants[variant]
        row = {
            "agent": variant.label,
            "varied": variant.varied or "nothing",
            "budget_share": variant.budget_fraction,
        }
        row |= {name: getattr(agent, name, None) for name in ("trees", "simulations", "nodes", "seconds")}
        for name, value in (scorer.compute_metrics(choices) | _summarize_search_cost(choices)).items():
            row |= flatten_estimate(name, value)
        return row

    def iterate_curve_points(
        self, scorer: OracleScorer, choices: dict[_AgentVariant, np.ndarray]
    ) -> Iterator[MetricValues]:
        for variant in sorted(choices, key=lambda variant: (variant.trees, variant.budget_fraction)):
            axis_name = "trees" if variant.trees else "leaves"
            step = variant.trees or round(_get_column_mean(choices[variant], "leaves"))
            for name, estimate in scorer.compute_metrics(choices[variant]).items():
                yield {"agent": variant.label, "metric": f"{name}_by_{axis_name}", "step": step, **estimate}

    @staticmethod
    def plot_figures(result: Result) -> NamedFigures:
        from framework.reporting.figures import accuracy

        for metric in _METRICS:
            if metric in result.table:
                yield metric, accuracy.plot_by_budget(result, metric)


def _get_column_mean(choices: np.ndarray, name: str) -> float:
    return float(choices[:, CHOICE_COLUMNS.index(name)].mean())


def _summarize_search_cost(choices: np.ndarray) -> MetricValues:
    simulations = int(choices[:, CHOICE_COLUMNS.index("simulations")].sum())
    leaves = {"leaves_per_move": _get_column_mean(choices, "leaves")}
    return leaves | ({"total_simulations": simulations} if simulations else {})
