"""Regrets, indices and values that were computed independently, exactly or by long simulation."""

import math
from functools import cache

import numpy as np
import pytest
from support.bandits import assert_mean_close, compute_regrets, play_runs

from framework.bandits.agents.bayes_optimal import BayesOptimal, solve_bellman
from framework.bandits.agents.epsilon_greedy import EpsilonGreedy
from framework.bandits.agents.gittins import Gittins, compute_gittins_index
from framework.bandits.agents.greedy import Greedy
from framework.bandits.environments.stationary import Bernoulli, Gaussian
from framework.config.registry import get_builtin_classes
from framework.core.index_policies.rule import BanditAgent
from framework.core.jit.kernel import Kernel
from framework.core.numerics.moments import Moments

AGENTS = get_builtin_classes(BanditAgent)
EXACT = {
    "ucb1": (2.451476, 4.008430),
    "ucb": (1.969357, 2.884482),
    "ucb_tuned": (1.756455, 2.535339),
    "moss": (2.363687, 3.625128),
    "greedy_beta": (2.484325, 2.744474),
    "thompson": (1.860925, 3.096463),
}


@pytest.mark.parametrize(("index", "means"), [(0, "[0.9,0.8]"), (1, "[0.5,0.3]")])
def test_exact_regrets_after_60_rounds(run, index, means):
    result = run("bandit_bernoulli", f"env.means={means}", "horizon=60", "runs=100000", agents=list(EXACT))
    for name, rows in result.runs.groupby("agent"):
        assert_mean_close(rows["regret"], EXACT[name][index])
        assert result.agents[name]["regret"]["mean"] == pytest.approx(rows["regret"].mean())


@pytest.mark.parametrize(
    ("name", "expected", "error"),
    [("thompson", 28.0, 0.3), ("ucb1", 129.8, 0.4), ("ucb_tuned", 36.3, 0.2), ("ucb", 56.7, 0.3)],
)
def test_regret_on_ten_uniform_arms(name, expected, error):
    assert_mean_close(compute_regrets(AGENTS[name](), Bernoulli(), 1000, 4000), expected, error)


@pytest.mark.parametrize(("name", "expected", "error"), [("thompson", 8.8, 0.4), ("kl_ucb", 12.4, 0.3)])
def test_regret_on_two_close_arms(name, expected, error):
    assert_mean_close(
        compute_regrets(AGENTS[name](), Bernoulli(means=[0.9, 0.8]), 5000, 3000), expected, error
    )


def test_lai_robbins_constant():
    assert Bernoulli(means=[0.9, 0.8]).get_facts()["lai_robbins_constant"] == pytest.approx(2.2521, abs=5e-5)
    assert Gaussian(means=[1, 0.5, 0], sd=2).get_facts()["lai_robbins_constant"] == pytest.approx(
        8 / 0.5 + 8 / 1
    )
    assert "lai_robbins_constant" not in Bernoulli().get_facts() | Bernoulli(means=[1, 0.5]).get_facts()


@pytest.mark.parametrize(
    ("agent", "expected", "error"), [(Greedy(initial=0), 534, 9), (EpsilonGreedy(initial=0), 232.7, 1.9)]
)
def test_sutton_barto_testbed(agent, expected, error):
    assert_mean_close(compute_regrets(agent, Gaussian(), 1000, 8000), expected, error)


def test_epsilon_greedy_best_arm_rate_converges():
    recorder = play_runs(EpsilonGreedy(initial=0), Gaussian(means=[0.1] * 4 + [0.9], sd=0.3), 2000, 4000)
    assert_mean_close(Moments.from_sums(4000, recorder.best_arm_rate[-1]), 0.92)


@pytest.mark.parametrize(
    ("discount", "a", "b", "expected"),
    [
        (0.9, 1, 1, 0.702889),
        (0.9, 2, 1, 0.800056),
        (0.9, 1, 2, 0.500129),
        (0.9, 3, 3, 0.600999),
        (0.9, 6, 2, 0.811492),
        (0.99, 1, 1, 0.869860),
        (0.99, 2, 2, 0.784359),
        (0.99, 1, 6, 0.341482),
        (0.999, 1, 1, 0.953756),
    ],
)
def test_gittins_indices(discount, a, b, expected):
    depth = Gittins(discount=discount).depth
    actual = Kernel(compute_gittins_index)(float(a), float(b), discount, depth, *np.zeros((2, depth + 3)))
    assert actual == pytest.approx(expected, abs=6e-7)


@pytest.mark.parametrize(("horizon", "expected"), [(4, 41 / 18), (10, 6.021785714286), (60, 38.562343246636)])
def test_bayes_optimal_values(horizon, expected):
    assert BayesOptimal().compute_exact_metrics(2, horizon)["bayes_value"] == pytest.approx(
        expected, abs=1e-11
    )


def test_bayes_optimal_explores_arm_of_lower_mean():
    assert sorted(solve_bellman((4.0, 3.0, 2.0, 2.0), 3)[1]) == pytest.approx([59 / 35, 243 / 140])


def test_bayes_optimal_matches_recursion_on_three_arms():
    @cache
    def compute_value(arms, remaining_rounds):
        def compute_pull_value(index, a, b):
            won, lost = ((*arms[:index], after, *arms[index + 1 :]) for after in ((a + 1, b), (a, b + 1)))
            return (
                a * (1 + compute_value(won, remaining_rounds - 1))
                + b * compute_value(lost, remaining_rounds - 1)
            ) / (a + b)

        return (
            max(compute_pull_value(index, *arm) for index, arm in enumerate(arms))
            if remaining_rounds
            else 0.0
        )

    actual = BayesOptimal(prior_a=0.5, prior_b=2).compute_exact_metrics(3, 7)["bayes_value"]
    assert actual == pytest.approx(compute_value(((0.5, 2.0),) * 3, 7), rel=1e-12)


@pytest.mark.parametrize(("arms", "horizon"), [(2, 60), (3, 12)])
def test_bayes_optimal_attains_its_value(arms, horizon):
    recorder = play_runs(BayesOptimal(), Bernoulli(arms=arms), horizon, 100_000)
    value = BayesOptimal().compute_exact_metrics(arms, horizon)["bayes_value"]
    assert_mean_close(recorder.outcomes[0], horizon * arms / (arms + 1) - value)
    assert math.isclose(recorder.pulls.sum(), horizon * 100_000)
