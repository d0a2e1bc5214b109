"""The experiment `contextual`: agents on one contextual bandit, with the same contexts in each round."""

from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
from annotated_types import Interval

from framework.contextual.agents.policy import ContextualPolicy
from framework.contextual.environments.contextual_bandit import ContextualBandit, ContextualProblem
from framework.contextual.environments.dataset import DatasetBandit
from framework.contextual.off_policy.logged_data import LoggedDataset, read_logged_dataset
from framework.contextual.runner import (
    as_contextual,
    check_compatibility,
    compute_max_block_size,
    create_agent_problem,
    estimate_round_seconds,
    plan_blocks,
    play_block,
    trace_regret,
)
from framework.core.errors import ConfigError, prefix_config_key
from framework.experiments.bandits.regret import INITIAL_PULLS, RegretExperiment
from framework.experiments.bandits.run_accumulator import RunAccumulator
from framework.experiments.bandits.screening import RunPlan
from framework.experiments.contextual.column_report import report_column_roles
from framework.experiments.experiment import Experiment, NamedFigures
from framework.results.result import Result

_DEFAULT_HORIZON = 1000
_MIN_SCREENING_SECONDS = 0.05  # more than for bandits, since each run is started from Python
_DETERMINISTIC_VERDICT = "no interval: nothing is random"


