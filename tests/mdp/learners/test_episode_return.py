"""`episode_return`, the objective of an MDP without a table, against closed forms and exact enumeration."""

import inspect
import math
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.launching import NO_TRACKING_OR_FIGURES, run_command
from support.small_mdps import is_within_interval, make_interpreted

import framework
from framework import RuleOfThumb, Simulator, compiled
from framework.core.errors import ConfigError
from framework.mdp.learners.episode_return import ReturnRecorder
from framework.mdp.learners.monte_carlo import MonteCarloControl
from framework.mdp.learners.q_learning import QLearning
from framework.mdp.problem import MDPProblem
from framework.mdp.runners.training import TrainingSetup, run_training
from framework.statistics.intervals import estimate_mean


@compiled
class Exit(Simulator):
    """Action 0 terminates for -1. Action 1 pays -0.5 and terminates with probability 0.1."""

    actions, states = 2, 1

    def start(self, rng):
        return 0

    def step(self, state, action, rng):
        return (0, -1.0, True) if action == 0 else (0, -0.5, rng.random() < 0.1)


@compiled
class Pole(Simulator):
    """Every step pays 1. Action 0 never terminates, and action 1 does."""

    actions, states = 2, 1

    def start(self, rng):
        return 0

    def step(self, state, action, rng):
        return 0, 1.0, action == 1


@compiled
class DelayedPayment(Simulator):
    """At the start, action 0 terminates for 1, and action 1 terminates for 10 on step 20."""

    actions, states = 2, 20

    def start(self, rng):
        return 0

    def step(self, state, action, rng):
        if state == 0 and action == 0:
            return 0, 1.0, True
        return (state + 1) % 20, 10.0 * (state == 19), state == 19


@compiled
class ConstantAction(RuleOfThumb):
    action: int = 0

    def choose(self, env, state):
        return self.action


POLICIES = {"zero": ConstantAction(action=0), "one": ConstantAction(action=1)}


def train_agent(agent, env, discount, episode_steps, horizon, runs):
    training = TrainingSetup(
        agent=agent, problem=MDPProblem(env=env, discount=discount), episode_steps=episode_steps
    )
    return run_training(training, horizon, 0, runs)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    lengths=st.tuples(st.integers(1, 5), st.integers(2, 12)),
    window_lengths=st.lists(st.integers(1, 4), min_size=1, max_size=3),
    eighths=st.integers(1, 7),
)
def test_every_window_is_unbiased_over_all_episode_sequences(lengths, window_lengths, eighths):
    """An episode has return 1 and the first length with probability eighths / 8, else 0 and the second."""
    probability, ends = Fraction(eighths, 8), np.cumsum(window_lengths)

    def compute_expectation(outcomes):
        recorder = ReturnRecorder.from_horizon(len(ends))
        recorder.windows["start"], recorder.windows["end"] = ends - window_lengths, ends
        for outcome in outcomes:
            recorder.record_episode(lengths[outcome], 1.0 - outcome, False, 0.0)
        if recorder.is_complete():
            return recorder.compute_curves()["episode_return"]
        first, second = (compute_expectation((*outcomes, outcome)) for outcome in (0, 1))
        return float(probability) * first + float(1 - probability) * second

    assert compute_expectation(()) == pytest.approx(float(probability), abs=1e-12)


@pytest.mark.parametrize("horizon", [1, 7, 300, 1500])
@pytest.mark.parametrize("discount", [1, 0.9, 0])
def test_return_matches_closed_form_at_any_horizon(horizon, discount):
    arrays = train_agent(POLICIES["one"], Exit(), discount, 1000, horizon, range(600))
    assert is_within_interval(estimate_mean(arrays["final/episode_return"]), -0.5 / (1 - 0.9 * discount))


def test_verdict_follows_return_where_total_reward_reverses_it(run):
    result = run("mdp_learn", "discount=1", "figures=true", env=Exit, agents=POLICIES, runs=30, horizon=300)
    optimal, inferior = result.agents.values()
    assert (optimal["reward"]["mean"], inferior["reward"]["mean"]) == (-300, -150)
    assert optimal["episode_return"]["mean"] == -1 and is_within_interval(inferior["episode_return"], -5)
    assert result.tables["differences"]["verdict"].tolist() == ["zero is better"]
    assert (result.report.metric, result.report.direction) == ("episode_return", "max")
    assert result.facts["objective"] == "until termination"
    assert [path.stem for path in (result.folder / "figures").glob("*.png")] == ["episode_return"]
    assert framework.load(result.folder).agents == result.agents


def test_tuning_selects_by_return():
    Path("exit_mdp.py").write_text(
        "from framework import RuleOfThumb, Simulator\n"
        + "".join(inspect.getsource(cls).removeprefix("@compiled") for cls in (Exit, ConstantAction))
    )
    overrides = (
        "+exp=mdp_learn env=custom env._target_=exit_mdp.Exit discount=1 runs=10 horizon=100 agents=[] "
        "+agents.fixed._target_=exit_mdp.ConstantAction +agents.fixed.action=1,0 tune=true output=tuned"
    )
    run_command("launch", "-m", *overrides.split(), *NO_TRACKING_OR_FIGURES, "cluster=inline")
    [row] = pd.read_csv("tuned/tuned.csv").itertuples()
    assert (row.best_setting, row.episode_return) == ("action=0", -1)


