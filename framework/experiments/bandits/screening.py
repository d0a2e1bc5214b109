"""Finds an agent's rare runs of high regret, which a small sample lacks.

Such a run has locked onto a bad arm early. Many runs are therefore played for a few rounds, the worst quarter
of them for longer, and so on. The runs dropped at each level form a stratum, and a sample of each stratum is
played to the horizon. Budgets are in `Unit.estimated_seconds`, which depends only on the config.
"""

import math
from collections.abc import Callable, Generator, Mapping
from typing import Any, NamedTuple

import numpy as np

from framework.bandits.runner import RunIndices
from framework.core.work_unit import (
    Arrays,
    Stage,
    StageOutputs,
    WorkUnit,
    get_block_size,
    group_outputs,
    split_into_blocks,
)
from framework.statistics.stratification import Stratum

type UnitCall = tuple[Callable[..., Arrays], tuple[Any, ...]]
"""The function and the arguments of a work unit."""
type UnitCoroutine[T] = Generator[list[WorkUnit], list[Arrays], T]
"""Yields units that can run in parallel, and is sent their outputs in the same order."""

_SCREENED_RUN_COUNTS = range(10, 10_000)
_MAX_SCREENED_RUNS = 2**17
_MIN_ROUNDS = 16
_PROBE_RUNS = 32
_MIN_SAMPLE_SIZE = 8
_REDUCTION_FACTOR = 4
_ROUND_FACTOR = 3
_UNIT_SECONDS = 1e-3
_MIN_UNIT_COUNT = 4
_BUDGET_FRACTION = 0.6
_MAX_BUDGET_MULTIPLE = 20
_TRACE_FRACTION = 0.6
"""The part of the budget for short runs. The rest plays the samples to the horizon."""
_FAILURES_PER_STANDARD_ERROR = 4
_NORMAL_INTERQUARTILE_RANGE = 1.349
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


def is_screened(run_count: int) -> bool:
    """Fewer runs cannot be split into strata. With more, a launch does no work beyond its own runs."""
    return run_count in _SCREENED_RUN_COUNTS


class RunPlan(NamedTuple):
    """How to play one agent's runs, and at what cost."""

    play: Callable[[RunIndices], UnitCall]
    trace: Callable[[RunIndices, list[int]], UnitCall]
    """Plays up to the last of the given checkpoints. The output `regret` is by checkpoint and run."""
    block_size: int
    max_block_size: int
    start_seconds: float
    round_seconds: float
    min_rounds: int
    """The rounds that an agent may need to try every arm a few times."""
    min_budget: float
    """The estimated seconds that screening may take in a small experiment, whose launch costs more than its runs."""

    def estimate_seconds(self, rounds: int) -> float:
        return self.start_seconds + rounds * self.round_seconds

    def create_play_unit(self, runs: RunIndices, horizon: int) -> WorkUnit:
        return WorkUnit(*self.play(runs), _UNIT_SECONDS + len(runs) * self.estimate_seconds(horizon))

    def create_trace_unit(self, runs: RunIndices, checkpoints: list[int]) -> WorkUnit:
        return WorkUnit(
            *self.trace(runs, checkpoints), _UNIT_SECONDS + len(runs) * self.estimate_seconds(checkpoints[-1])
        )


