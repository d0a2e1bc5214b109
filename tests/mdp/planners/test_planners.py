"""Planners that only call a simulator, their leaf evaluators, and their budgets."""

import numpy as np
import pytest
from support.small_mdps import RowsMDP, is_within_interval, make_interpreted

from framework import Random, Simulator
from framework.core.errors import ConfigError
from framework.core.index_policies.ucb1 import UCB1
from framework.games.game import NO_ACTION
from framework.mdp.classic import BarOrLecture, RandomMDP, RiverSwim
from framework.mdp.gymnasium.adapter import Gymnasium
from framework.mdp.heuristic_policies import HeadForGoal, RandomPolicy
from framework.mdp.planners.game_adapter import SimulationState
from framework.mdp.planners.leaf_evaluators import FollowRule, NoisyOracle, ZeroLeaf
from framework.mdp.planners.rtdp import LookAhead
from framework.mdp.planners.sparse_sampling import SparseSampling
from framework.mdp.problem import MDPProblem
from framework.mdp.runners.planning import PlanningSetup, score_decisions
from framework.mdp.runners.training import TrainingSetup, run_training
from framework.mdp.sailing import Sailing
from framework.mdp.solvers.policy_evaluation import evaluate_policy
from framework.search.flat_monte_carlo import FlatMonteCarlo
from framework.search.mcts.agent import UCT
from framework.statistics.intervals import estimate_mean

LAKE = MDPProblem(env=Sailing(size=4), discount=1)
SMALL_PLANNERS = [FlatMonteCarlo(simulations=20), SparseSampling(width=2, depth=2), LookAhead(samples=60)]


def make_interpreted_planner(agent):
    return (
        UCT(simulations=agent.simulations, selection=make_interpreted(UCB1()))
        if isinstance(agent, UCT)
        else make_interpreted(agent)
    )


def score_planner(agent, problem=LAKE, runs=50, **settings):
    return score_decisions(PlanningSetup(agent=agent, problem=problem, **settings), False, 0, range(runs))


@pytest.mark.parametrize("agent", SMALL_PLANNERS, ids=type)
def test_compiled_and_interpreted_decisions_match(agent):
    np.testing.assert_equal(
        score_planner(agent, runs=5), score_planner(make_interpreted_planner(agent), runs=5)
    )


@pytest.mark.parametrize(
    "agent", [FlatMonteCarlo(), SparseSampling(width=30, depth=2), LookAhead()], ids=type
)
def test_planners_choose_optimal_action_at_each_discount(agent):
    for discount in (1, 0.1):
        assert not score_planner(agent, MDPProblem(env=BarOrLecture(), discount=discount))[
            "decision_regret"
        ].any()


def test_flat_monte_carlo_is_one_step_of_policy_improvement():
    """Action 1 leads to rewards of 3 and -9, so uniform rollouts underestimate it."""
    problem = MDPProblem(
        env=RowsMDP(rows=[(0, 0, 2, 1, 1), (0, 1, 1, 1, 0), (1, 0, 2, 1, 3), (1, 1, 2, 1, -9)]), discount=1
    )
    agents = FlatMonteCarlo(), SparseSampling(width=1, depth=2), LookAhead()
    assert [PlanningSetup(agent=agent, problem=problem).decide(0, 0, 0)[0] for agent in agents] == [0, 1, 1]


def test_look_ahead_converges_on_sailing():
    small_budget, large_budget = (
        score_planner(LookAhead(samples=count))["decision_regret"].mean() for count in (20, 30_000)
    )
    assert small_budget > 1 and large_budget < 0.02


def test_sparse_sampling_call_count_is_independent_of_state_count():
    for states in (5, 5000):
        problem = MDPProblem(env=RandomMDP(states=states, actions=3), discount=0.9)
        assert set(score_planner(SparseSampling(width=2, depth=3), problem)["simulator_calls"]) == {
            6 + 6**2 + 6**3
        }


