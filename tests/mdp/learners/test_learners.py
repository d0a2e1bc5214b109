"""Learners: single updates, convergence, exact regret, and equal results compiled or interpreted."""

import gymnasium
import numpy as np
import pytest
from support.small_mdps import RowsMDP, is_within_interval, make_interpreted

from framework import Random
from framework.core.numerics.moments import get_checkpoint_steps
from framework.mdp.classic import BarOrLecture, RandomWalk, RiverSwim
from framework.mdp.grid import Cliff, GridWorld
from framework.mdp.heuristic_policies import RandomPolicy
from framework.mdp.learners.bandit_per_state import BanditPerState
from framework.mdp.learners.expected_sarsa import ExpectedSarsa
from framework.mdp.learners.learner import Transition
from framework.mdp.learners.loop import LoopState, run_steps
from framework.mdp.learners.monte_carlo import MonteCarloControl
from framework.mdp.learners.monte_carlo_prediction import MonteCarloPrediction
from framework.mdp.learners.optimistic_model import OptimisticModel
from framework.mdp.learners.posterior_sampling import PosteriorSampling
from framework.mdp.learners.q_learning import QLearning
from framework.mdp.learners.sarsa import Sarsa
from framework.mdp.learners.td_prediction import TDPrediction
from framework.mdp.problem import MDPProblem
from framework.mdp.runners.training import TrainingSetup, run_training
from framework.mdp.sailing import Sailing
from framework.mdp.solvers import Fastest
from framework.statistics.intervals import estimate_mean

CONTROL_LEARNERS = QLearning, Sarsa, ExpectedSarsa, MonteCarloControl, PosteriorSampling, OptimisticModel
ALL_LEARNERS = (*CONTROL_LEARNERS, BanditPerState, TDPrediction, MonteCarloPrediction)


def create_training(agent, env, discount, episode_steps=100):
    policy = RandomPolicy() if isinstance(agent, TDPrediction | MonteCarloPrediction) else None
    steps = env.time_limit or episode_steps
    return TrainingSetup(
        agent=agent, problem=MDPProblem(env=env, discount=discount), episode_steps=steps, policy=policy
    )


def compute_final_metrics(training, horizon, runs=10):
    arrays = run_training(training, horizon, 0, range(runs))
    return {name.removeprefix("final/"): values for name, values in arrays.items()}


def learn_values(training, horizon):
    memory, simulator = training.agent.memory(training.task), training.problem.simulator
    run_steps(
        training.agent,
        simulator,
        memory,
        training.create_episode_config(),
        Random.from_key(0),
        Random.from_key(1),
        LoopState(0),
        horizon,
    )
    return memory.values


@pytest.mark.parametrize(
    ("learner", "next_value"), [(QLearning, 6), (Sarsa, 2), (ExpectedSarsa, 0.8 * 6 + 0.2 * 4)]
)
@pytest.mark.parametrize("terminated", [False, True])
def test_single_update_matches_formula(learner, next_value, terminated):
    agent = learner(step_size=0.5, decay=1, epsilon=0.2)
    memory = agent.memory(create_training(agent, RiverSwim(), 0.5).task)
    memory.values[0, 1], memory.values[1], memory.counts[0, 1] = 3, (2, 6), 1
    agent.learn(memory, Transition(0, 1, 10.0, 1, 0, 0, terminated, False))
    assert memory.values[0, 1] == pytest.approx(3 + 0.25 * (10 + 0.5 * next_value * (not terminated) - 3))


def test_monte_carlo_learns_from_first_visits():
    agent = MonteCarloControl(step_size=1, decay=1)
    memory = agent.memory(create_training(agent, RiverSwim(), 0.5).task)
    for steps, (row, reward) in enumerate([(0, 1.0), (1, 2.0), (0, 4.0)]):
        agent.learn(memory, Transition(row, 1, reward, 0, 0, steps, steps == 2, False))
    assert memory.values[:2, 1].tolist() == [1 + 1 + 1, 2 + 2]


@pytest.mark.parametrize("learner", [*CONTROL_LEARNERS, TDPrediction, MonteCarloPrediction])
def test_truncation_is_not_termination(learner):
    """One state has reward 1. Its value is 10 with truncation after 2 steps, and 1.9 with termination."""
    agent, rows = make_interpreted(learner()), [(0, 0, 0, 1, 1)]
    assert learn_values(create_training(agent, RowsMDP(rows=rows), 0.9, episode_steps=2), 3000)[
        0, 0
    ] == pytest.approx(10, rel=0.25)
    ended = learn_values(create_training(agent, RowsMDP(rows=rows, time_limit=2), 0.9), 1000)
    assert ended[:, 0] == pytest.approx([1.9, 1], rel=0.05)


@pytest.mark.parametrize("learner", ALL_LEARNERS)
def test_compiled_and_interpreted_runs_match(learner):
    compiled_setup, interpreted_setup = (
        create_training(agent, Sailing(size=2), 0.95, 7) for agent in (learner(), make_interpreted(learner()))
    )
    assert (compiled_setup.runs_compiled, interpreted_setup.runs_compiled) == (True, False)
    np.testing.assert_equal(
        compute_final_metrics(compiled_setup, 40, 2), compute_final_metrics(interpreted_setup, 40, 2)
    )


