"""The base class of planners that are specific to MDPs."""

from framework.core.component import Agent
from framework.mdp.planners.game_adapter import SimulationState, SimulatorGame
from framework.search.mcts.rollout import Rollout, UniformRollout
from framework.search.player import Decision


class Planner(Agent):
    """Chooses an action by calling the simulator. `rollout` evaluates the states beyond its search."""

    rollout: Rollout = UniformRollout()

    def decide(self, game: SimulatorGame, state: SimulationState, key: int) -> Decision:
        raise NotImplementedError("a planner must define decide")

    def check_compatibility(self, game: SimulatorGame) -> None:
        """Raise `ConfigError` if the planner does not support this MDP."""

    def scale_budget(self, fraction: float) -> Planner | None:
        """Return a copy with about `fraction` times the budget, or None if there is no budget."""
        return None
