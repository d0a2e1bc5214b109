"""The action probabilities of the exploration rules against their formulas."""

import numpy as np
import pytest
from scipy import stats
from support.contextual import compute_regrets, copy_interpreted, get_action_probabilities, pretrain_driver

from framework.contextual.agents.epsilon_greedy import LinearEpsilon
from framework.contextual.agents.inverse_gap import InverseGapWeighting
from framework.contextual.agents.linear_thompson import LinearThompson
from framework.contextual.agents.linucb import Linear
from framework.contextual.environments.discrete_contexts import DiscreteContexts


def test_thompson_probability_equals_posterior_probability_of_best_arm():
    x, arms, y = np.array([[1.0], [2.0], [1.0]]), [0, 0, 1], [1.0, 1.0, 0.0]
    driver = pretrain_driver(LinearThompson(scale=2), x, arms, y, 2)
    expected = stats.norm.cdf((3 / 6 - 0) / (2 * np.sqrt(1 / 6 + 1 / 2)))
    assert get_action_probabilities(driver, 1.0, draws=100_000)[0] == pytest.approx(expected, abs=0.006)


@pytest.mark.parametrize(
    ("agent", "expected"),
    [
        (LinearEpsilon(epsilon=0.3), [0.45, 0.45, 0.1, 0]),
        (InverseGapWeighting(model=Linear(), gamma=2), [0.4, 0.4, 1 / (3 + 2 * 2 * 0.5), 0]),
    ],
)
def test_action_probabilities_match_formula(agent, expected):
    driver = pretrain_driver(copy_interpreted(agent), np.ones((4, 1)), [0, 1, 2, 3], [1.0, 1.0, 0.0, 5.0], 4)
    available = [True, True, True, False]
    np.testing.assert_allclose(get_action_probabilities(driver, 1.0, available=available), expected)
    choices = [agent.choose(driver.state.offer, driver.memory, driver.state.rng) for _ in range(2000)]
    np.testing.assert_allclose(np.bincount(choices, minlength=4) / 2000, expected, atol=0.04)


def test_epsilon_one_has_uniform_regret():
    actual = compute_regrets(
        copy_interpreted(LinearEpsilon(epsilon=1)), DiscreteContexts(means=[[1, 0, 0, 0]]), 400, 1
    )
    assert actual[0] == pytest.approx(300, abs=35)
