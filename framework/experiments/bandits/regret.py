"""The base of the bandit and contextual experiments: it reduces blocks of runs to a result."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import numpy as np
from annotated_types import Interval

from framework.bandits.reward_kinds import get_reward_bounds
from framework.core.errors import ConfigError
from framework.core.numerics.moments import get_checkpoint_steps
from framework.core.system.resources import format_bytes, get_available_memory
from framework.core.work_unit import WorkUnit, concatenate_arrays, split_into_blocks
from framework.experiments.bandits.run_accumulator import RunAccumulator
from framework.experiments.bandits.screening import (
    RunPlan,
    Screening,
    UnitCoroutine,
    is_screened,
    run_concurrently,
)
from framework.experiments.experiment import Experiment, NamedFigures, RunCount, StageGenerator
from framework.reporting.dataframes import make_dataframe
from framework.results import memory_map
from framework.results.result import Report, Result
from framework.statistics.intervals import (
    Bounds,
    Estimate,
    build_curve_columns,
    compute_interval,
    get_zero_variance_note,
)
from framework.statistics.paired_tests import (
    MetricSample,
    compute_paired_differences,
    compute_unobserved_probability,
    describe_unsettled_verdicts,
)

if TYPE_CHECKING:
    from pandas import DataFrame

_QUANTILES = {
    "best": 0.0,
    "q05": 0.05,
    "q25": 0.25,
    "median": 0.5,
    "q75": 0.75,
    "q95": 0.95,
    "q99": 0.99,
    "worst": 1.0,
}
_SMALL_RUN_COUNT = 100
_BYTES_PER_RUN = 50
INITIAL_PULLS = 4
"""The pulls of each arm before which screening does not rank runs."""


class RegretExperiment(Experiment):
    """Plays `runs` runs for each agent, with common random numbers, and compares them by `metric`.

    A subclass supplies the work units (`create_run_plan`), and names the metrics in their outputs: per-run
    values in `outcome_names` and per-step values in `curve_outcomes`, each with a range in `compute_bounds`.
    Its `env` has `rewards`, `comparator` and `names`.
    """

    env: Any
    runs: RunCount = 1000
    horizon: Annotated[int, Interval(ge=1, le=10**12)] = 1000
    metric: Literal["regret", "simple_regret"] = "regret"

    has_independent_agents: ClassVar[bool] = True

    @property
    def objective(self) -> tuple[str, Literal["min", "max"]]:
        return self.metric, "min"

    @property
    def outcome_names(self) -> list[str]:
        """The names of the rows of a unit's output `outcomes`."""
        raise NotImplementedError

    @property
    def is_adversarial(self) -> bool:
        """Whether regret is to the best arm in hindsight."""
        return False

    @property
    def is_stationary(self) -> bool:
        """Whether rounds are identically distributed, so that a run which fails does so early."""
        raise NotImplementedError

    @property
    def has_constant_gaps(self) -> bool:
        """Whether the worst arm has the same gap in every round of a run."""
        return False

    @property
    def pulls_column(self) -> str:
        """The name of the column that holds `env.names` in the table of pulls."""
        return "arm"

    def create_run_plan(self, label: str) -> RunPlan:
        raise NotImplementedError

    def collect_facts(self) -> dict[str, object]:
        """Return the environment's entries of `Result.facts`."""
        raise NotImplementedError

    def list_environment_notes(self) -> list[str]:
        return []

    def check_memory(self, workers: int) -> None:
        """The driver holds the outcomes of every run, in a temporary directory that may be a RAM disk."""
        size = _BYTES_PER_RUN * self.runs * len(self.agents)
        if size > get_available_memory():
            raise ConfigError(
                "runs", f"the table of runs needs {format_bytes(size)}, more than this machine has."
            )

    @property
    def rounds(self) -> int:
        return self.horizon

    def run_stages(self) -> StageGenerator:
        outcomes = memory_map.allocate_float_table((len(self.outcome_names), len(self.agents), self.runs))
        accumulators = {
            label: RunAccumulator(self.outcome_names, outcomes[:, index])
            for index, label in enumerate(self.agents)
        }
        for (label, runs), arrays in (yield self.iterate_units):
            accumulators[label].add_block(runs, arrays)
            memory_map.release_pages()
        yield from run_concurrently(
            {label: self.measure_tail(label, accumulators[label]) for label in self.agents}
        )
        return self.create_result(accumulators, outcomes)

    def iterate_units(self) -> Iterator[WorkUnit]:
        for label in self.agents:
            run_plan = self.create_run_plan(label)
            for runs in split_into_blocks(self.runs, run_plan.block_size):
                yield run_plan.create_play_unit(runs, self.rounds)._replace(tag=(label, runs))

    def measure_tail(
        self, label: str, accumulator: RunAccumulator, budget_fraction: float = 1.0
    ) -> UnitCoroutine[None]:
        if is_screened(self.runs) and not self.is_deterministic(accumulator):
            screening = Screening(
                self.create_run_plan(label), self.rounds, self.runs, self.seed, budget_fraction
            )
            yield from accumulator.measure_tail(screening, self.metric)

    def is_deterministic(self, accumulator: RunAccumulator) -> bool:
        """Whether nothing is random, so that further runs would repeat those of `accumulator`."""
        return False

    def compute_bounds(
        self, name: str, accumulator: RunAccumulator, rounds: int | np.ndarray | None = None
    ) -> Bounds:
        """Return the possible range of an outcome or a curve after `rounds` rounds, by default the horizon."""
        rounds = self.rounds if rounds is None else rounds
        min_reward, max_reward = get_reward_bounds(self.env.rewards, math.inf)
        worst = accumulator.worst_regret if accumulator.is_worst_regret_constant else math.inf
        max_gap = min(max_reward - min_reward, worst / self.rounds if self.has_constant_gaps else worst)
        max_regret = np.minimum(max_gap * rounds, worst)
        return {
            "regret": (-max_regret if self.is_adversarial else 0.0, max_regret),
            "reward": (min_reward * rounds, max_reward * rounds),
            "rolling_reward": (min_reward, max_reward),
            "best_arm_rate": (0.0, 1.0),
            "simple_regret": (0.0, max_gap),
            "pulls": (0.0, rounds),
        }[name]

    def create_metric_sample(self, accumulator: RunAccumulator) -> MetricSample:
        """Screening ranks runs by early regret, so it rules out failures only of that kind."""
        is_regret = self.metric == "regret"
        worst_case = accumulator.worst_regret / (1 if is_regret else self.rounds)
        return MetricSample(
            values=accumulator.get_values(self.metric),
            bounds=self.compute_bounds(self.metric, accumulator),
            worst_case=None if self.is_deterministic(accumulator) else worst_case,
            screened_run_count=accumulator.screened_run_count if is_regret and self.is_stationary else 0,
            estimator=accumulator.stratified_estimators.get(self.metric),
        )

    def create_result(self, accumulators: dict[str, RunAccumulator], outcomes: np.ndarray) -> Result:
        agents = {label: self.compute_metrics(accumulator) for label, accumulator in accumulators.items()}
        spread = [{"agent": label, **agents[label][f"{self.metric}_spread"]} for label in agents]
        samples = {
            label: self.create_metric_sample(accumulator) for label, accumulator in accumulators.items()
        }
        pairs = compute_paired_differences(samples, "min")
        memory_map.release_pages()
        screening = [describe_screening(*item) for item in accumulators.items()]
        tables = {
            "spread": make_dataframe(spread),
            "pulls": make_dataframe(
                concatenate_arrays([self.tabulate_pulls(*item) for item in accumulators.items()])
            ),
            "screening": make_dataframe(screening),
        }
        metric_name = self.metric.replace("_", " ")
        table_titles = {"spread": f"Spread of {metric_name} over single runs"}
        if pairs:
            tables["differences"] = make_dataframe(pairs)
            table_titles["differences"] = f"Paired differences in {metric_name} (agent minus versus)"
        return Result(
            agents=agents,
            runs=self.create_runs_table(outcomes),
            facts={"regret_against": self.env.comparator} | self.collect_facts(),
            curves=make_dataframe(
                concatenate_arrays(
                    [curve for item in accumulators.items() for curve in self.iterate_curves(*item)]
                )
            ),
            tables=tables,
            report=Report(
                title=f"Regret to {self.env.comparator} after {self.rounds:,} rounds",
                columns=[*self.outcome_names, "bayes_value"],
                tables=table_titles,
                notes=self.list_notes(len(pairs))
                + self.list_zero_variance_notes(agents)
                + describe_stratified_means(screening)
                + describe_unsettled_verdicts(pairs),
            ),
        )

    def compute_estimate(self, outcome: str, accumulator: RunAccumulator) -> Estimate:
        estimate = accumulator.get_estimator(outcome).compute_estimate(
            self.compute_bounds(outcome, accumulator)
        )
        if outcome == self.metric == "simple_regret" and estimate["high"] == 0:
            # Only the runs that recommend a suboptimal arm have simple regret, and the sample has none.
            estimate["high"] = (
                compute_unobserved_probability(self.runs) * accumulator.worst_regret / self.rounds
            )
        return estimate

    def compute_metrics(self, accumulator: RunAccumulator) -> dict[str, Any]:
        metrics: dict[str, Any] = {
            name: self.compute_estimate(name, accumulator) for name in self.outcome_names
        }
        values = accumulator.get_values(self.metric)
        spread = dict(zip(_QUANTILES, np.quantile(values, list(_QUANTILES.values())).tolist(), strict=True))
        metrics[f"{self.metric}_spread"] = {
            "sd": float(values.std(ddof=1)) if self.runs > 1 else None,
            **spread,
            "worst_run": int(values.argmax()),
        }
        memory_map.release_pages()
        return metrics | accumulator.exact_metrics

    @property
    def curve_outcomes(self) -> dict[str, str]:
        """By curve, the outcome whose skewness its confidence band uses. The best arm in hindsight has no curve."""
        return {"regret": "regret"} | ({} if self.is_adversarial else {"best_arm_rate": "best_arm_rate"})

    def iterate_curves(self, label: str, accumulator: RunAccumulator) -> Iterator[dict[str, np.ndarray]]:
        steps = get_checkpoint_steps(self.rounds)
        for name, outcome in self.curve_outcomes.items():
            bounds = self.compute_bounds(name, accumulator, steps)
            skewness = accumulator.get_skewness(outcome)
            yield build_curve_columns(
                label, name, steps, accumulator.get_moments(name, bounds), bounds, skewness
            )

    def tabulate_pulls(self, label: str, accumulator: RunAccumulator) -> dict[str, np.ndarray]:
        """Pulls of bad arms have the skewness of the regret, and pulls of good arms have the opposite."""
        bounds, skewness = self.compute_bounds("pulls", accumulator), abs(accumulator.get_skewness("regret"))
        moments, names = accumulator.get_moments("pulls", bounds), self.env.names
        column_name = "rank" if names is None else self.pulls_column
        return {
            "agent": np.full(len(moments.mean), label, object),
            column_name: np.arange(1, len(moments.mean) + 1) if names is None else np.array(names, object),
            "pulls": moments.mean,
            "pulls_low": compute_interval(moments, bounds, -skewness)[0],
            "pulls_high": compute_interval(moments, bounds, skewness)[1],
        }

    def create_runs_table(self, outcomes: np.ndarray) -> DataFrame:
        """The table shares the memory of `outcomes`."""
        import pandas

        agent_codes = np.repeat(np.arange(len(self.agents), dtype=np.int16), self.runs)
        columns = {
            "agent": pandas.Categorical.from_codes(agent_codes, list(self.agents)),
            "run": np.tile(np.arange(self.runs, dtype=np.int32), len(self.agents)),
            **{name: outcomes[index].reshape(-1) for index, name in enumerate(self.outcome_names)},
        }
        return pandas.DataFrame(columns, copy=False)

    def list_notes(self, pair_count: int) -> list[str]:
        regret_source = (
            "from the rewards paid" if self.is_adversarial else "from the true means (pseudo-regret)"
        )
        runs = (
            f"{self.runs:,} runs; intervals are 95%, for the mean."
            if self.runs > 1
            else "One run, so no intervals."
        )
        notes = [f"Regret is to {self.env.comparator}, {regret_source}. {runs}"]
        if pair_count and self.runs > 1:
            notes.append(
                "Agents share common random numbers. The intervals of differences are simultaneous (Bonferroni)."
            )
        notes += self.list_environment_notes()
        if 1 < self.runs < _SMALL_RUN_COUNT:
            notes.append(
                f"Under {_SMALL_RUN_COUNT} runs can miss the rare bad ones, which makes intervals too narrow."
            )
        return notes

    def list_zero_variance_notes(self, agents: dict[str, dict[str, Any]]) -> list[str]:
        estimates = [metrics[name] for metrics in agents.values() for name in self.outcome_names]
        has_zero_width = any(estimate["low"] == estimate["high"] for estimate in estimates)
        return get_zero_variance_note("A mean", "runs", self.runs) if has_zero_width else []

    @staticmethod
    def plot_figures(result: Result) -> NamedFigures:
        from framework.reporting.figures import bandit

        yield "regret", bandit.plot_regret(result)
        if result.curves is not None and (result.curves["metric"] == "best_arm_rate").any():
            yield "best_arm_rate", bandit.plot_best_arm_rate(result)
        yield "spread", bandit.plot_spread(result)
        if "edge" not in result.tables["pulls"]:
            yield "pulls", bandit.plot_pulls(result)


def describe_screening(label: str, accumulator: RunAccumulator) -> dict[str, Any]:
    """Return a row of the table `screening`."""
    return {
        "agent": label,
        "screened_runs": accumulator.screened_run_count,
        "stratified": bool(accumulator.stratified_estimators),
        "worst_case_regret": accumulator.worst_regret,
    }


def describe_stratified_means(screening: list[dict[str, Any]]) -> list[str]:
    labels = ", ".join(dict.fromkeys(row["agent"] for row in screening if row["stratified"]))
    note = (
        f"Rare bad runs matter for {labels}: the means include further runs, found by screening "
        "(tables/screening.csv), and so differ from the means of runs.csv."
    )
    return [note] * bool(labels)
