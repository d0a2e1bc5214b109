"""The agents' posteriors during one run, in addition to their regret over many."""

from collections.abc import Iterator
from typing import Annotated

from annotated_types import Ge

from framework.bandits.environments.stationary import Bernoulli
from framework.bandits.runner import estimate_run_seconds, trace_counts
from framework.core.errors import ConfigError
from framework.core.work_unit import WorkUnit
from framework.experiments.bandits.bandit import BanditExperiment
from framework.experiments.experiment import NamedFigures, StageGenerator
from framework.reporting.dataframes import make_dataframe
from framework.results.result import Result


class PosteriorsExperiment(BanditExperiment, name="bandit_posteriors"):
    """How do posteriors evolve? Each arm's Beta posterior at four checkpoints of the run `shown_run`."""

    env: Bernoulli
    shown_run: Annotated[int, Ge(0)] = 0

    def validate(self) -> None:
        super().validate()
        if self.shown_run >= self.runs:
            raise ConfigError("shown_run", f"{self.shown_run} is not among the runs, 0 to {self.runs - 1}.")

    @property
    def shown_checkpoints(self) -> list[int]:
        return sorted({max(1, self.horizon // divisor) for divisor in (100, 20, 5, 1)})

    def run_stages(self) -> StageGenerator:
        result = yield from super().run_stages()
        rows = [
            {
                "agent": label,
                "step": step,
                "arm": arm,
                "a": getattr(self.agents[label], "prior_a", 1.0) + total,
                "b": getattr(self.agents[label], "prior_b", 1.0) + pulls - total,
            }
            for label, arrays in (yield self.iterate_trace_units)
            for step, counts in zip(self.shown_checkpoints, arrays["counts"], strict=True)
            for arm, (pulls, total) in enumerate(counts.T.tolist())
        ]
        result.tables["posteriors"] = make_dataframe(rows)
        return result

    def iterate_trace_units(self) -> Iterator[WorkUnit]:
        for label, agent in self.agents.items():
            args = agent, self.env, self.horizon, self.seed, self.shown_run, self.shown_checkpoints
            yield WorkUnit(
                trace_counts, args, 1e-3 + estimate_run_seconds(agent, self.env, self.horizon), label
            )

    @staticmethod
    def plot_figures(result: Result) -> NamedFigures:
        from framework.reporting.figures import bandit

        yield "posteriors", bandit.plot_posteriors(result)
        yield from BanditExperiment.plot_figures(result)
