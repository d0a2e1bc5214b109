"""Policy evaluation from samples, compared with the exact values."""

from typing import Literal

import numpy as np

from framework.core.component import Agent, get_display_name
from framework.core.errors import ConfigError
from framework.experiments.mdp.base import (
    prefix_error_keys,
)
from framework.experiments.mdp.interaction import InteractionExperiment
from framework.mdp.heuristic_policies import RandomPolicy, RuleOfThumb, compute_policy
from framework.mdp.learners.prediction import Predictor
from framework.mdp.runners.training import find_reachable_rows
from framework.mdp.solvers.policy_evaluation import evaluate_policy
from framework.mdp.solvers.solver import MDPSolver


class MDPPrediction(InteractionExperiment, name="mdp_prediction"):
    """Measures how fast estimates of one policy's values converge to the exact values."""

    policy: Agent = RandomPolicy()
    """A heuristic policy, or a solver for the optimal policy."""

    def check_agents(self) -> None:
        problem, limit = self.problem, self.env.time_limit
        _ = problem.table
        self.check_compatibility((Predictor,), "td_prediction, monte_carlo_prediction and other predictors")
        with prefix_error_keys("policy"):
            if not isinstance(self.policy, RuleOfThumb | MDPSolver):
                raise ConfigError(
                    "", f"{get_display_name(self.policy)} is neither a heuristic policy nor a solver."
                )
            self.check_policy(self.policy)
        weights = compute_policy(self.policy, problem)
        exact = evaluate_policy(problem.model, weights, self.discount, limit).values[: limit or 1]
        if np.isnan(exact[find_reachable_rows(problem.model, weights, limit)]).any():
            raise ConfigError("policy", "at discount 1 it has no finite value, since it may never terminate.")

    def get_training_options(self) -> dict[str, object]:
        return {"policy": self.policy}

    @property
    def objective(self) -> tuple[str, Literal["min", "max"]]:
        return "error", "min"

    def build_notes(self) -> list[str]:
        error = f"Error is the root mean square against the exact values of {get_display_name(self.policy)}"
        return [*super().build_notes(), f"{error}, over the states that it can reach."]
