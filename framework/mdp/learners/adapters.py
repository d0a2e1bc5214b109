"""Adapters that run planners and heuristic policies in the learners' loop."""

from collections.abc import Callable

from framework.core.numerics.random import Random
from framework.mdp.environment import Action, Simulator
from framework.mdp.heuristic_policies import RuleOfThumb
from framework.mdp.learners.learner import DecisionPoint, Learner, LearningTask, Memory, Transition


class MemorylessAdapter(Learner):
    """A `Learner` that wraps an agent which learns nothing and has no memory."""

    has_greedy_policy = False

    def memory(self, task: LearningTask) -> None:  # type: ignore[override]
        return None

    def learn(self, memory: Memory, step: Transition) -> None:
        pass


class PlannerAdapter(MemorylessAdapter):
    """Calls a planner at every step."""

    decide: Callable[[DecisionPoint, Random], Action]

    is_interpreted = True

    def act(self, memory: Memory, simulator: Simulator, now: DecisionPoint, rng: Random) -> Action:
        return self.decide(now, rng)


class HeuristicAdapter(MemorylessAdapter):
    """Follows a heuristic policy on a simulator that has no transition table."""

    rule: RuleOfThumb

    def act(self, memory: Memory, simulator: Simulator, now: DecisionPoint, rng: Random) -> Action:
        return self.rule.act(simulator, now.state, rng)
