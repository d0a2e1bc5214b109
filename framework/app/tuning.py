"""Hyperparameter tuning (`tune=true`): which jobs a sweep runs, and which setting of each agent is best."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import zip_longest
from typing import Protocol

from framework.app.reference_opponent import has_interpolation
from framework.app.request import LaunchRequest
from framework.app.sweep_point import SweepPoint
from framework.core.errors import ConfigError
from framework.core.numerics.random import StreamKind, derive_stream_key
from framework.results.comparison import find_best_settings, get_agent_label, select_agent_settings
from framework.results.result import Result


class Tuner(Protocol):
    """The sweep runs each batch of proposed trials and records its outcomes, then runs the tuned points."""

    def propose_trials(self) -> list[SweepPoint]:
        """Return the next jobs, which may run concurrently, or an empty list to end the search."""

    def record_outcome(self, point: SweepPoint, outcome: Result | Exception) -> None: ...

    def select_tuned_points(self) -> list[SweepPoint]:
        """Return jobs with every agent at its best setting, on new seeds to avoid selection bias."""

    def iterate_notes(self) -> Iterator[str]:
        """Yield what the user must know about the search."""


class GridTuner:
    """Tries every swept setting of each agent, for each combination of the keys that belong to no agent."""

    def __init__(
        self, request: LaunchRequest, grid: Sequence[SweepPoint], stored_directories: Collection[str]
    ) -> None:
        """`stored_directories` are the jobs of an earlier launch of the sweep, which remain trials."""
        self.request, self.stored_directories = request, stored_directories
        self.labels = list(dict.fromkeys(filter(None, map(get_agent_label, grid[0].settings))))
        """The agents that have a swept key."""
        if not self.labels:
            raise ConfigError(
                "tune", "chooses among several values of an agents.LABEL.KEY, and none is swept."
            )
        groups = defaultdict(list)
        for point in grid:
            groups[_get_settings_key(point, None)].append(point)
        self.groups = list(groups.values())
        """The grid, partitioned by the values of the keys that belong to no agent."""
        self.proposed: set[str] = set()
        self.failed: set[str] = set()
        self.losses: dict[str, dict[str, float]] = {}
        """By job directory and agent: the metric, signed so that lower is better."""

    def propose_trials(self) -> list[SweepPoint]:
        if not self.proposed:
            trials = [point for group in self.groups for point in self._select_covering_trials(group)]
        else:  # a failed job may have held the only trial of another agent's setting, so its whole group runs
            groups = [
                group for group in self.groups if any(point.directory in self.failed for point in group)
            ]
            trials = [point for group in groups for point in group if point.directory not in self.proposed]
        self.proposed |= {point.directory for point in trials}
        return trials

    def record_outcome(self, point: SweepPoint, outcome: Result | Exception) -> None:
        if isinstance(outcome, Exception):
            self.failed.add(point.directory)
            return
        sign = 1 if outcome.report.direction == "min" else -1
        losses = self.losses[point.directory] = {}
        for label, metrics in outcome.agents.items():
            metric = metrics.get(outcome.report.metric)
            if (mean := metric["mean"] if isinstance(metric, dict) else metric) is not None:
                losses[label] = sign * mean

    def select_tuned_points(self) -> list[SweepPoint]:
        tuned_points = []
        for point in filter(None, map(self._find_best_point, self.groups)):
            seed = self.request.create_job(point.overrides).experiment.seed
            tuned_points.append(
                point.to_tuned_point(derive_stream_key(seed, -1, StreamKind.RESAMPLING) % 2**48)
            )
        return tuned_points

    def iterate_notes(self) -> Iterator[str]:
        if len(self.proposed) < (grid_size := sum(map(len, self.groups))):
            yield (
                f"\nAgents do not affect each other here, so {len(self.proposed):,} jobs "
                f"tried every setting of the {grid_size:,} combinations."
            )
        if not all(map(self._find_best_point, self.groups)):
            yield "Nothing was tuned where an agent had no value of the metric at any of its settings."

    def _select_covering_trials(self, group: list[SweepPoint]) -> list[SweepPoint]:
        """Independent agents step through their settings together. Others need the Cartesian product."""
        try:
            is_independent = self.request.create_job(group[0].overrides).experiment.has_independent_agents
        except ConfigError:
            is_independent = False  # the sweep's validation of that job reports the error
        if not is_independent or has_interpolation(self.request, group[0].overrides):
            return group
        points = {tuple(_get_settings_key(point, label) for label in self.labels): point for point in group}
        selected = [keys for keys, point in points.items() if point.directory in self.stored_directories]
        untried_by_agent = [
            [
                key
                for key in dict.fromkeys(keys[index] for keys in points)
                if all(key != keys[index] for keys in selected)
            ]
            for index in range(len(self.labels))
        ]
        first_keys = next(iter(points))
        for keys in zip_longest(*untried_by_agent):
            selected.append(tuple(key or default for key, default in zip(keys, first_keys, strict=True)))
        return [points[keys] for keys in selected]

    def _find_best_point(self, group: list[SweepPoint]) -> SweepPoint | None:
        """An agent's loss is averaged over the other agents' settings, so it cannot select a weak opponent."""
        candidates = group
        for label in self.labels:
            trials = [
                (point.settings, self.losses[point.directory][label])
                for point in group
                if label in self.losses.get(point.directory, ())
            ]
            best = [repr(settings) for settings in find_best_settings(trials, label)[:1]]
            candidates = [point for point in candidates if _get_settings_key(point, label) in best]
        return next(iter(candidates), None)


def _get_settings_key(point: SweepPoint, label: str | None) -> str:
    """Identify the swept values of the agent `label`, or with None those that belong to no agent."""
    return repr(select_agent_settings(point.settings, label))
