"""Binds a planner, MCTS included, to a problem, and measures its decision regret."""

import dataclasses
import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, cast

import numpy as np

from framework.core.component import Agent, Component, get_display_name
from framework.core.component_errors import wrap_component_error
from framework.core.errors import ComponentError, ConfigError
from framework.core.index_policies.ucb1 import UCB1
from framework.core.jit.kernel import Kernel
from framework.core.numerics.random import Random, StreamKind, derive_stream_key
from framework.core.work_unit import Arrays
from framework.games.game import NO_ACTION, State
from framework.mdp.environment import Action, Simulator
from framework.mdp.planners.depth_limit import DepthLimit
from framework.mdp.planners.game_adapter import IndexingSimulatorGame, SimulationState, SimulatorGame
from framework.mdp.planners.leaf_evaluators import LeafEvaluator
from framework.mdp.planners.planner import Planner
from framework.mdp.planners.progressive_widening import OutcomeWidening, ProgressiveWidening
from framework.mdp.planners.sparse_sampling import SparseSampling
from framework.mdp.problem import MDPProblem
from framework.search.flat_monte_carlo import FlatMonteCarlo, create_scratch_tree
from framework.search.mcts.agent import MCTS
from framework.search.mcts.expansion import Expansion
from framework.search.mcts.rollout import Rollout
from framework.search.mcts.tree import Tree
from framework.search.overrides import refuse_overrides
from framework.search.player import Player

PLANNER_TYPES = (Planner, Player)
_PAIRED_PLANNERS = (MCTS, FlatMonteCarlo, SparseSampling)
"""The planners whose simulations all start at the root, and so can use common random numbers."""
UNDISCOUNTED_LOOKAHEAD = 1000
_MIN_PILOTS, _MAX_PILOTS = 12, 1000
_SIMULATIONS_PER_PILOT = 100


def compute_effective_horizon(discount: float, weight: float) -> int:
    """Return the number of steps after which the discount weight is at most `weight`; 1,000 at discount 1."""
    if discount == 1:
        return UNDISCOUNTED_LOOKAHEAD
    return min(10**6, math.ceil(math.log(weight) / math.log(discount))) if discount else 1


def is_widening(agent: Agent) -> bool:
    return isinstance(getattr(agent, "expansion", None), ProgressiveWidening)


def describe_search_depth(agents: Mapping[str, Agent], search_depth: int | None) -> list[str]:
    """Return the report's note on the agents whose trees `search_depth` limits, if there are any."""
    labels = ", ".join(label for label, agent in agents.items() if isinstance(agent, MCTS))
    if not (labels and search_depth):
        return []
    return [f"Trees stop at depth {search_depth:,}, where the rollout policy takes over, for: {labels}."]


