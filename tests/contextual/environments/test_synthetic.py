"""The means and rewards of the synthetic environments."""

import numpy as np
import pytest
from support.contextual import ENVIRONMENTS, generate_batch

from framework.contextual.environments.wheel import Wheel


@pytest.mark.parametrize("env", ENVIRONMENTS, ids=lambda env: env.config_name)
def test_rewards_average_to_means(env):
    batch = generate_batch(env, 1500)
    errors = batch.rewards - batch.means
    assert (np.abs(errors.mean(axis=0)) <= 4 * errors.std(axis=0) / np.sqrt(1500)).all()


def test_linear_means_are_linear_and_wheel_best_arm_follows_quadrant():
    for env in ENVIRONMENTS[:2]:
        batch = generate_batch(env, 100)
        x, means = batch.features[:, -1], batch.means[:, -1]
        np.testing.assert_allclose(x @ np.linalg.lstsq(x, means)[0], means, atol=1e-12)
    batch = generate_batch(Wheel(radius=0.5), 2000)
    x, y, _ = batch.features[:, 0].T
    expected = np.where(
        np.hypot(x, y) > 0.5, np.where(y > 0, np.where(x > 0, 1, 2), np.where(x > 0, 4, 3)), 0
    )
    assert batch.means.argmax(axis=1).tolist() == expected.tolist()
    assert (expected == 0).mean() == pytest.approx(0.25, abs=0.04)
