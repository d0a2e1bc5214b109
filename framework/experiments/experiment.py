"""The base class of experiments: an environment, agents, a seed, and the stages that compute a result."""

import dataclasses
import re
from collections.abc import Generator, Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from annotated_types import Interval

from framework.core.component import Agent, Component, Environment
from framework.core.errors import ConfigError
from framework.core.system.resources import format_bytes, get_available_memory
from framework.core.work_unit import ProgressUpdate, Stage, StageOutputs
from framework.results.result import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type StageGenerator = Generator[Stage | ProgressUpdate, StageOutputs, Result]
type NamedFigures = Iterator[tuple[str, "Figure"]]
RunCount = Annotated[int, Interval(ge=1, le=10**7)]
MAX_AGENTS = 200


class Experiment(Component):
    """Its fields are the top-level keys of a config, and `study` there names the class."""

    env: Environment
    agents: Mapping[str, Agent] = dataclasses.field(default_factory=dict)
    seed: Annotated[int, Interval(ge=0, lt=2**63)] = 0
    has_independent_agents: ClassVar[bool] = False
    """Whether each agent's metrics are independent of the other agents."""

    def validate(self) -> None:
        if not 0 < len(self.agents) <= MAX_AGENTS:
            raise ConfigError(
                "agents", f"an experiment takes from 1 to {MAX_AGENTS} agents, not {len(self.agents)}."
            )
        for label in self.agents:
            if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", str(label)):
                raise ConfigError(
                    "agents", f"{label!r} is not a label: use up to 64 letters, digits, _ and -."
                )

    @property
    def objective(self) -> tuple[str, Literal["min", "max"]]:
        """The metric that sweeps compare and tune by, and whether it is minimized or maximized."""
        raise NotImplementedError

    @property
    def evaluated_agents(self) -> Mapping[str, Agent]:
        """The agents that the result reports on. A study may derive them from those of the config."""
        return self.agents

    def run_stages(self) -> StageGenerator:
        """Yield each stage of work units, receive its outputs through `send`, and return the result."""
        raise NotImplementedError

    @staticmethod
    def plot_figures(result: Result) -> NamedFigures:
        """Yield each figure with its name. It uses only `result`, so that `regretlab report` can redraw it."""
        return iter(())

    def estimate_memory_bytes(self) -> dict[str, int]:
        """Return the bytes that one worker needs, by the config key that determines the amount."""
        return {}

    def check_memory(self, worker_count: int) -> None:
        """Raise a `ConfigError` if `worker_count` workers would exceed this machine's memory."""
        for key, size in self.estimate_memory_bytes().items():
            if size * worker_count > get_available_memory():
                per_worker = f" on each of {worker_count} workers" if worker_count > 1 else ""
                raise ConfigError(
                    key,
                    f"needs about {format_bytes(size)}{per_worker}, and this machine has "
                    f"{format_bytes(get_available_memory())} of memory. "
                    f"Lower it{', or cluster.workers' if per_worker else ''}.",
                )

    def runs_compiled(self, label: str) -> bool:
        return self.evaluated_agents[label].is_compiled and self.env.is_compiled

    def describe_execution(self) -> dict[str, Any]:
        """Return for each agent whether it runs compiled, and whether it is independent of clock and hardware."""
        return {
            label: {"compiled": self.runs_compiled(label), "repeatable": agent.is_repeatable}
            for label, agent in self.evaluated_agents.items()
        }