class PlanningSetup(Component):
    """A planner bound to a problem. It simulates at most `lookahead` steps from the decision state."""

    agent: Agent
    problem: MDPProblem
    lookahead: int | None = None
    search_depth: int | None = None
    """The maximum depth at which a tree search selects actions; below it, the rollout policy acts."""

    def __getstate__(self) -> dict[str, object]:
        return (
            self.get_field_values()
        )  # cached properties hold mutable arrays, and Ray's copies are read-only

    def validate(self) -> None:
        simulator, has_widening = self.problem.simulator, is_widening(self.agent)
        if not simulator.is_generative:
            raise ConfigError("", "a planner must simulate from any state, and this environment cannot.")
        if simulator.action_range and not has_widening:
            raise ConfigError("", "continuous actions need a tree search with expansion=widening.")
        if simulator.continuous_outcomes and isinstance(self.agent, MCTS) and not has_widening:
            raise ConfigError("expansion", "continuous outcomes need expansion=widening.")
        if isinstance(self.agent, Player):
            refuse_overrides(self.agent, ["create_session"], "a planner in an MDP is called through decide")
        self.planner.check_compatibility(self.game)

    @cached_property
    def game(self) -> SimulatorGame:
        problem, simulator = self.problem, self.problem.simulator
        limit = problem.env.time_limit or self.lookahead
        needs_indexing = type(simulator).identify is Simulator.identify and not simulator.continuous_outcomes
        if (
            needs_indexing
            and simulator.is_compiled
            and not isinstance(simulator.start(Random.from_key(0)), int | np.integer)
        ):
            raise ConfigError(
                "", f"{get_display_name(simulator)} is compiled, so it needs an identify method."
            )
        # One step has no later noise to cancel, and widening replays a continuous outcome from its own seed.
        has_shared_noise = limit != 1 and not simulator.continuous_outcomes
        return (IndexingSimulatorGame if needs_indexing and not simulator.is_compiled else SimulatorGame)(
            simulator=simulator,
            discount_factor=problem.discount,
            lookahead=limit or compute_effective_horizon(problem.discount, 1e-3),
            is_finite_horizon=limit is not None,
            is_paired=isinstance(self.agent, _PAIRED_PLANNERS) and has_shared_noise,
        )

    @cached_property
    def planner(self) -> Any:
        agent: Any = self.agent
        replacements: dict[str, Component] = {}
        if isinstance(getattr(agent, "rollout", None), LeafEvaluator):
            replacements["rollout"] = agent.rollout.bind_problem(self.problem)
        if type(getattr(agent, "expansion", None)) is ProgressiveWidening and not self.game.is_continuous:
            replacements["expansion"] = OutcomeWidening(**agent.expansion.get_field_values())
        if self.search_depth and isinstance(agent, MCTS):
            expansion = cast(Expansion, replacements.get("expansion", agent.expansion))
            replacements["expansion"] = DepthLimit(expansion=expansion, depth=self.search_depth)
        return dataclasses.replace(agent, **replacements) if replacements else agent

    @property
    def runs_compiled(self) -> bool:
        return self.planner.is_compiled and self.game.is_compiled

    def scale_budget(self, fraction: float) -> PlanningSetup | None:
        """Return a copy with `fraction` times the budget; None if there is no budget or it exceeds its limit."""
        try:
            agent = self.agent.scale_budget(fraction)  # type: ignore[attr-defined]
            return dataclasses.replace(self, agent=agent) if agent else None
        except ConfigError:
            return None

    def decide(self, state: State, steps: int, key: int) -> tuple[Action, int]:
        """Return the action in `state` after `steps` steps of an episode, and the simulator calls used."""
        game, limit = self.game, self.problem.env.time_limit
        root = SimulationState(state, NO_ACTION, limit - steps if limit else game.lookahead, 0.0)
        game.start_decision(derive_stream_key(key, StreamKind.INSTANCE))
        if not game.is_continuous and len(legal := game.list_legal_actions(root)) == 1:
            return legal[0], 0
        if isinstance(self.planner, MCTS):
            game.value_bounds[:] = self.estimate_value_range(
                root, Random.from_key(key, StreamKind.RESAMPLING)
            )
        game.start_search(root)
        action = self.planner.decide(game, root, derive_stream_key(key, StreamKind.AGENT)).action
        if not (game.is_continuous or action in legal):
            raise ComponentError(f"action {action} is not legal")
        return game.decode_action(action), int(game.call_count[0])

    def estimate_value_range(self, root: SimulationState, rng: Random) -> tuple[float, float]:
        """Return the interval of returns that a tree search maps to [0, 1].

        UCB1 needs only a scale: the range of pilot rollouts, or the reward range if that is wider, since
        rollouts miss rare outcomes. Other rules may rely on the interval, so they get true bounds on the return.
        """
        game, rewards = self.game, self.problem.simulator.reward_range
        if not isinstance(self.planner.selection, UCB1):
            if rewards is None:
                raise ComponentError("this selection rule needs the simulator to set `reward_range`")
            steps = root.steps_left if game.discount_factor == 1 else 1 / (1 - game.discount_factor)
            effective_horizon = steps * (1 + getattr(self.planner.rollout, "noise", 0.0))
            low, high = min(0.0, rewards[0]) * effective_horizon, max(0.0, rewards[1]) * effective_horizon
            return low, high if high > low else 1.0
        pilot_count = max(_MIN_PILOTS, (self.planner.simulations or 0) // _SIMULATIONS_PER_PILOT)
        low, high = _sample_return_range(
            self.planner.rollout, game, root, self.tree, rng, min(pilot_count, _MAX_PILOTS)
        )
        width = max(high - low, rewards[1] - rewards[0] if rewards else 0.0)
        return low, low + (width if width > 1e-9 * abs(high) else abs(low) or 1.0)

    @cached_property
    def tree(self) -> Tree:
        return create_scratch_tree(self.game)


@Kernel
def _sample_return_range(
    rollout: Rollout, game: SimulatorGame, root: SimulationState, tree: Tree, rng: Random, pilot_count: int
) -> tuple[float, float]:
    low, high = math.inf, -math.inf
    for _ in range(pilot_count):
        value = rollout.evaluate(game, game.play(root, game.random_action(root, tree.moves, rng)), tree, rng)
        low, high = min(low, value), max(high, value)
    return low, high


def score_decisions(planning: PlanningSetup, use_start_states: bool, seed: int, runs: range) -> Arrays:
    """Score one decision per run: in a start state, or in a uniformly drawn state with several actions."""
    problem, scores = planning.problem, np.zeros((len(runs), 2))
    decision_states = np.flatnonzero(np.diff(problem.model.first_pair) > 1)
    for row, run in zip(scores, runs, strict=True):
        rng = Random.from_key(seed, run, StreamKind.INSTANCE)
        state = (
            problem.simulator.start(rng)
            if use_start_states
            else int(decision_states[rng.integers(len(decision_states))])
        )
        try:
            action, calls = planning.decide(state, 0, derive_stream_key(seed, run, StreamKind.AGENT))
        except Exception as error:
            raise wrap_component_error(error, f"in run {run}", planning.agent, problem.env) from error
        row[:] = problem.gaps[0, state, action], calls
    return {"decision_regret": scores[:, 0].copy(), "simulator_calls": scores[:, 1].copy()}
