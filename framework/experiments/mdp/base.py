"""The base class of MDP experiments."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import numpy as np
from annotated_types import Interval

from framework.core.component import Agent, Probability, get_display_name
from framework.core.errors import ConfigError
from framework.experiments.experiment import Experiment
from framework.mdp.environment import MDP
from framework.mdp.heuristic_policies import RuleOfThumb
from framework.mdp.planners.leaf_evaluators import NoisyOracle
from framework.mdp.problem import MDPProblem
from framework.mdp.solvers.solver import MDPSolver
from framework.reporting.dataframes import make_dataframe
from framework.statistics.paired_tests import compute_paired_differences

if TYPE_CHECKING:
    from pandas import DataFrame

Steps = Annotated[int, Interval(ge=1, le=10**6)]
MAX_LISTED_STATES = 100_000
MAX_SHOWN_STATES = 20
_RESERVED_COLUMNS = ("state", "action", "size")  # in tables that also have a column for each agent


class MDPExperiment(Experiment):
    env: MDP
    discount: Probability = 0.99
    has_independent_agents: ClassVar[bool] = True

    @cached_property
    def problem(self) -> MDPProblem:
        return MDPProblem(env=self.env, discount=self.discount)

    def check_compatibility(self, agent_types: tuple[type, ...], description: str) -> None:
        """Reject agents that are not of `agent_types`, and policies that do not support the environment."""
        if self.problem.has_oracle:
            _ = self.problem.optimal
        for label, agent in self.agents.items():
            with prefix_error_keys(f"agents.{label}"):
                if label in _RESERVED_COLUMNS:
                    raise ConfigError("", "this name is reserved for a table column. Choose another label.")
                if not isinstance(agent, agent_types):
                    raise ConfigError(
                        "",
                        f"{get_display_name(agent)} does not fit this experiment, which takes {description}.",
                    )
                self.check_policy(agent)

    def check_policy(self, agent: Agent) -> None:
        if isinstance(agent, MDPSolver):
            agent.check_compatibility(self.problem.model, self.env.time_limit)
        elif isinstance(agent, RuleOfThumb):
            agent.check_compatibility(self.env)

    def check_lookahead(self, lookahead: int | None) -> None:
        if lookahead and self.env.time_limit:
            raise ConfigError(
                "lookahead", "under env.time_limit planners simulate to the time limit. Set one, not both."
            )

    def collect_facts(self) -> dict[str, Any]:
        problem = self.problem
        facts = {"objective": problem.objective, "discount": self.discount, "time_limit": self.env.time_limit}
        if not problem.has_oracle:
            return facts
        return facts | {
            "optimal_value": problem.optimal_value,
            "optimal_value_bound": problem.optimal_value_bound,
            "states": int((~problem.model.get_terminal_mask()).sum()),
            "state_actions": problem.model.pair_count,
            "transitions": len(problem.model.successor),
        }

    def build_notes(self) -> list[str]:
        problem = self.problem
        notes = [problem.objective_note]
        if problem.has_oracle:
            value, bound = problem.optimal_value, problem.optimal_value_bound
            notes.append(f"Optimal value from the start: {value:.10g}, with an error bound of {bound:.2g}.")
        else:
            notes.append("This MDP has no transition table, so there is no oracle and no regret.")
            if problem.table_error:
                notes.append(problem.table_error)
        oracle_users = [
            label
            for label, agent in self.agents.items()
            if any(isinstance(part, NoisyOracle) for part in agent.iterate_parts())
        ]
        if oracle_users:
            notes.append(f"Leaves are valued by the oracle with noise for: {', '.join(oracle_users)}.")
        return notes

    def runs_compiled(self, label: str) -> bool:
        return True


@contextmanager
def prefix_error_keys(key: str) -> Iterator[None]:
    """Prefix the key of a `ConfigError` with `key`, unless it concerns the environment or the discount."""
    try:
        yield
    except ConfigError as error:
        raise (error if error.key.startswith(("env", "discount")) else error.with_key_prefix(key)) from None


def build_differences_table(values_by_label: dict[str, np.ndarray], direction: str) -> dict[str, DataFrame]:
    """Return the table of paired differences by name, or nothing for a single agent."""
    rows = compute_paired_differences(values_by_label, direction)
    return {"differences": make_dataframe(rows)} if rows else {}
