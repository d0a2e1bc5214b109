"""MCTS on MDPs: step rewards, discount, chance, leaves, trees and widening."""

import numpy as np
import pytest
from support.small_mdps import CompiledDart, Dart, Forecast, RowsMDP, make_interpreted

from framework import MCTS
from framework.core.errors import ConfigError
from framework.core.index_policies.ucb1 import UCB1
from framework.games.game import NO_ACTION
from framework.mdp.hedging import Book, ContinuousHedging, Hedging
from framework.mdp.heuristic_policies import DeltaHedge, HeadForGoal
from framework.mdp.planners.game_adapter import SimulationState
from framework.mdp.planners.leaf_evaluators import FollowRule, NoisyOracle, ZeroLeaf
from framework.mdp.planners.progressive_widening import ProgressiveWidening
from framework.mdp.problem import MDPProblem
from framework.mdp.runners.planning import PlanningSetup, score_decisions
from framework.mdp.sailing import Sailing
from framework.search.mcts.agent import UCT

LAKE = MDPProblem(env=Sailing(size=4), discount=1)
# Reward 1 now, or 2 after two more steps, which is optimal if discount^2 > 1/2.
DELAYED_REWARD = RowsMDP(rows=[(0, 0, 3, 1, 1), (0, 1, 1, 1, 0), (1, 0, 2, 1, 0), (2, 0, 3, 1, 2)])


def collect_decisions(agent, env, discount=1, count=20, state=0):
    planning = PlanningSetup(agent=agent, problem=MDPProblem(env=env, discount=discount))
    return [planning.decide(state, 0, key)[0] for key in range(count)]


def compute_mean_regret(agent, runs=100):
    return score_decisions(PlanningSetup(agent=agent, problem=LAKE), False, 0, range(runs))[
        "decision_regret"
    ].mean()


@pytest.mark.parametrize("search", [UCT, MCTS])
def test_sailing_decision_regret_decreases_with_budget(search):
    small_budget, large_budget = (
        compute_mean_regret(search(simulations=8)),
        compute_mean_regret(search(simulations=20_000)),
    )
    assert small_budget > 1 and large_budget < 0.25


def test_root_parallel_trees_reduce_regret():
    assert compute_mean_regret(UCT(simulations=30, trees=16), 300) < 0.7 * compute_mean_regret(
        UCT(simulations=30), 300
    )


@pytest.mark.parametrize(("discount", "best"), [(0.69, 0), (0.72, 1), (1, 1)])
def test_rewards_are_discounted_once_per_step(discount, best):
    assert set(collect_decisions(UCT(simulations=2000), DELAYED_REWARD, discount)) == {best}


@pytest.mark.parametrize(("prize", "best"), [(5, 0), (20, 1)])
def test_chance_nodes_are_averaged_not_maximised(prize, best):
    gamble = RowsMDP(rows=[(0, 0, 3, 1, 1), (0, 1, 1, 0.1, 0), (0, 1, 2, 0.9, 0), (1, 0, 3, 1, prize)])
    assert set(collect_decisions(UCT(simulations=20_000), gamble)) == {best}


def test_decisions_are_invariant_to_reward_scale():
    def decide_at_scale(factor):
        rows = [  # odd and even arms win on opposite outcomes, so that their noise does not cancel
            (0, arm, 1 + outcome, 0.5, factor * ((outcome + arm) % 2 + arm / 20))
            for arm in range(4)
            for outcome in (0, 1)
        ]
        return collect_decisions(UCT(simulations=60), RowsMDP(rows=rows), count=40)

    assert (
        decide_at_scale(2.0**-20) == decide_at_scale(1) == decide_at_scale(2.0**20)
        and len(set(decide_at_scale(1))) > 1
    )


