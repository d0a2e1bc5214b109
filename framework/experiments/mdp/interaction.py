"""The base class of experiments in which agents interact with an MDP for `horizon` steps."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from annotated_types import Interval

from framework.core.errors import ConfigError
from framework.core.numerics.moments import Moments, get_checkpoint_steps
from framework.core.work_unit import (
    StageOutputs,
    WorkUnit,
    concatenate_arrays,
    get_block_size,
    split_into_blocks,
)
from framework.experiments.experiment import NamedFigures, RunCount, StageGenerator
from framework.experiments.mdp.base import (
    MAX_SHOWN_STATES,
    MDPExperiment,
    Steps,
    prefix_error_keys,
)
from framework.mdp.learners.learner import Learner
from framework.mdp.learners.prediction import Predictor
from framework.mdp.runners.planning import compute_effective_horizon
from framework.mdp.runners.training import TrainingSetup, run_training
from framework.reporting.dataframes import build_runs_table, make_dataframe
from framework.results.result import Report, Result
from framework.statistics.intervals import (
    UNBOUNDED,
    Bounds,
    Estimate,
    MeanEstimator,
    build_curve_columns,
    estimate_bounded_mean,
)
from framework.statistics.paired_tests import (
    MetricSample,
    compute_paired_differences,
    describe_unsettled_verdicts,
)

_CURVE_LABELS = {
    "regret": "Cumulative regret",
    "policy_value": "Exact value of the greedy policy",
    "error": "Root mean square error",
    "episode_return": "Episode return",
    "reward": "Total reward",
}
MAX_HORIZON = 10**12


def _estimate_metric(name: str, values: np.ndarray, bounds: Bounds) -> Estimate | None:
    if np.isnan(values).any():
        return None
    if name == "truncation_rate":
        return estimate_bounded_mean(values)
    return MeanEstimator.from_values(values).compute_estimate(bounds)


class InteractionExperiment(MDPExperiment):
    runs: RunCount = 20
    horizon: Annotated[int, Interval(ge=1, le=MAX_HORIZON)] = 100_000
    """The number of steps in a run, across all its episodes."""
    episode_steps: Steps | None = None
    """The step count at which an episode is truncated and restarted. It does not change the objective."""

    def validate(self) -> None:
        super().validate()
        if self.episode_steps and self.env.time_limit:
            raise ConfigError("episode_steps", "env.time_limit already ends each episode. Set one, not both.")
        self.check_agents()
        _ = self.trainings

    def check_agents(self) -> None:
        raise NotImplementedError

    def get_training_options(self) -> dict[str, Any]:
        """Return the additional fields of each `TrainingSetup`."""
        raise NotImplementedError

    @property
    def episode_limit(self) -> int:
        configured = self.env.time_limit or self.episode_steps or self.env.get_episode_limit()
        return configured or max(100, compute_effective_horizon(self.discount, 0.01))

    @cached_property
    def trainings(self) -> dict[str, TrainingSetup]:
        trainings = {}
        for label, agent in self.agents.items():
            with prefix_error_keys(f"agents.{label}"):
                trainings[label] = TrainingSetup(
                    agent=agent,
                    problem=self.problem,
                    episode_steps=self.episode_limit,
                    **self.get_training_options(),
                )
        return trainings

    def runs_compiled(self, label: str) -> bool:
        return self.trainings[label].runs_compiled

    def get_return_steps(self, finals: dict[str, dict[str, np.ndarray]]) -> int | None:
        """Return the step count that `episode_return` is limited to, if some truncated episode was not completed."""
        is_incomplete = not self.problem.has_oracle and any(
            finals[label]["truncation_rate"].any() and not training.tail_steps
            for label, training in self.trainings.items()
        )
        return self.episode_limit if is_incomplete else None

    def iterate_units(self) -> Iterator[WorkUnit]:
        for label, training in self.trainings.items():
            extra_steps = 0 if self.problem.has_oracle else min(self.episode_limit, self.horizon)
            seconds = (self.horizon + extra_steps) * training.step_seconds + 5e-3
            for runs in split_into_blocks(self.runs, get_block_size(seconds)):
                yield WorkUnit(
                    run_training, (training, self.horizon, self.seed, runs), seconds * len(runs), label
                )

    def run_stages(self) -> StageGenerator:
        return self.build_result((yield self.iterate_units))

    def build_result(self, outputs: StageOutputs) -> Result:
        finals: dict[str, Any] = {label: defaultdict(list) for label in self.agents}
        moments: dict[tuple[str, str], Moments] = defaultdict(Moments)
        visits: dict[str, Any] = {}
        for label, arrays in outputs:
            for key, array in sorted(arrays.items()):
                kind, _, name = key.partition("/")
                if kind == "final":
                    finals[label][name].append(array)
                elif kind == "visits":
                    visits[label] = visits.get(label, 0) + array
                elif name in _CURVE_LABELS:
                    moments[label, name] = moments[label, name].merge(Moments.from_array(array))
        finals = {
            label: {name: np.concatenate(parts) for name, parts in metrics.items()}
            for label, metrics in finals.items()
        }
        metric, direction = self.objective
        steps, notes = get_checkpoint_steps(self.horizon), self.build_notes()
        parts = []
        for (label, name), curve in moments.items():
            skewness = MeanEstimator.from_values(finals[label][name]).skewness
            parts.append(
                build_curve_columns(label, name, steps, curve, self.compute_bounds(name, steps), skewness)
            )
        curves = make_dataframe(concatenate_arrays(parts))
        if curves["mean"].isna().any():
            notes.append(
                "A policy value is omitted where a run's policy has no finite value that can be certified."
            )
        facts = self.collect_facts() | {"episode_steps": self.episode_limit}
        objective = self.problem.objective
        columns = [metric, "policy_value", "reward", "episodes"]
        if return_steps := self.get_return_steps(finals):
            objective = facts["objective"] = f"first {return_steps:,} steps of an episode"
            columns.append("truncation_rate")
            notes[notes.index(self.problem.objective_note)] = (
                f"Objective: expected return over the {objective}, at discount {self.discount:g}. "
                "Some episodes had not ended by then; episode_steps sets that length."
            )
        samples = self.create_metric_samples({label: metrics[metric] for label, metrics in finals.items()})
        differences = compute_paired_differences(samples, direction)
        tables = {"differences": make_dataframe(differences)} if differences else {}
        notes += describe_unsettled_verdicts(differences)
        table_captions = dict.fromkeys(tables, f"Paired differences in {metric}")
        if visits and metric == "regret":
            tables["choices"] = make_dataframe(list(self.iterate_action_frequencies(visits)))
            if 0 < len(tables["choices"]) <= MAX_SHOWN_STATES:
                table_captions["choices"] = "Fraction of each state's visits on which an action was taken"
        return Result(
            agents={
                label: {
                    name: _estimate_metric(name, values, self.compute_bounds(name, self.horizon))
                    for name, values in metrics.items()
                }
                for label, metrics in finals.items()
            },
            runs=build_runs_table(finals, self.runs),
            facts=facts,
            curves=curves.dropna(subset="mean").reset_index(drop=True),
            tables={name: table for name, table in tables.items() if len(table)},
            report=Report(
                title=f"{self.env.label}: {self.runs:,} run{'s' * (self.runs > 1)} of {self.horizon:,} steps "
                f"({objective})",
                columns=list(dict.fromkeys(columns)),
                tables=table_captions,
                notes=notes,
            ),
        )

    def compute_bounds(self, name: str, steps: int | np.ndarray) -> Bounds:
        """Return the possible range of the metric `name` after `steps` steps."""
        problem, rewards = self.problem, self.problem.simulator.reward_range
        if name == "regret":
            return 0.0, float(problem.gaps.max()) * steps
        if name in ("error", "episodes"):
            return 0.0, math.inf if name == "error" else steps
        min_reward, max_reward = map(float, rewards or UNBOUNDED)
        if name == "reward":
            return min_reward * steps, max_reward * steps
        length = min(
            self.env.time_limit or math.inf, 1 / (1 - self.discount) if self.discount < 1 else math.inf
        )
        minimum = min_reward * length if min_reward < 0 else 0.0
        maximum = max_reward * length if max_reward > 0 else 0.0
        return minimum, problem.optimal_value + problem.optimal.bound if name == "policy_value" else maximum

    def create_metric_samples(self, values_by_label: dict[str, np.ndarray]) -> dict[str, MetricSample]:
        """Attach a worst case to each control learner, since only those can keep a bad policy for a whole run.

        The worst case is the bound of the metric, or the worst run of any agent if that bound is infinite.
        """
        metric, direction = self.objective
        bounds = self.compute_bounds(metric, self.horizon)
        select_worst = np.max if direction == "min" else np.min
        worst_case = float(select_worst(bounds))
        if math.isinf(worst_case):
            worst_case = float(select_worst(list(values_by_label.values())))
        can_fail = {
            label: isinstance(agent, Learner) and not isinstance(agent, Predictor)
            for label, agent in self.agents.items()
        }
        return {
            label: MetricSample(values, bounds, worst_case if can_fail[label] else None)
            for label, values in values_by_label.items()
        }

    def iterate_action_frequencies(self, visits: dict[str, np.ndarray]) -> Iterator[dict[str, object]]:
        env, model = self.problem.table, self.problem.model
        names, first = env.get_action_names(), model.first_pair
        for state in np.flatnonzero(np.diff(first) > 1).tolist():
            pairs = range(first[state], first[state + 1])
            for pair in pairs:
                totals = {label: counts[pairs].sum() for label, counts in visits.items()}
                fractions = {label: visits[label][pair] / total for label, total in totals.items() if total}
                yield {
                    "state": str(env.describe_state(state)),
                    "action": str(names[model.action[pair]]),
                    **fractions,
                }

    def build_notes(self) -> list[str]:
        truncation_note = (
            f"An episode is truncated after {self.episode_limit:,} steps, which is not a termination."
        )
        return [
            *super().build_notes(),
            *[truncation_note] * (not self.env.time_limit),
            "Intervals are 95%, over runs.",
        ]

    @staticmethod
    def plot_figures(result: Result) -> NamedFigures:
        from framework.reporting.figures import mdp

        assert result.curves is not None
        for metric, label in _CURVE_LABELS.items():
            if metric in result.report.columns[:2] and (result.curves["metric"] == metric).any():
                yield metric, mdp.plot_learning_curve(result, metric, label)