@pytest.mark.parametrize("learner", CONTROL_LEARNERS)
def test_control_approaches_optimal_value(learner):
    """Each closes 95% of the gap between acting at random and acting optimally."""
    random = compute_final_metrics(create_training(RandomPolicy(), GridWorld(), 0.95), 1, 1)["policy_value"][
        0
    ]
    setup = create_training(learner(), GridWorld(), 0.95)
    values, best = compute_final_metrics(setup, 100_000)["policy_value"], setup.problem.optimal_value
    assert values.max() <= best + 1e-9 and best - values.mean() < 0.05 * (best - random)


def test_q_values_converge_to_optimum():
    setup = create_training(QLearning(epsilon=1, step_size=1, decay=0.1), GridWorld(), 0.9)
    problem = setup.problem
    exact = problem.model.compute_action_values(problem.optimal.values[0], 0.9)
    assert learn_values(setup, 3_000_000)[setup.task.legal] == pytest.approx(exact, abs=0.03)


def test_cliff_q_learning_is_optimal_and_sarsa_has_higher_online_reward():
    q_learning, sarsa = (
        compute_final_metrics(create_training(agent, Cliff(), 0.99), 100_000)
        for agent in (QLearning(), Sarsa())
    )
    assert q_learning["policy_value"] == pytest.approx(-12.2478977001)
    assert sarsa["reward"].min() > q_learning["reward"].max() and sarsa["policy_value"].max() < -13


@pytest.mark.parametrize("learner", [PosteriorSampling, OptimisticModel])
def test_model_based_learners_outperform_epsilon_greedy_on_river_swim(learner):
    river = RiverSwim(time_limit=20)
    model_based, epsilon_greedy = (
        compute_final_metrics(create_training(agent, river, 1), 20_000) for agent in (learner(), QLearning())
    )
    assert model_based["regret"].mean() < epsilon_greedy["regret"].mean() / 10


def test_action_taken_only_at_last_step_stays_optimistic():
    agent = OptimisticModel()
    memory = agent.memory(create_training(agent, RiverSwim(time_limit=3), 1).task)
    agent.learn(memory, Transition(2 * 6, 1, 0.0, 0, 0, 2, True, False))
    memory.run_value_iteration(1)
    assert memory.values[0, 1] == memory.values[0, 0] > 1 > memory.values[2 * 6, 1]


def test_prediction_converges_to_exact_values():
    for agent in (TDPrediction(), MonteCarloPrediction()):
        setup = create_training(agent, RandomWalk(), 1)
        assert learn_values(setup, 1_000_000)[:5, 0] == pytest.approx(np.arange(1, 6) / 6, abs=0.01)
        actual = compute_final_metrics(setup, 2000, 1)["error"][0]
        assert actual < 0.1 and compute_final_metrics(setup, 1, 1)["error"][0] == pytest.approx(
            np.sqrt(55 / 5) / 6
        )


def test_regret_is_the_sum_of_gaps():
    """Each choice of the bar has regret 2.5, whatever the exam's outcome."""
    actual = compute_final_metrics(create_training(QLearning(), BarOrLecture(), 1), 200, 1)
    assert actual["regret"][0] == pytest.approx(2.5 * actual["visits"][0]) and actual["episodes"][0] == 100


@pytest.mark.parametrize(
    ("env", "discount"), [(GridWorld(), 0.8), (GridWorld(time_limit=6), 1), (RiverSwim(time_limit=9), 0.9)]
)
def test_mean_episode_regret_equals_policy_shortfall(env, discount):
    setup = create_training(RandomPolicy(), env, discount)
    actual = compute_final_metrics(setup, 50_000, 20)
    loss = setup.problem.optimal_value - actual["policy_value"][0]
    assert is_within_interval(estimate_mean(actual["regret"] / actual["episodes"]), loss)
    assert not compute_final_metrics(create_training(Fastest(), env, discount), 1000)["regret"].any()


def test_run_is_independent_of_its_block():
    setup = create_training(QLearning(), GridWorld(), 0.95)
    together, alone = (run_training(setup, 500, 7, runs) for runs in (range(4), range(3, 4)))
    assert len(set(together["final/regret"])) == 4
    assert all(together[name][3] == alone[name][0] for name in alone if name.startswith("final/"))


def test_checkpoint_steps_are_evenly_spaced():
    assert get_checkpoint_steps(3).tolist() == [1, 2, 3] and get_checkpoint_steps(1000).tolist() == list(
        range(10, 1001, 10)
    )


def test_gymnasium_without_a_table_runs_interpreted(run):
    settings = (
        "env=gymnasium",
        "env.id=Blackjack-v1",
        "env.reward_range=[-1,1]",
        "runs=2",
        "horizon=1500",
        "discount=1",
    )
    first, again = (
        run("mdp_learn", *settings, "agents=[monte_carlo,random_policy,bandit_per_state]") for _ in range(2)
    )
    assert first.agents == again.agents and "optimal_value" not in first.facts
    assert first.agents["monte_carlo"]["reward"]["mean"] > first.agents["random_policy"]["reward"]["mean"]
    assert not first.execution["agents"]["monte_carlo"]["compiled"]


def test_episode_count_matches_gymnasium(run):
    env, steps, episodes = gymnasium.make("FrozenLake-v1"), 20_000, 0
    env.reset(seed=0)
    for action in np.random.default_rng(0).integers(4, size=steps).tolist():
        if any(env.step(action)[2:4]):
            episodes += bool(env.reset())
    actual = run("mdp_learn", "env=gymnasium", "agents=[random_policy]", f"horizon={steps}", "runs=50").runs[
        "episodes"
    ]
    assert abs(actual.mean() - episodes) < 4 * actual.std()