def test_root_value_is_mean_return():
    planning = PlanningSetup(agent=UCT(simulations=50), problem=MDPProblem(env=DELAYED_REWARD, discount=0.5))
    [(_, summary)] = planning.planner.run_search(
        planning.game, SimulationState(0, NO_ACTION, 10, 0.0), 0, range(1)
    )
    assert {move.action: move.value for move in summary.moves} == {0: 1.0, 1: 0.5}


def test_better_leaf_evaluators_reduce_regret():
    rule, oracle, none = (
        compute_mean_regret(create_interpreted_search(leaf), 40)
        for leaf in (FollowRule(rule=HeadForGoal()), NoisyOracle(), ZeroLeaf())
    )
    assert max(oracle, rule) < none / 2


def create_interpreted_search(leaf):
    return UCT(simulations=40, rollout=leaf, selection=make_interpreted(UCB1()))


def test_compiled_and_interpreted_searches_match():
    compiled_setup, interpreted_setup = (
        PlanningSetup(agent=UCT(simulations=25, trees=2, selection=rule), problem=LAKE)
        for rule in (UCB1(), make_interpreted(UCB1()))
    )
    assert (compiled_setup.runs_compiled, interpreted_setup.runs_compiled) == (True, False)
    np.testing.assert_equal(
        *(score_decisions(setup, False, 3, range(6)) for setup in (compiled_setup, interpreted_setup))
    )


def test_widening_optimises_continuous_action_with_continuous_outcomes():
    small_budget, large_budget = (
        np.mean((np.array(collect_decisions(agent, CompiledDart(), state=(0, 0.0))) - 0.3) ** 2)
        for agent in (UCT(simulations=count, expansion=ProgressiveWidening()) for count in (100, 100_000))
    )
    assert (
        large_budget < small_budget / 4 and large_budget < 0.1**2
    )  # the cost of the noise alone; a uniform action costs 0.42
    small = UCT(simulations=40, trees=2, expansion=ProgressiveWidening())
    assert collect_decisions(small, CompiledDart(), state=(0, 0.0)) == collect_decisions(
        small, Dart(), state=(0, 0.0)
    )


def test_widening_revisits_continuous_outcomes():
    agent = UCT(simulations=1500, expansion=ProgressiveWidening(power=0.3))
    assert collect_decisions(agent, Forecast(), count=5, state=-1.0) == [1] * 5


@pytest.mark.parametrize(("factor", "power", "children"), [(1, 0.5, 20), (2, 0.25, 9)])
def test_child_count_is_power_of_visit_count(factor, power, children):
    agent = UCT(simulations=400, expansion=ProgressiveWidening(factor=factor, power=power))
    planning = PlanningSetup(agent=agent, problem=MDPProblem(env=CompiledDart(), discount=1))
    [(_, summary)] = agent.run_search(
        planning.game, SimulationState((0, 0.0), NO_ACTION, 2, 0.0), 0, range(1)
    )
    assert len(summary.moves) == children


def test_continuous_holding_approaches_least_squares_hedge():
    lattice = Hedging(steps=5).lattice
    spot, option = lattice.spot[4:7] - 1, lattice.option[1, 4:7] - lattice.option[0, 5]
    best = (lattice.probabilities @ (spot * option)) / (lattice.probabilities @ spot**2)
    agent = UCT(
        simulations=20_000,
        selection=UCB1(c=0.03),
        expansion=ProgressiveWidening(),
        rollout=FollowRule(rule=DeltaHedge()),
    )
    problem = MDPProblem(env=ContinuousHedging(lattice=lattice), discount=1)
    planning = PlanningSetup(agent=agent, problem=problem, lookahead=1)
    holdings = [planning.decide(Book(0, 0, 0.0), 0, key)[0] for key in range(20)]
    assert np.median(np.abs(np.array(holdings) - best)) < 0.05


@pytest.mark.parametrize("env", [Dart(), Forecast()])
def test_continuous_mdp_requires_widening(env):
    with pytest.raises(ConfigError, match="expansion=widening"):
        collect_decisions(UCT(), env)
