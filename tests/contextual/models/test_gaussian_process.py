"""The Gaussian process against scikit-learn."""

import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from support.contextual import (
    assert_normal,
    predict_arms,
    predict_queries,
    pretrain_driver,
    sample_joint_posterior,
)

from framework.contextual.agents.gaussian_process import GPUCB
from framework.contextual.models.gaussian_process import GaussianProcess


def fit_batch_process(model, x, y):
    kernel = model.amplitude**2 * RBF(model.lengthscale)
    return GaussianProcessRegressor(kernel, alpha=model.noise**2, optimizer=None).fit(x, y)


@pytest.mark.parametrize(("size", "noise"), [(2, 0.3), (11, 1.0), (1, 1e-3)])
def test_predictions_match_sklearn(size, noise):
    rng, model = np.random.default_rng(5), GaussianProcess(lengthscale=1.5, amplitude=2, noise=noise)
    x, arms, queries = rng.normal(size=(400, size)), rng.integers(2, size=400), rng.normal(size=(2, size))
    x[200:] = x[:200]
    y = np.sin(x.sum(axis=1)) + noise * rng.normal(size=400)
    driver = pretrain_driver(GPUCB(model=model), x, arms, y, 2)
    for arm in range(2):
        expected = fit_batch_process(model, x[arms == arm], y[arms == arm]).predict(queries, return_std=True)
        np.testing.assert_allclose(predict_queries(driver, queries, arm), expected, rtol=1e-5)


def test_joint_sample_has_posterior_covariance_and_leaves_state_unchanged():
    rng, model = np.random.default_rng(6), GaussianProcess()
    x, y, queries = rng.normal(size=(5, 2)), rng.normal(size=5), np.array([[0, 0], [0.2, 0], [1, 1.0]])
    driver = pretrain_driver(GPUCB(model=model), x, 0, y, 3, action_features=True)
    before = predict_arms(driver, queries)
    mean, covariance = fit_batch_process(model, x, y).predict(queries, return_cov=True)
    assert_normal(sample_joint_posterior(driver, queries, 2.0), mean, 4 * covariance)
    np.testing.assert_array_equal(predict_arms(driver, queries), before)