class Screening(NamedTuple):
    """The screening of one agent. Runs 0 to `run_count` - 1 are the experiment's own, and are screened too."""

    run_plan: RunPlan
    horizon: int
    run_count: int
    seed: int
    budget_fraction: float = 1.0
    """Its part of the agent's minimum budget, if the agent is screened in several environments."""

    @property
    def budget(self) -> float:
        """A fraction of the estimated seconds of the experiment's runs; more if a launch's fixed cost exceeds that."""
        seconds = self.run_count * self.run_plan.estimate_seconds(self.horizon)
        proportional, minimum = _BUDGET_FRACTION * seconds, self.run_plan.min_budget * self.budget_fraction
        if max(proportional, minimum) < _MIN_UNIT_COUNT * _UNIT_SECONDS:
            return 0.0  # the overhead of the units would exceed it
        return max(proportional, min(minimum, _MAX_BUDGET_MULTIPLE * seconds))

    def stratify(self, regrets: np.ndarray, worst_regret: float) -> UnitCoroutine[list[Stratum]]:
        """Return the strata, or none if screening is unnecessary or unaffordable.

        The sample of the first stratum consists of the experiment's runs. The other samples remain to be played.
        """
        target = self.compute_target_count(regrets, worst_regret)
        rounds = max(_MIN_ROUNDS, self.run_plan.min_rounds)
        if min(target, self.compute_affordable_count(rounds)) < 2 * self.run_count:
            return []
        rounds = yield from self.find_initial_rounds(rounds)
        count = min(target, self.compute_affordable_count(rounds))
        sample_size = self.compute_sample_size(count)
        if count < 2 * self.run_count or sample_size < _MIN_SAMPLE_SIZE:
            return []
        groups, ranked, levels = [], np.arange(count), self.list_levels(rounds)
        while len(ranked) > sample_size:
            if levels:
                ranked = yield from self.rank_runs(np.sort(ranked), levels.pop(0))
            kept_count = len(ranked) // _REDUCTION_FACTOR
            groups.append(ranked[kept_count:])
            ranked = ranked[:kept_count]
        return self.create_strata([*groups, ranked], sample_size)

    def compute_target_count(self, regrets: np.ndarray, worst_regret: float) -> int:
        """With this many runs screened, a failure too rare to be found hardly moves the mean.

        The standard error comes from the quartiles, so that it does not depend on whether `regrets` has a failure.
        """
        lower, median, upper = np.quantile(regrets, [0.25, 0.5, 0.75]).tolist()
        error = (upper - lower) / _NORMAL_INTERQUARTILE_RANGE / math.sqrt(self.run_count)
        loss = _FAILURES_PER_STANDARD_ERROR * (worst_regret - median)
        if loss <= 0:
            return 0
        return _MAX_SCREENED_RUNS if loss >= error * _MAX_SCREENED_RUNS else int(loss / error)

    def list_levels(self, rounds: int) -> list[int]:
        """Return the rounds played at each level of screening, from `rounds` up to a third of the horizon."""
        levels = []
        while 0 < rounds <= self.horizon // _ROUND_FACTOR:
            levels.append(rounds)
            rounds *= _ROUND_FACTOR
        return levels

    def compute_affordable_count(self, rounds: int) -> int:
        levels = enumerate(self.list_levels(rounds))
        seconds = sum(
            self.run_plan.estimate_seconds(length) / _REDUCTION_FACTOR**level for level, length in levels
        )
        return int(_TRACE_FRACTION * self.budget / seconds) if seconds else 0

    def compute_sample_size(self, count: int) -> int:
        """The runs played from each stratum but the first. The number of strata grows with log(count / run_count)."""
        stratum_count = 1.5 + math.log(max(1.0, count / self.run_count), _REDUCTION_FACTOR)
        affordable = int(
            (1 - _TRACE_FRACTION) * self.budget / self.run_plan.estimate_seconds(self.horizon) / stratum_count
        )
        return min(affordable, max(self.run_count, 64), count // _REDUCTION_FACTOR)

    def find_initial_rounds(self, min_rounds: int) -> UnitCoroutine[int]:
        """Return the first checkpoint at which a typical run has halved its regret per round; 0 if there is none.

        Before that, a run that is locked onto a bad arm cannot be distinguished from one that still explores.
        """
        count = int(2 * math.log2(self.horizon // _ROUND_FACTOR)) - 1
        checkpoints = [math.ceil(2 ** (1 + index / 2)) for index in range(count)]
        regret = yield from self.trace_runs(range(min(_PROBE_RUNS, self.run_count // 2)), checkpoints)
        peak_rates = np.maximum.accumulate(regret.mean(axis=1) / checkpoints)
        for index in range(2, count):
            rounds = checkpoints[index]
            rate = np.median(regret[index] - regret[index - 2]) / (rounds - checkpoints[index - 2])
            if rounds >= min_rounds and rate <= peak_rates[index] / 2:
                return rounds
        return 0

    def rank_runs(self, runs: np.ndarray, rounds: int) -> UnitCoroutine[np.ndarray]:
        """Sort `runs` by descending regret at the horizon, extrapolated from the second half of `rounds` rounds."""
        halfway, regret = yield from self.trace_runs(runs, [rounds // 2, rounds])
        scores = regret + (regret - halfway) * ((self.horizon - rounds) / (rounds - rounds // 2))
        # Samples are the lowest indices of each stratum, so the order of ties must be unrelated to the index.
        tie_keys = (runs + self.seed % _MAX_SCREENED_RUNS * math.e) * _GOLDEN_RATIO % 1
        shuffled = np.argsort(tie_keys, kind="stable")
        return runs[shuffled[np.argsort(-scores[shuffled], kind="stable")]]

    def trace_runs(self, runs: RunIndices, checkpoints: list[int]) -> UnitCoroutine[np.ndarray]:
        seconds = self.run_plan.estimate_seconds(checkpoints[-1])
        parts = split_into_blocks(len(runs), get_block_size(seconds, max_size=self.run_plan.max_block_size))
        outputs = yield [
            self.run_plan.create_trace_unit(runs[part.start : part.stop], checkpoints) for part in parts
        ]
        return np.concatenate([output["regret"] for output in outputs], axis=1)

    def create_strata(self, groups: list[np.ndarray], sample_size: int) -> list[Stratum]:
        """Groups in which the experiment's runs are expected to be a large enough sample join the first."""
        count = sum(map(len, groups))
        covered_count = max(1, sum(len(group) * self.run_count >= sample_size * count for group in groups))
        strata = []
        for index, group in enumerate([np.concatenate(groups[:covered_count]), *groups[covered_count:]]):
            base_count = int(np.sum(group < self.run_count))
            size = min(len(group), max(base_count, sample_size)) if index else base_count
            strata.append(Stratum(np.sort(group), size))
        return strata if strata[0].sample_size >= 2 else []


def run_concurrently[K, T](
    coroutines: Mapping[K, UnitCoroutine[T]],
) -> Generator[Stage, StageOutputs, dict[K, T]]:
    """Advance all of `coroutines` in common stages, and return the result of each."""
    results: dict[K, T] = {}
    outputs: Mapping[K, Any] = dict.fromkeys(coroutines)
    while True:
        units: list[WorkUnit] = []
        for key, arrays in outputs.items():
            try:
                units += [unit._replace(tag=key) for unit in coroutines[key].send(arrays)]
            except StopIteration as stop:
                results[key] = stop.value
        if not units:
            return results
        outputs = group_outputs((yield units.copy))
