"""Off-policy evaluation: estimates each agent's mean reward from the log of another policy."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import field
from functools import cached_property, partial
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from annotated_types import Interval

from framework.bandits.reward_kinds import classify_rewards
from framework.contextual.agents.linear_greedy import LinearGreedy
from framework.contextual.environments.contextual_bandit import ContextualProblem
from framework.contextual.models.additive import TERM_VARIANCES, AdditiveModel, AutoModel
from framework.contextual.models.reward_model import RewardModel
from framework.contextual.off_policy.cross_fitting import PRIOR_VARIANCES, evaluate_fold, select_reward_model
from framework.contextual.off_policy.estimators import (
    ImportanceSample,
    compute_paired_differences,
    compute_ranks,
)
from framework.contextual.off_policy.logged_data import BanditLog, Logged, draw_uniforms
from framework.contextual.runner import as_contextual, check_compatibility
from framework.core.component import Agent
from framework.core.errors import ConfigError, prefix_config_key
from framework.core.numerics.random import StreamKind
from framework.core.work_unit import StageOutputs, WorkUnit
from framework.experiments.contextual.column_report import report_column_roles
from framework.experiments.experiment import Experiment, NamedFigures, StageGenerator
from framework.reporting.dataframes import make_dataframe
from framework.results.result import Report, Result
from framework.statistics.intervals import flatten_estimate

type TableRow = dict[str, Any]

LOGGER = "the logger"


class OffPolicy(Experiment, name="off_policy"):
    """Each agent is fitted on other folds of the log, frozen, and evaluated on a fold by five estimators."""

    env: Logged
    agents: Mapping[str, Agent] = field(default_factory=dict)
    folds: Annotated[int, Interval(ge=3, le=101)] = 5
    reward_model: RewardModel = field(default_factory=AutoModel)
    """The model of the direct and doubly robust estimators."""
    draws: Annotated[int, Interval(ge=1, le=10**5)] = 32
    """The number of choices sampled per row from an agent without closed-form probabilities."""

    has_independent_agents: ClassVar[bool] = True

    def validate(self) -> None:
        super().validate()
        row_count, reward_kind = len(self.log.propensities), classify_rewards(self.log.dataset.rewards)
        if self.folds % 2 == 0 or self.folds > row_count:
            raise ConfigError(
                "folds", f"must be odd and at most the log's {row_count:,} rows, not {self.folds}."
            )
        try:
            check_compatibility(
                LinearGreedy(model=self.base_model), self.problem, reward_kind, is_pretrained=True
            )
        except ConfigError as error:
            raise ConfigError(
                "reward_model", error.message.replace("linear_greedy", "it").split(" Choose")[0]
            ) from None
        for label, agent in self.agents.items():
            with prefix_config_key(f"agents.{label}"):
                check_compatibility(agent, self.problem, reward_kind, is_pretrained=True)
                if as_contextual(agent).pretrain:
                    raise ConfigError(
                        "pretrain", "in off_policy an agent is fitted on the other folds alone. Set it to 0."
                    )

    @cached_property
    def log(self) -> BanditLog:
        return self.env.get_log(self.seed)

    @property
    def problem(self) -> ContextualProblem:
        """The run length covers the training rows and one more round, in which the frozen agent is queried."""
        problem = self.log.create_problem()
        return problem._replace(rounds=-(-problem.rounds // self.folds) * (self.folds // 2) + 1)

    @property
    def base_model(self) -> RewardModel:
        """The configured reward model, or one with the costs and properties of those that are selected."""
        if isinstance(self.reward_model, AutoModel):
            return AdditiveModel(mean_reward=0.0, min_reward=0.0, max_reward=0.0)
        return self.reward_model

    @property
    def objective(self) -> tuple[str, Literal["min", "max"]]:
        return "doubly_robust", "max"

    def estimate_memory_bytes(self) -> dict[str, int]:
        shared = self.base_model.estimate_memory_bytes(self.problem) + 50 * len(self.log.propensities)
        return {
            f"agents.{label}": shared + as_contextual(agent).estimate_memory_bytes(self.problem)
            for label, agent in self.agents.items()
        }

    def describe_execution(self) -> dict[str, dict[str, bool]]:
        """An agent counts as compiled or repeatable only if the reward model is too."""
        model_flags = {"compiled": self.base_model.is_compiled, "repeatable": self.base_model.is_portable}
        return {
            label: {name: flags[name] and model_flags[name] for name in flags}
            for label, flags in super().describe_execution().items()
        }

    def run_stages(self) -> StageGenerator:
        if not isinstance(self.reward_model, AutoModel):
            return self.reduce(
                (yield partial(self.create_evaluation_units, [self.reward_model] * self.folds))
            )
        models = [
            AdditiveModel(**{name: values.item() for name, values in arrays.items()})
            for _, arrays in (yield self.create_selection_units)
        ]
        result = self.reduce((yield partial(self.create_evaluation_units, models)))
        _add_model_table(result, models)
        return result

    def create_selection_units(self) -> Iterator[WorkUnit]:
        problem = self.problem
        pass_count = 2 * len(TERM_VARIANCES) * len(PRIOR_VARIANCES)
        estimated_seconds = pass_count * (1e-3 + problem.rounds * self.base_model.estimate_seconds(problem))
        for fold in range(self.folds):
            args = self.log.dataset, problem, self.folds, self.seed, fold
            yield WorkUnit(select_reward_model, args, estimated_seconds, ("reward_model", fold))

    def create_evaluation_units(self, models: Sequence[RewardModel]) -> Iterator[WorkUnit]:
        """`models` has the reward model of each fold."""
        for label, agent in self.agents.items():
            policy, problem = as_contextual(agent), self.problem
            estimated_seconds = 1e-3 + 2 * problem.rounds * (
                policy.estimate_seconds(problem) + self.base_model.estimate_seconds(problem)
            )
            for fold, model in enumerate(models):
                args = (
                    policy,
                    model,
                    self.log.dataset,
                    problem,
                    self.folds,
                    self.seed,
                    fold,
                    self.draws,
                    self.log.labels,
                )
                yield WorkUnit(evaluate_fold, args, estimated_seconds, (label, fold))

    def reduce(self, outputs: StageOutputs) -> Result:
        log, rewards = self.log, self.log.dataset.rewards
        replay_uniforms = draw_uniforms(len(rewards), self.seed, StreamKind.RESAMPLING)
        agents: dict[str, TableRow] = {}
        fold_rows, estimate_rows, supported_samples = [], [], {}
        for (label, fold), arrays in outputs:
            if fold == 0:
                by_row = {name: np.empty(len(rewards)) for name in arrays if name != "rows"}
                row_folds = np.empty(len(rewards), int)
            row_folds[arrays["rows"]] = fold
            for name, values in by_row.items():
                values[arrays["rows"]] = arrays[name]
            if fold < self.folds - 1:
                continue
            weights = by_row["probability"] / log.propensities
            sample = ImportanceSample(
                rewards, weights, by_row["logged_prediction"], by_row["policy_prediction"]
            )
            metrics = agents[label] = {
                "effective_sample_size": sample.effective_sample_size,
                "mean_weight": float(weights.mean()),
                "rank": sample.get_rejection_reason(),
            }
            if log.labels is not None:
                metrics["true_value"] = float(by_row["true_value"].mean())
            if not metrics["rank"]:
                supported_samples[label] = sample
                for name, (estimate, sample_size) in sample.compute_estimates(replay_uniforms).items():
                    metrics[name] = estimate
                    row = {"agent": label, "estimator": name.replace("_", " ")}
                    estimate_rows.append(
                        row
                        | flatten_estimate("value", estimate)
                        | {"effective_sample_size": round(sample_size)}
                    )
            fold_rows += self.summarise_folds(label, row_folds, sample, label in supported_samples)
        pairs = compute_paired_differences(supported_samples | {LOGGER: self.logger_sample})
        for label, rank in compute_ranks(supported_samples, pairs).items():
            agents[label]["rank"] = rank
        return self.create_result(agents, fold_rows, estimate_rows, pairs)

    @property
    def logger_sample(self) -> ImportanceSample:
        rewards = self.log.dataset.rewards
        return ImportanceSample(rewards, np.ones(len(rewards)), *np.zeros((2, len(rewards))))

    def summarise_folds(
        self, label: str, row_folds: np.ndarray, sample: ImportanceSample, is_supported: bool
    ) -> list[TableRow]:
        rows = np.bincount(row_folds)
        weights, values = (
            np.bincount(row_folds, row_values) / rows for row_values in (sample.weights, sample.doubly_robust)
        )
        return [
            {"agent": label, "fold": fold, "rows": rows[fold], "mean_weight": weights[fold]}
            | {"doubly_robust": values[fold] if is_supported else np.nan}
            for fold in range(self.folds)
        ]

    def create_result(
        self,
        agents: dict[str, TableRow],
        folds: list[TableRow],
        estimates: list[TableRow],
        pairs: list[TableRow],
    ) -> Result:
        log, rewards = self.log, self.log.dataset.rewards
        logged_reward = self.logger_sample.estimate_ratio(np.ones(len(rewards)))
        tables = {
            name: make_dataframe(rows)
            for name, rows in (("estimates", estimates), ("differences", pairs))
            if rows
        }
        table_titles = {"estimates": "Every estimator"} if estimates else {}
        if pairs:
            table_titles["differences"] = "Paired differences, doubly robust (agent minus versus)"
        training_fraction = self.folds // 2 / self.folds
        source = "a log" if log.labels is None else "a simulated log"
        notes = [
            f"The logger earned {logged_reward['mean']:.4g} a row. For each of {self.folds} folds an agent is "
            f"fitted on {self.folds // 2} others ({training_fraction:.0%} of the log) and frozen, "
            "and the reward model on the rest.",
            "Intervals are 95%, for those frozen policies, if rows are independent and propensities right.",
        ]
        if pairs:
            notes.append("A rank is the range that the paired differences (Bonferroni) leave possible.")
        result = Result(
            agents=agents,
            runs=make_dataframe(folds),
            facts={"rows": len(log.propensities), "arms": len(log.names), "logged_reward": logged_reward}
            | {"features": self.problem.features, "least_propensity": float(log.propensities.min())},
            tables=tables,
            report=Report(
                title=f"Mean reward of each agent, from {source} of {len(log.propensities):,} rows",
                columns=["doubly_robust", "true_value", "effective_sample_size", "rank"],
                tables=table_titles,
                notes=notes,
            ),
        )
        report_column_roles(result, log.roles, log.names)
        return result

    @staticmethod
    def plot_figures(result: Result) -> NamedFigures:
        from framework.reporting.figures import contextual

        yield "estimates", contextual.plot_estimates(result)


def _add_model_table(result: Result, models: Sequence[AdditiveModel]) -> None:
    """Record the link and the ridges that were selected for each fold. An omitted term has no ridge."""
    result.tables["reward_model"] = make_dataframe(
        [
            {"fold": fold, "link": "logit" if model.is_logistic else "identity"}
            | {
                term.replace("variance", "ridge"): 1 / (getattr(model, term) or np.nan)
                for term in TERM_VARIANCES
            }
            for fold, model in enumerate(models)
        ]
    )
    result.report.notes.append("The reward model selected for each fold is in tables/reward_model.csv.")
