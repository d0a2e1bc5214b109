"""Planners against their own rollout policy: the depth limit, common random numbers, and hedging."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.small_mdps import RowsMDP, draw_tabular_mdp, is_within_interval, make_interpreted

from framework import Simulator
from framework.core.errors import ConfigError
from framework.core.index_policies.ucb1 import UCB1
from framework.games.game import NO_ACTION
from framework.mdp.hedging import Hedging
from framework.mdp.heuristic_policies import DeltaHedge, FixedPolicy
from framework.mdp.planners.game_adapter import SimulationState
from framework.mdp.planners.leaf_evaluators import FollowRule, ZeroLeaf
from framework.mdp.planners.sparse_sampling import SparseSampling
from framework.mdp.problem import MDPProblem
from framework.mdp.runners.planning import PlanningSetup
from framework.search.flat_monte_carlo import FlatMonteCarlo
from framework.search.mcts.agent import UCT
from framework.statistics.intervals import estimate_mean

FIRST_ACTION = FollowRule(rule=FixedPolicy(otherwise=0))


def search_root(planning, key=0):
    """The decision in state 0, with the values of its moves in units of reward."""
    game = planning.game
    root = SimulationState(0, NO_ACTION, game.lookahead, 0.0)
    game.start_decision(key)
    game.start_search(root)
    return planning.planner.decide(game, root, key)


def get_difference(result, agent, versus):
    returns = result.runs.pivot(index="run", columns="agent", values="return")
    return estimate_mean((returns[agent] - returns[versus]).to_numpy())


@pytest.mark.parametrize("overrides", ["env.cost=0", "env.cost=0.001", "env.cost=0.01", "env.cost=0.1"])
def test_planners_beat_delta_hedge_at_default_settings(run, overrides):
    result = run("mdp_hedging", overrides, "runs=40")
    for planner in ("planned", "continuous"):
        assert get_difference(result, planner, "delta_hedge")["low"] > 0


@pytest.mark.parametrize("lookahead", ["2", "4", "null"])
def test_longer_lookahead_still_beats_delta_hedge(run, lookahead):
    result = run("mdp_hedging", "env.cost=0.01", "env.steps=8", f"lookahead={lookahead}", "runs=40")
    for planner in ("planned", "continuous"):
        assert get_difference(result, planner, "delta_hedge")["low"] > 0


def test_misspelt_lookahead_is_rejected(run):
    with pytest.raises(ConfigError, match=r"^lookahead: .*auto"):
        run("mdp_hedging", "lookahead=automatic")


@settings(max_examples=12, derandomize=True, deadline=None)
@given(env=draw_tabular_mdp(), seed=st.integers(0, 1000))
def test_depth_one_values_are_those_of_rollout_policy(env, seed):
    """The expected values come from backward induction on the rows. Visits are nearly equal at c = 1000."""
    steps, values = 4, np.zeros(env.model.state_count)
    for _ in range(steps):
        action_values = np.zeros((env.model.state_count, 3))
        for state, action, successor, probability, reward in env.rows:
            action_values[int(state), int(action)] += probability * (reward + 0.9 * values[int(successor)])
        values = action_values[:, 0]
    agent = UCT(simulations=30_000, selection=UCB1(c=1000), rollout=FIRST_ACTION)
    planning = PlanningSetup(
        agent=agent, problem=MDPProblem(env=env, discount=0.9), lookahead=steps, search_depth=1
    )
    for move in search_root(planning, seed).moves:
        # Hoeffding's bound at probability 1e-6, for returns within 3 * steps of 0.
        margin = 6 * steps * np.sqrt(np.log(2e6) / (2 * move.visits))
        assert move.value == pytest.approx(action_values[0, move.action], abs=margin)


@pytest.mark.parametrize(("search_depth", "expected"), [(1, 0), (2, 0), (3, 1), (None, 1)])
@pytest.mark.parametrize("selection", [UCB1(), make_interpreted(UCB1())], ids=["compiled", "interpreted"])
def test_tree_chooses_actions_down_to_its_depth(search_depth, expected, selection):
    """Action 0 terminates for 1. Action 1 is worth 5 if the third step deviates from the rollout policy."""
    rows = [(0, 0, 3, 1, 1), (0, 1, 1, 1, 0), (1, 0, 2, 1, 0), (2, 0, 3, 1, 0), (2, 1, 3, 1, 5)]
    agent = UCT(simulations=200, selection=selection, rollout=FIRST_ACTION)
    planning = PlanningSetup(
        agent=agent, problem=MDPProblem(env=RowsMDP(rows=rows), discount=1), search_depth=search_depth
    )
    assert planning.decide(0, 0, 0)[0] == expected


def test_two_days_give_the_same_improvement_as_rollouts_to_expiry():
    """What `lookahead=auto` rests on: later days add the same amount to the value of every holding."""
    problem = MDPProblem(env=Hedging(steps=6, cost=0.01), discount=1)
    agent = FlatMonteCarlo(simulations=210, rollout=FollowRule(rule=DeltaHedge()))
    two_days, to_expiry = (PlanningSetup(agent=agent, problem=problem, lookahead=days) for days in (2, 6))
    short, long = (
        np.array([move.value for move in search_root(planning).moves]) for planning in (two_days, to_expiry)
    )
    assert (long < short).all() and np.ptp(long - short) < 1e-9 * np.ptp(short)


class SharedNoise(Simulator):
    """Two steps, each with noise of deviation 100 whatever the action. Action 1 pays 0.01 more."""

    actions = 2

    def start(self, rng):
        return 0

    def step(self, state, action, rng):
        return 1, 100 * rng.normal() + 0.01 * action * (state == 0), state == 1


@pytest.mark.parametrize(
    "agent", [FlatMonteCarlo(simulations=10), SparseSampling(width=2, depth=2), UCT(simulations=2)], ids=type
)
def test_common_random_numbers_cancel_shared_noise(agent):
    planning = PlanningSetup(agent=agent, problem=MDPProblem(env=SharedNoise(), discount=1))
    assert {planning.decide(0, 0, key)[0] for key in range(30)} == {1}


def test_simulations_of_one_action_stay_independent():
    """The mean of 25 draws of deviation 100 has variance 400."""
    agent = FlatMonteCarlo(simulations=50, rollout=ZeroLeaf())
    planning = PlanningSetup(agent=agent, problem=MDPProblem(env=SharedNoise(), discount=1))
    means = np.array([search_root(planning, key).moves[0].value for key in range(200)])
    assert is_within_interval(estimate_mean(means), 0) and is_within_interval(estimate_mean(means**2), 400)
