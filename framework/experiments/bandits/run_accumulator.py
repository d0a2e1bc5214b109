"""One agent's runs of a bandit experiment, reduced block by block and reweighted if they have a heavy tail."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from framework.core.numerics.moments import Moments
from framework.core.work_unit import Arrays, split_into_blocks
from framework.experiments.bandits.screening import Screening, UnitCoroutine
from framework.statistics.intervals import Bounds, MeanEstimator
from framework.statistics.stratification import (
    Stratum,
    combine_moments,
    count_members,
    create_estimator,
    estimate_run_skewness,
)

_RUNS_PER_SQUARED_SKEWNESS = 25
"""Cochran's rule for the sample size at which the t interval of a skewed variable is reliable."""


class RunAccumulator:
    def __init__(self, outcome_names: Sequence[str], outcomes: np.ndarray) -> None:
        """`outcomes` is the output, of shape (outcomes, runs). `outcome_names` name a block's first rows."""
        self.outcome_names, self.outcomes = outcome_names, outcomes
        self.run_count = outcomes.shape[1]
        self.moments: dict[str, Moments] = defaultdict(Moments)
        self.exact_metrics: dict[str, float] = {}
        self.skewnesses: dict[str, float] = {}
        self.screened_run_count = 0
        self.stratified_estimators: dict[str, MeanEstimator] = {}
        """By outcome. Empty unless screening has found a heavy tail."""

    def add_block(self, runs: range, arrays: Arrays) -> None:
        self.outcomes[:, runs.start : runs.stop] = arrays["outcomes"][: len(self.outcome_names)]
        for name, array in arrays.items():
            if name.startswith("exact/"):
                self.exact_metrics[name.removeprefix("exact/")] = float(array[0])
            elif name != "outcomes":
                self.moments[name] = self.moments[name].merge(Moments.from_array(array))

    def get_values(self, outcome: str) -> np.ndarray:
        return self.outcomes[self.outcome_names.index(outcome)]

    def get_estimator(self, outcome: str) -> MeanEstimator:
        return self.stratified_estimators.get(outcome) or MeanEstimator.from_values(self.get_values(outcome))

    def get_skewness(self, outcome: str) -> float:
        """Return the skewness of the estimated mean. Call it only after `measure_tail`."""
        if outcome not in self.skewnesses:
            self.skewnesses[outcome] = self.get_estimator(outcome).skewness
        return self.skewnesses[outcome]

    def get_moments(self, name: str, bounds: Bounds) -> Moments:
        """Return the moments of a curve or of the pulls, with the mean clipped to `bounds` against rounding."""
        return self.moments[name]._replace(mean=np.clip(self.moments[name].mean, *bounds))

    @property
    def is_worst_regret_constant(self) -> bool:
        """Whether it is the same in all of several runs, up to rounding, and so bounds the regret."""
        count, mean, m2 = self.moments["worst_regret"]
        return count > 1 and math.sqrt(max(0.0, m2) / count) <= 1e-12 * mean

    @property
    def worst_regret(self) -> float:
        """The mean regret of choosing the worst arm in every round."""
        return float(self.moments["worst_regret"].mean)

    def measure_tail(self, screening: Screening, metric: str) -> UnitCoroutine[None]:
        """Screen further runs. If `metric` is too skewed for `run_count` runs, use the stratified estimates."""
        strata = yield from screening.stratify(self.get_values("regret"), self.worst_regret)
        if not strata:
            return
        run_plan = screening.run_plan
        samples = [self.create_empty(stratum.sample_size) for stratum in strata[1:]]
        parts = [
            (sample, stratum.sample, block)
            for sample, stratum in zip(samples, strata[1:], strict=True)
            for block in self.split_sample(stratum, run_plan.block_size)
        ]
        outputs = yield [
            run_plan.create_play_unit(runs[block.start : block.stop], screening.horizon)
            for _, runs, block in parts
        ]
        bulk = self.create_empty(strata[0].sample_size)
        bulk.outcomes[:], bulk.moments = self.outcomes[:, strata[0].sample], self.moments.copy()
        for (sample, runs, block), arrays in zip(parts, outputs, strict=True):
            sample.add_block(block, arrays)
            if runs[block.start] < self.run_count:  # the experiment's runs in this stratum leave the first
                for name in bulk.moments.keys() - {"worst_regret"}:
                    bulk.moments[name] = bulk.moments[name].remove(Moments.from_array(arrays[name]))
        samples.insert(0, bulk)
        self.screened_run_count = count_members(strata)
        skewness = estimate_run_skewness(strata, [sample.get_values(metric) for sample in samples])
        if _RUNS_PER_SQUARED_SKEWNESS * skewness**2 > self.run_count:
            self.apply_strata(strata, samples)

    def create_empty(self, run_count: int) -> RunAccumulator:
        return RunAccumulator(self.outcome_names, np.empty((len(self.outcome_names), run_count)))

    def split_sample(self, stratum: Stratum, block_size: int) -> list[range]:
        """Split the indices of `stratum.sample`. No block mixes the experiment's runs with additional runs."""
        base_count = int(np.searchsorted(stratum.sample, self.run_count))
        extra_blocks = split_into_blocks(stratum.sample_size - base_count, block_size)
        shifted = [range(base_count + block.start, base_count + block.stop) for block in extra_blocks]
        return [*split_into_blocks(base_count, block_size), *shifted]

    def apply_strata(self, strata: list[Stratum], samples: list[RunAccumulator]) -> None:
        for outcome in self.outcome_names:
            values = [sample.get_values(outcome) for sample in samples]
            self.stratified_estimators[outcome] = create_estimator(strata, values, self.run_count)
        for name in self.moments.keys() - {"worst_regret"}:
            moments = [sample.moments[name] for sample in samples]
            self.moments[name] = combine_moments(strata, moments, self.run_count)
