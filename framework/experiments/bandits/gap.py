"""Regret against the gap between two arms: small gaps cost little, and large ones are detected early."""

import dataclasses
import math
from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
from annotated_types import Interval

from framework.bandits.environments.stationary import Bernoulli
from framework.core.errors import ConfigError
from framework.core.numerics.moments import Moments
from framework.core.work_unit import WorkUnit, concatenate_arrays
from framework.experiments.bandits.bandit import BanditExperiment
from framework.experiments.bandits.regret import describe_screening, describe_stratified_means
from framework.experiments.bandits.run_accumulator import RunAccumulator
from framework.experiments.bandits.screening import is_screened, run_concurrently
from framework.experiments.experiment import NamedFigures, StageGenerator
from framework.reporting.dataframes import make_dataframe
from framework.results.result import Report, Result
from framework.statistics.intervals import (
    Bounds,
    Estimate,
    MeanEstimator,
    adjust_confidence_bonferroni,
    build_curve_columns,
    compute_interval,
)
from framework.statistics.paired_tests import (
    MetricSample,
    compute_paired_differences,
    describe_unsettled_verdicts,
)


class GapExperiment(BanditExperiment, name="bandit_gap"):
    """How does regret depend on the gap? Arms (1/2, 1/2 - gap) at `gaps` equal steps from 0 to 1/2."""

    env: Bernoulli
    gaps: Annotated[int, Interval(ge=2, le=201)] = 26
    metric: Literal["regret"] = "regret"

    def validate(self) -> None:
        if type(self.env) is not Bernoulli or self.env.means or self.env.arms:
            raise ConfigError(
                "env", "bandit_gap sets the two Bernoulli means itself; set only delay or batch."
            )
        self.experiments_by_gap  # noqa: B018

    @property
    def outcome_names(self) -> list[str]:
        return ["regret"]

    @cached_property
    def experiments_by_gap(self) -> dict[float, BanditExperiment]:
        common_fields = {name: getattr(self, name) for name in ("agents", "runs", "horizon", "seed")}
        gaps = [step / (self.gaps - 1) / 2 for step in range(self.gaps)]
        return {
            gap: BanditExperiment(env=dataclasses.replace(self.env, means=[0.5, 0.5 - gap]), **common_fields)
            for gap in gaps
        }

    def iterate_units(self) -> Iterator[WorkUnit]:
        for gap, experiment in self.experiments_by_gap.items():
            for unit in experiment.iterate_units():
                yield unit._replace(tag=(gap, *unit.tag))

    def run_stages(self) -> StageGenerator:
        averages = dict(zip(self.agents, table := np.zeros((len(self.agents), self.runs)), strict=True))
        # Only screening reads the regrets of single runs at each gap. Without it they share one buffer.
        buffer = None if is_screened(self.runs) else np.empty((1, self.runs))
        accumulators = {
            label: {
                gap: RunAccumulator(
                    self.outcome_names, np.empty((1, self.runs)) if buffer is None else buffer
                )
                for gap in self.experiments_by_gap
            }
            for label in self.agents
        }
        for (gap, label, runs), arrays in (yield self.iterate_units):
            averages[label][runs.start : runs.stop] += arrays["outcomes"][0] / self.gaps
            accumulators[label][gap].add_block(runs, arrays)
        yield from run_concurrently(
            {
                (label, gap): experiment.measure_tail(label, accumulators[label][gap], 1 / self.gaps)
                for label in self.agents
                for gap, experiment in self.experiments_by_gap.items()
            }
        )
        samples = {label: self.average_gaps(averages[label], accumulators[label]) for label in self.agents}
        return self.create_gap_result(accumulators, samples, table)

    def average_gaps(self, averages: np.ndarray, accumulators: dict[float, RunAccumulator]) -> MetricSample:
        """`averages` has each run's mean regret over the gaps."""
        estimator = None
        if any(accumulator.stratified_estimators for accumulator in accumulators.values()):
            estimator = MeanEstimator(0.0, np.zeros(self.runs), self.runs)
            for accumulator in accumulators.values():
                estimator = estimator.add_scaled(accumulator.get_estimator("regret"), 1 / self.gaps)
        # A failure costs in proportion to the gap, and its probability is at most proportional to 1 / count.
        counts = [max(self.runs, accumulator.screened_run_count) for accumulator in accumulators.values()]
        count = sum(accumulators) / sum(gap / count for gap, count in zip(accumulators, counts, strict=True))
        worst_case = self.horizon * sum(accumulators) / self.gaps
        return MetricSample(averages, (0.0, worst_case), worst_case, int(count), estimator)

    def create_gap_result(
        self,
        accumulators: dict[str, dict[float, RunAccumulator]],
        samples: dict[str, MetricSample],
        table: np.ndarray,
    ) -> Result:
        gaps, agents, curves, screening = np.array(list(self.experiments_by_gap)), {}, [], []
        bounds = 0.0, gaps * self.horizon
        for label, by_gap in accumulators.items():
            regret = Moments.from_array(
                np.array(
                    [accumulator.moments["regret"].to_array()[:, -1] for accumulator in by_gap.values()]
                ).T
            )
            skewness = np.array(
                [
                    accumulator.get_skewness("regret") if is_screened(self.runs) else 0.0
                    for accumulator in by_gap.values()
                ]
            )
            curves.append(build_curve_columns(label, "regret_by_gap", gaps, regret, bounds, skewness))
            average = samples[label].get_estimator().compute_estimate(samples[label].bounds)
            agents[label] = {"regret": average} | self.estimate_worst_case(regret, gaps, bounds, skewness)
            screening += [
                describe_screening(label, accumulator) | {"gap": gap} for gap, accumulator in by_gap.items()
            ]
        pairs = compute_paired_differences(samples, "min")
        return Result(
            agents=agents,
            runs=self.create_runs_table(table[None]),
            facts={
                "regret_against": self.env.comparator,
                "arms": 2,
                "minimax_scale": math.sqrt(2 * self.horizon),
            },
            curves=make_dataframe(concatenate_arrays(curves)),
            tables={"screening": make_dataframe(screening)}
            | ({"differences": make_dataframe(pairs)} if pairs else {}),
            report=Report(
                title=f"Regret to the best arm after {self.horizon:,} rounds, over {self.gaps} gaps",
                columns=["regret", "worst_regret", "worst_gap"],
                tables={"differences": "Paired differences in regret (agent minus versus)"} if pairs else {},
                notes=[
                    f"Regret is pseudo-regret, averaged over the gaps; {self.runs:,} runs at each.",
                    "Intervals are 95%, widened (Bonferroni) for differences and for the worst of the gaps.",
                    "The maximum of several estimates is biased upward; its interval accounts for that.",
                    *describe_stratified_means(screening),
                    *describe_unsettled_verdicts(pairs),
                ],
            ),
        )

    def estimate_worst_case(
        self, regret: Moments, gaps: np.ndarray, bounds: Bounds, skewness: np.ndarray
    ) -> dict[str, Any]:
        """Simultaneous intervals for all gaps also bound the maximum mean."""
        limits = compute_interval(regret, bounds, skewness, adjust_confidence_bonferroni(self.gaps))
        low, high = (float(limit.max()) if self.runs > 1 else None for limit in limits)
        worst = Estimate(mean=float(regret.mean.max()), low=low, high=high, n=self.runs)
        return {"worst_regret": worst, "worst_gap": float(gaps[regret.mean.argmax()])}

    @staticmethod
    def plot_figures(result: Result) -> NamedFigures:
        from framework.reporting.figures import bandit

        yield "regret_by_gap", bandit.plot_regret_by_gap(result)
