"""Recursive ridge regression against batch solutions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg
from sklearn.linear_model import Ridge
from support.contextual import (
    assert_normal,
    get_action_probabilities,
    predict_arms,
    predict_queries,
    pretrain_driver,
    sample_joint_posterior,
)

from framework.contextual.agents.linucb import Linear, LinUCB
from framework.contextual.agents.logistic import LogisticUCB
from framework.core.errors import ConfigError


def solve_batch_ridge(x, y, ridge, queries):
    """Return means and widths from a QR factorisation of all the rows at once."""
    size = x.shape[1]
    q, r = linalg.qr(np.vstack([x, np.sqrt(ridge) * np.eye(size)]), mode="economic")
    solved = linalg.solve_triangular(r, queries.T, trans="T")
    return (q[: len(y)].T @ y) @ solved, np.linalg.norm(solved, axis=0)


@given(st.integers(1, 34), st.integers(0, 60), st.sampled_from([1e-3, 0.5, 1, 40]), st.integers(0, 99))
def test_per_arm_model_equals_batch_ridge(size, rows, ridge, seed):
    rng = np.random.default_rng(seed)
    x, y, arms = rng.normal(size=(rows, size)), rng.normal(size=rows), rng.integers(2, size=rows)
    driver = pretrain_driver(LinUCB(model=Linear(ridge=ridge)), x, arms, y, 2)
    queries = rng.normal(size=(2, size))
    for arm in range(2):
        expected = solve_batch_ridge(x[arms == arm], y[arms == arm], ridge, queries)
        np.testing.assert_allclose(predict_queries(driver, queries, arm), expected, rtol=1e-8, atol=1e-10)
        assert driver.memory.model.predict_mean(arm, queries[0]) == pytest.approx(expected[0][0], abs=1e-8)


def test_shared_model_equals_sklearn_ridge():
    rng = np.random.default_rng(0)
    x, y, queries = rng.normal(size=(200, 7)), rng.normal(size=200), rng.normal(size=(3, 7))
    driver = pretrain_driver(
        LinUCB(model=Linear(ridge=5)), x, rng.integers(3, size=200), y, 3, action_features=True
    )
    expected = Ridge(5, fit_intercept=False).fit(x, y).predict(queries)
    np.testing.assert_allclose(predict_arms(driver, queries)[0], expected, rtol=1e-10)


def test_prior_variance_is_inverse_ridge():
    driver = pretrain_driver(LinUCB(model=Linear(ridge=4)), np.zeros((0, 2)), 0, [])
    assert predict_arms(driver, [3.0, 4.0])[1] == pytest.approx(2.5)


@pytest.mark.parametrize("ridge", [1e-4, 1, 30])
@pytest.mark.parametrize("scales", [np.logspace(-6, 6, 10), np.logspace(6, -6, 10), [1, 1, 1e10, 1, 1e10, 1]])
def test_matches_batch_ridge_after_100000_ill_conditioned_rows(scales, ridge):
    rng, size = np.random.default_rng(1), len(scales)
    x = rng.normal(size=(100_005, size)) + 3
    x[:, 1] = x[:, 0] + 1e-4 * x[:, 1]  # and nearly collinear
    y = x @ rng.normal(size=size) + rng.normal(size=len(x))
    x, y, queries = x[5:] * scales, y[5:], x[:5] * scales
    driver = pretrain_driver(LinUCB(model=Linear(ridge=ridge)), x, 0, y)
    np.testing.assert_allclose(
        predict_queries(driver, queries), solve_batch_ridge(x, y, ridge, queries), rtol=1e-7
    )


def test_covariance_stays_positive_definite_with_repeated_row():
    row = np.array([1e4, 1.0, 1e-4])
    driver = pretrain_driver(LinUCB(), np.tile(row, (50_000, 1)), 0, np.ones(50_000))
    means, widths = predict_queries(driver, [row, [1.0, -1e4, 0.0]])
    np.testing.assert_allclose(widths, [50_000**-0.5, np.hypot(1, 1e4)], rtol=1e-7)
    assert means[0] == pytest.approx(1)


@pytest.mark.parametrize("agent", [LinUCB(), LogisticUCB()])
def test_zero_context_leaves_prior_and_ties_all_arms(agent):
    driver = pretrain_driver(agent, np.zeros((10, 3)), 0, np.ones(10), 4)
    assert np.array(predict_arms(driver, [1.0, 0, 0])).tolist() == [[0] * 4, [1] * 4]
    assert get_action_probabilities(driver, 0.0).tolist() == [0.25] * 4


def test_zero_ridge_is_rejected():
    with pytest.raises(ConfigError, match="ridge"):
        Linear(ridge=0)


def test_shared_model_samples_exact_posterior():
    rng = np.random.default_rng(3)
    x, y = rng.normal(size=(20, 9)) + 1, rng.normal(size=20)
    driver = pretrain_driver(LinUCB(model=Linear(ridge=3)), x, 0, y, 9, action_features=True)
    inverse = np.linalg.inv(3 * np.eye(9) + x.T @ x)
    assert_normal(sample_joint_posterior(driver, np.eye(9), 0.5), inverse @ x.T @ y, 0.25 * inverse)