@pytest.mark.parametrize("agent", [SparseSampling(width=40, depth=4), LookAhead(samples=5000)], ids=type)
def test_planners_account_for_remaining_steps(agent):
    """Moving right is optimal only if another step follows."""
    planning = PlanningSetup(
        agent=agent, problem=MDPProblem(env=RiverSwim(size=2, time_limit=10), discount=1)
    )
    assert [planning.decide(0, steps, 0)[0] for steps in (8, 9)] == [1, 0]


class Coin(Simulator):
    """Guessing the next coin toss has reward 1."""

    actions = 2

    def start(self, rng):
        return 0

    def step(self, state, action, rng):
        return 0, float(action == rng.integers(2)), True


@pytest.mark.parametrize(
    "agent",
    [
        FlatMonteCarlo(simulations=2),
        SparseSampling(width=1, depth=1),
        LookAhead(samples=2, width=1),
        UCT(simulations=2),
    ],
    ids=type,
)
def test_planners_do_not_share_environment_rng(agent):
    """With one sample of each action, a planner that shared the environment's stream would score far higher."""
    training = TrainingSetup(agent=agent, problem=MDPProblem(env=Coin(), discount=1), episode_steps=1)
    assert abs(run_training(training, 400, 0, range(1))["final/reward"][0] - 200) < 40


class CallCountingWalk(Simulator):
    """A walk on named states, which counts its own calls."""

    calls: list = ()
    actions = 2

    def start(self, rng):
        return "here", 0

    def step(self, state, action, rng):
        self.calls.append(state)
        return ("there", state[1] + action), rng.random(), rng.random() < 0.3


@pytest.mark.parametrize("agent", [*SMALL_PLANNERS, UCT(simulations=15, trees=3)], ids=type)
def test_reported_call_count_matches_simulator_calls(agent):
    env = CallCountingWalk(calls=[])
    planning = PlanningSetup(agent=agent, problem=MDPProblem(env=env, discount=0.9))
    assert planning.decide(("here", 0), 0, 0)[1] == len(env.calls) > 0


def sample_leaf_values(leaf, keys, state=0):
    planning = PlanningSetup(agent=FlatMonteCarlo(rollout=leaf), problem=LAKE)
    for key in keys:
        planning.game.start_decision(key)
        yield planning.planner.rollout.evaluate(
            planning.game, SimulationState(state, NO_ACTION, 1000, 0.0), planning.tree, Random.from_key(key)
        )


@pytest.mark.parametrize("rule", [HeadForGoal(), RandomPolicy()], ids=type)
def test_heuristic_rollout_mean_matches_exact_value(rule):
    exact = evaluate_policy(LAKE.model, rule.compute_pair_probabilities(LAKE.table), 1).values[0, 0]
    assert is_within_interval(
        estimate_mean(np.array(list(sample_leaf_values(FollowRule(rule=rule), range(500))))), exact
    )


def test_noisy_oracle_relative_error_is_bounded_by_noise():
    errors = np.array(list(sample_leaf_values(NoisyOracle(), range(500)))) / LAKE.optimal.values[0, 0] - 1
    assert 0.095 < -errors.min() <= 0.1 and 0.095 < errors.max() <= 0.1 and abs(errors.mean()) < 0.01
    assert list(sample_leaf_values(ZeroLeaf(), [0])) == [0]


@pytest.mark.parametrize(
    ("agent", "env", "message"),
    [
        (SparseSampling(depth=20), Sailing(size=3), "depth: a decision could take"),
        (FlatMonteCarlo(rollout=NoisyOracle()), Coin(), "needs an MDP with a transition table"),
        (FlatMonteCarlo(rollout=FollowRule(rule=HeadForGoal())), RiverSwim(), "requires env=sailing"),
        (LookAhead(), Gymnasium(id="Blackjack-v1"), "simulate from any state"),
    ],
)
def test_incompatible_planner_is_rejected(agent, env, message):
    with pytest.raises(ConfigError, match=message):
        PlanningSetup(agent=agent, problem=MDPProblem(env=env, discount=0.9))
