"""Control: the regret of agents that act in an MDP, and the value of the policies that they learn."""

from typing import Literal

from framework.core.errors import ConfigError
from framework.experiments.mdp.base import (
    Steps,
)
from framework.experiments.mdp.interaction import InteractionExperiment
from framework.mdp.heuristic_policies import RuleOfThumb
from framework.mdp.learners.learner import Learner
from framework.mdp.learners.prediction import Predictor
from framework.mdp.runners.planning import PLANNER_TYPES, describe_search_depth
from framework.mdp.solvers.solver import MDPSolver


class MDPLearning(InteractionExperiment, name="mdp_learning"):
    """Measures the regret of acting in an unknown MDP, and the value of the learned policy."""

    lookahead: Steps | None = None
    """The maximum number of steps that a planner simulates."""
    search_depth: Steps | None = None
    """The maximum depth at which a tree search selects actions; below it, the rollout policy acts."""

    def check_agents(self) -> None:
        self.check_lookahead(self.lookahead)
        self.check_compatibility(
            (Learner, RuleOfThumb, MDPSolver, *PLANNER_TYPES),
            "learners, planners, solvers and heuristic policies",
        )
        for label, agent in self.agents.items():
            if isinstance(agent, Predictor):
                raise ConfigError(f"agents.{label}", "only predicts values. Use +exp=mdp_prediction.")

    def get_training_options(self) -> dict[str, object]:
        return {"lookahead": self.lookahead, "search_depth": self.search_depth}

    @property
    def objective(self) -> tuple[str, Literal["min", "max"]]:
        return ("regret", "min") if self.problem.has_oracle else ("episode_return", "max")

    def build_notes(self) -> list[str]:
        notes = super().build_notes()
        if self.problem.has_oracle:
            notes.append(
                "Regret sums V*(s) - Q*(s, a) over the steps taken, discounted within each episode. "
                "Policy value is exact, for the final greedy policy."
            )
        else:
            notes.append(
                "Episode return is the mean of its learning curve, exploration included. An episode that "
                "the curve needs is played to its end, past the horizon if necessary."
            )
        notes += describe_search_depth(self.agents, self.search_depth)
        for training in self.trainings.values():
            if isinstance(training.agent, PLANNER_TYPES):
                return [*notes, f"Planners simulate up to {training.planning.game.lookahead:,} steps ahead."]
        return notes
