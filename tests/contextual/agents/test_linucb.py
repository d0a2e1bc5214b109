"""LinUCB against its formulas and its known regret."""

import numpy as np
import pytest
from scipy import stats
from support.contextual import compute_regrets, copy_interpreted, play_run, pretrain_driver

from framework.bandits.agents.uniform import Uniform
from framework.contextual.agents.linucb import Linear, LinUCB
from framework.contextual.environments.digits import Digits
from framework.contextual.environments.linear import LinearRewards
from framework.contextual.runner import play_block


def test_confidence_radius_matches_theorem():
    rng = np.random.default_rng(2)
    x, agent = rng.normal(size=(50, 4)), LinUCB(model=Linear(ridge=2), delta=0.1, sd=0.5, norm=3)
    driver = pretrain_driver(copy_interpreted(agent), x, 1, rng.normal(size=50), 3)
    log_determinant = np.linalg.slogdet(np.eye(4) + x.T @ x / 2)[1]
    for arm, information in ((0, 0), (1, log_determinant)):
        expected = 0.5 * np.sqrt(information + 2 * np.log(3 / 0.1)) + np.sqrt(2) * 3
        assert agent.compute_radius(driver.memory, arm) == pytest.approx(expected)


@pytest.mark.parametrize("shared", [False, True])
def test_choices_match_reference_implementation(shared):
    env = LinearRewards(arms=4, features=5, action_features=shared, availability=0.7)
    batch = play_run(LinUCB(alpha=0.7, model=Linear(ridge=2)), env, 200)
    gram, sums = np.tile(2 * np.eye(5), (4, 1, 1)), np.zeros((4, 5))
    for features, available, rewards, arm in zip(
        batch.features, batch.available, batch.rewards, batch.arms, strict=True
    ):
        x = np.broadcast_to(features, (4, 5))
        solved = np.linalg.solve(gram, x[..., None])[..., 0]
        scores = (solved * sums).sum(axis=1) + 0.7 * np.sqrt((solved * x).sum(axis=1))
        assert available[arm] and scores[arm] == pytest.approx(scores[available].max())
        gram[slice(None) if shared else arm] += np.outer(x[arm], x[arm])
        sums[slice(None) if shared else arm] += rewards[arm] * x[arm]


def test_regret_on_digits_is_about_360():
    assert compute_regrets(LinUCB(), Digits(), 1797, 60).mean() == pytest.approx(360, abs=15)
    assert compute_regrets(Uniform(), Digits(), 1797, 60).mean() == pytest.approx(1617.3, abs=6)


def test_initial_ties_break_uniformly():
    pulls = play_block(LinUCB(), LinearRewards(arms=4), 1, 0, range(2000))["pulls"][1]
    assert stats.chisquare(2000 * pulls).pvalue > 0.001