class ContextualExperiment(RegretExperiment, name="contextual"):
    """Which agent has the lowest regret, given a context? `runs` runs of `horizon` rounds for each."""

    env: ContextualBandit
    horizon: Annotated[int, Interval(ge=1, le=10**12)] | None = None  # type: ignore[assignment]
    """By default every row of a table that is not reserved for pre-training, and otherwise 1,000."""
    metric: Literal["regret"] = "regret"
    log_action: str = "action"
    log_reward: str = "reward"
    """The column names in a log that an agent is pre-trained on."""

    def validate(self) -> None:
        super().validate()
        with prefix_config_key("env"):
            self.env.check_contract()
        policies = [agent for agent in self.agents.values() if isinstance(agent, ContextualPolicy)]
        pretraining_rounds = max((agent.pretraining_rounds for agent in policies), default=0)
        max_horizon = self.env.get_max_horizon(pretraining_rounds)
        horizon = self.horizon or (_DEFAULT_HORIZON if max_horizon is None else max(1, max_horizon))
        object.__setattr__(self, "horizon", horizon)
        with prefix_config_key("env"):
            self.env.check_horizon(horizon, pretraining_rounds)
        for label, agent in self.agents.items():
            with prefix_config_key(f"agents.{label}"):
                policy = as_contextual(agent)
                check_compatibility(
                    agent, self.get_problem(policy), self.env.rewards, is_pretrained=policy.pretrain != 0
                )

    @cached_property
    def logs(self) -> dict[str, LoggedDataset]:
        """A cache of the pre-training logs, by path."""
        return {}

    def get_input_data(self) -> object:
        return self.logs

    def load_log(self, agent: ContextualPolicy) -> LoggedDataset | None:
        if not isinstance(path := agent.pretrain, str):
            return None
        if path not in self.logs:
            try:
                self.logs[path] = read_logged_dataset(path, self.log_action, self.log_reward, self.env)
            except ConfigError as error:
                raise ConfigError("pretrain", error.message) from None
        return self.logs[path]

    def get_problem(self, agent: ContextualPolicy) -> ContextualProblem:
        return create_agent_problem(agent, self.env, self.rounds, self.load_log(agent))

    @property
    def rounds(self) -> int:
        return self.horizon or 0

    @property
    def outcome_names(self) -> list[str]:
        return ["regret", "reward", "best_arm_rate"]

    def estimate_memory_bytes(self) -> dict[str, int]:
        policies = {label: as_contextual(agent) for label, agent in self.agents.items()}
        problem = self.env.create_problem(0)
        sizes = {
            f"agents.{label}": agent.estimate_memory_bytes(self.get_problem(agent))
            for label, agent in policies.items()
        }
        return sizes | {"env": 64 * problem.features * (problem.arms if problem.action_features else 1)}

    def check_memory(self, workers: int) -> None:
        super().check_memory(workers)
        Experiment.check_memory(self, workers)

    def create_run_plan(self, label: str) -> RunPlan:
        policy = as_contextual(self.agents[label])
        problem, log = self.get_problem(policy), self.load_log(policy)
        args = policy, self.env, self.horizon, self.seed
        block_size, run_seconds = plan_blocks(policy, self.env, problem)
        seconds_per_round = estimate_round_seconds(policy, self.env, problem)
        return RunPlan(
            play=lambda runs: (play_block, (*args, runs, log)),
            trace=lambda runs, checkpoints: (trace_regret, (*args, runs, checkpoints, log)),
            block_size=block_size,
            max_block_size=compute_max_block_size(problem),
            start_seconds=run_seconds - self.rounds * seconds_per_round,
            round_seconds=seconds_per_round,
            min_rounds=INITIAL_PULLS * problem.arms,
            min_budget=_MIN_SCREENING_SECONDS,
        )

    def is_deterministic(self, accumulator: RunAccumulator) -> bool:
        """Whether the rows of a table come in a fixed order, and every run was the same."""
        is_ordered = self.dataset is not None and not self.dataset.is_shuffled
        return is_ordered and not any(
            np.any(accumulator.moments[name].m2) for name in ("regret", "rolling_reward")
        )

    @property
    def is_stationary(self) -> bool:
        return self.dataset is None or self.dataset.is_shuffled

    def collect_facts(self) -> dict[str, object]:
        return (
            {"arms": int(self.env.arm_count)}
            | self.env.get_facts()
            | {"features": int(self.env.create_problem(0).features)}
        )

    @property
    def curve_outcomes(self) -> dict[str, str]:
        return super().curve_outcomes | {"rolling_reward": "reward"}

    def create_result(self, accumulators: dict[str, RunAccumulator], outcomes: np.ndarray) -> Result:
        result = super().create_result(accumulators, outcomes)
        if self.dataset:
            report_column_roles(result, self.dataset.contents.roles, self.env.names)
            if self.runs > 1:
                deterministic_labels = [
                    label for label in accumulators if self.is_deterministic(accumulators[label])
                ]
                _drop_empty_intervals(result, deterministic_labels)
        return result

    @property
    def dataset(self) -> DatasetBandit | None:
        return self.env if isinstance(self.env, DatasetBandit) and self.env.is_continuous else None

    def list_notes(self, pair_count: int) -> list[str]:
        first_note, *other_notes = super().list_notes(pair_count)
        if self.dataset:
            covered_sources = (
                "the order of its rows and the agent's" if self.dataset.is_shuffled else "the agent's"
            )
            runs = (
                f"{self.runs:,} runs on one table: the 95% intervals cover {covered_sources} randomness only"
            )
            runs = f"{runs}, not other data." if self.runs > 1 else "One run, so no intervals."
            first_note = f"Regret is to {self.env.comparator}. {runs}"
            if (
                not self.dataset.is_labelled
                and not 0.1 < (size := float(np.abs(self.dataset.outcomes).mean())) < 10
            ):
                other_notes.append(
                    f"Rewards average {size:.3g} in size. The defaults of alpha, scale and c suit about 1."
                )
        sources = {label: as_contextual(agent).pretrain for label, agent in self.agents.items()}
        if pretrained := [f"{label} ({source})" for label, source in sources.items() if source]:
            other_notes.append(f"Pre-trained, at no cost in regret: {', '.join(pretrained)}.")
        return [first_note, *other_notes]

    @staticmethod
    def plot_figures(result: Result) -> NamedFigures:
        from framework.reporting.figures import contextual

        yield from RegretExperiment.plot_figures(result)
        yield "rolling_reward", contextual.plot_rolling_reward(result)


def _drop_empty_intervals(result: Result, deterministic_labels: list[str]) -> None:
    """Identical runs count as one observation."""
    curves: Any = result.curves
    for label in deterministic_labels:
        for metric in result.agents[label].values():
            if "low" in metric:
                metric.update(low=None, high=None, n=1)
    curves.loc[curves["agent"].isin(deterministic_labels), ["low", "high"]] = np.nan
    if (pairs := result.tables.get("differences")) is not None:
        is_deterministic_pair = pairs["agent"].isin(deterministic_labels) & pairs["versus"].isin(
            deterministic_labels
        )
        pairs.loc[is_deterministic_pair, ["difference_low", "difference_high"]] = np.nan
        pairs.loc[is_deterministic_pair, "verdict"] = _DETERMINISTIC_VERDICT
    if deterministic_labels:
        result.report.notes.append(
            f"Every run was the same, so there is no interval, for: {', '.join(deterministic_labels)}."
        )
