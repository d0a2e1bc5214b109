"""Online logistic regression against scikit-learn."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from support.contextual import predict_queries, pretrain_driver

from framework.contextual.agents.logistic import LogisticUCB
from framework.contextual.models.logistic import Logistic


def test_single_observation_gives_laplace_approximation():
    x = np.array([[2.0, -1.0]])
    driver = pretrain_driver(LogisticUCB(model=Logistic(ridge=0.5)), x, 0, [1.0])
    # The mirror image doubles the likelihood and supplies the second class that scikit-learn needs.
    fit = LogisticRegression(alpha=1, fit_intercept=False, tol=1e-12).fit(np.vstack([x, -x]), [1, 0])
    click = fit.predict_proba(x)[0, 1]
    covariance = np.linalg.inv(0.5 * np.eye(2) + click * (1 - click) * x.T @ x)
    expected = fit.coef_[0], np.sqrt(np.diag(covariance))
    np.testing.assert_allclose(predict_queries(driver, np.eye(2)), expected, rtol=1e-5)


@pytest.mark.parametrize("scale", [1, 1e10])
def test_online_fit_approaches_batch_fit(scale):
    rng, scales = np.random.default_rng(4), np.array([1, scale, 1, 1])
    x = np.column_stack([rng.normal(size=(20_000, 3)), np.ones(20_000)])
    y = rng.random(20_000) < 1 / (1 + np.exp(-x @ [1, -0.5, 0.2, -2]))
    means, widths = predict_queries(pretrain_driver(LogisticUCB(), x * scales, 0, y), np.diag(scales))
    assert (np.abs(means - LogisticRegression(fit_intercept=False).fit(x, y).coef_[0]) < 1.5 * widths).all()
    assert (widths < 0.04).all()