@pytest.mark.parametrize("horizon", [50, 5000])
def test_nonterminating_undiscounted_episode_is_scored_over_stated_steps(run, horizon):
    agents = {"balanced": POLICIES["zero"], "random": "random_policy"}
    result = run("mdp_learn", "discount=1", env=Pole, agents=agents, runs=30, horizon=horizon)
    balanced, random = result.agents.values()
    assert balanced["episode_return"]["mean"] == 1000 and is_within_interval(random["episode_return"], 2)
    assert (balanced["truncation_rate"]["mean"], random["truncation_rate"]["mean"]) == (1, 0)
    assert balanced["truncation_rate"]["high"] == 1 and balanced["reward"] == random["reward"]
    assert result.tables["differences"]["verdict"].tolist() == ["balanced is better"]
    assert "first 1,000 steps" in result.report.title and "first 1,000 steps" in result.report.notes[0]


@pytest.mark.parametrize(("discount", "episode_steps"), [(0.99, 459), (0.99, 3), (0.9, 100), (0.5, 1)])
def test_truncation_does_not_bias_continuing_task(discount, episode_steps):
    returns = train_agent(POLICIES["zero"], Pole(), discount, episode_steps, 2000, range(200))
    actual = estimate_mean(returns["final/episode_return"])
    assert (
        is_within_interval(actual, 1 / (1 - discount))
        and actual["high"] - actual["low"] < 1e-3 * actual["mean"]
    )


def test_reward_after_truncation_decides_verdict(run):
    result = run("mdp_learn", "discount=0.95", "episode_steps=5", env=DelayedPayment, agents=POLICIES, runs=3)
    assert result.agents["one"]["episode_return"]["mean"] == pytest.approx(10 * 0.95**19)
    assert result.tables["differences"]["verdict"].tolist() == ["one is better"]
    assert result.facts["objective"] == "discounted"


def test_time_limit_ends_the_return(run):
    result = run("mdp_learn", "discount=0.5", env=Pole(time_limit=3), agents=POLICIES, runs=2, horizon=10)
    assert [metrics["episode_return"]["mean"] for metrics in result.agents.values()] == [1.75, 1]
    assert result.facts["objective"] == "finite-horizon"


def test_learning_curve_rises_to_value_of_epsilon_greedy_policy(run):
    """With epsilon = 0.1 the learned policy terminates with probability 0.05 a step."""
    agents = [QLearning(step_size=0.01)]
    result = run("mdp_learn", "discount=0.9", env=Pole, agents=agents, runs=100, horizon=20_000)
    curve = result.curves.query("metric == 'episode_return'")
    assert len(curve) == 100 and curve["high"].iloc[0] < curve["low"].iloc[-1]
    assert is_within_interval(curve.iloc[-1], 1 / (1 - 0.9 * 0.95))
    assert curve["mean"].mean() == pytest.approx(result.agents["q_learning"]["episode_return"]["mean"])


def test_episode_that_exceeds_horizon_is_counted():
    """In half of the runs the first episode terminates at once; then action 0 never terminates."""
    agent = QLearning(epsilon=0, initial_value=5.0)
    assert train_agent(agent, Pole(), 1, 1000, 500, range(20))["final/episode_return"].min() > 980


@pytest.mark.parametrize("agent", [QLearning(), MonteCarloControl()], ids=type)
def test_runs_are_independent_of_block_and_compilation(agent):
    together = train_agent(agent, Exit(), 0.9, 4, 150, range(4))
    alone = train_agent(make_interpreted(agent), Exit(), 0.9, 4, 150, range(3, 4))
    assert len(set(together["final/episode_return"])) == 4
    assert all(together[name][3] == alone[name][0] for name in alone if name.startswith("final/"))


def test_tails_do_not_change_what_is_learned(monkeypatch):
    with_tails = train_agent(QLearning(), Pole(), 0.9, 2, 500, range(5))
    monkeypatch.setattr(TrainingSetup, "tail_steps", 0.0)
    without_tails = train_agent(QLearning(), Pole(), 0.9, 2, 500, range(5))
    assert np.array_equal(with_tails["curve/reward"], without_tails["curve/reward"])
    assert (with_tails["final/episode_return"] > without_tails["final/episode_return"]).all()


def test_discount_near_one_disables_tails(run):
    discount = math.nextafter(1, 0)
    result = run("mdp_learn", "episode_steps=10", discount=discount, env=Pole, agents=POLICIES, horizon=20)
    assert result.agents["zero"]["episode_return"]["mean"] == pytest.approx(10)
    assert "first 10 steps" in result.report.title


@pytest.mark.parametrize("experiment", ["mdp_learn", "mdp_prediction"])
@pytest.mark.parametrize("horizon", [10**12 + 1, 2**62, 10**30])
def test_horizon_above_limit_is_rejected(run, experiment, horizon):
    with pytest.raises(ConfigError, match=r"^horizon: .*1,?000,?000,?000,?000"):
        run(experiment, f"horizon={horizon}")
