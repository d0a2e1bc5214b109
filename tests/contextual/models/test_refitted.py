"""The reward models that use scikit-learn."""

import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import Ridge
from support.contextual import compute_regrets, generate_batch, predict_arms, pretrain_driver

from framework.contextual.agents.epsilon_greedy import RegressorEpsilon
from framework.contextual.agents.gaussian_process import GPUCB
from framework.contextual.agents.linear_greedy import LinearGreedy
from framework.contextual.agents.linucb import LinUCB
from framework.contextual.agents.neural_linear import NeuralLinear
from framework.contextual.environments.linear import LinearRewards
from framework.contextual.environments.smooth import Smooth
from framework.contextual.kernel_drivers import AgentDriver
from framework.contextual.models.gaussian_process import GaussianProcess
from framework.contextual.models.neural import Neural
from framework.contextual.models.regressor import Regressor
from framework.contextual.runner import play_block
from framework.core.errors import ConfigError


@pytest.mark.parametrize("action_features", [False, True])
def test_sklearn_ridge_refitted_every_round_matches_linear_model(action_features):
    env = LinearRewards(arms=3, features=3, action_features=action_features)
    sklearn_model = Regressor(
        estimator="sklearn.linear_model.Ridge", settings={"fit_intercept": False}, growth=1
    )
    linear_regrets, played = (
        compute_regrets(agent, env, 40, 2)
        for agent in (LinearGreedy(pretrain=40), LinearGreedy(pretrain=40, model=sklearn_model))
    )
    assert linear_regrets.min() > 0 and played.tolist() == linear_regrets.tolist()


@pytest.mark.parametrize("action_features", [False, True])
def test_neural_head_equals_ridge_on_current_last_layer(action_features):
    env = LinearRewards(arms=2, features=3, action_features=action_features)
    model = Neural(hidden=(6,), ridge=2)
    driver = AgentDriver(NeuralLinear(model=model), env.create_problem(60), generate_batch(env, 60))
    driver.start_run(0, "")
    driver.play_batch(0, 60)
    history, query = driver.memory.model, np.ones((1, 3))
    means = predict_arms(driver, query)[0]
    assert 10 < history.fitted_row_counts[0] < 59  # some rows precede the last fit and some follow it
    for arm in range(2):
        rows = (history.arms == arm) | action_features
        layer = model.compute_last_layer(history, history.features[rows], history.arms[rows])
        expected = Ridge(2, fit_intercept=False).fit(layer, history.rewards[rows])
        assert means[arm] == pytest.approx(
            expected.predict(model.compute_last_layer(history, query, np.array([arm])))[0]
        )


def test_neural_last_layer_reproduces_network_prediction():
    x = np.random.default_rng(0).normal(size=(30, 2))
    driver = pretrain_driver(NeuralLinear(model=Neural(hidden=(5, 4))), x, 0, x[:, 0] ** 2)
    predict_arms(driver, x[0])
    history, model, arms = driver.memory.model, driver.agent.model, np.zeros(30, int)
    network = history.estimators[0]
    output = model.compute_last_layer(history, x, arms) @ np.append(
        network.coefs_[-1], network.intercepts_[-1]
    )
    np.testing.assert_allclose(output, network.predict(model.get_network_inputs(history, x, arms)))


@pytest.mark.parametrize(
    "agent", [GPUCB(model=GaussianProcess(lengthscale=0.5)), NeuralLinear(), RegressorEpsilon()]
)
def test_nonlinear_models_beat_linucb_on_smooth_functions(agent):
    env = Smooth(arms=3, dimensions=1, lengthscale=0.25, sd=0.1)
    assert compute_regrets(agent, env, 500, 3).sum() < 0.6 * compute_regrets(LinUCB(), env, 500, 3).sum()


@pytest.mark.parametrize(
    "agent",
    [
        RegressorEpsilon(model=Regressor(estimator=ExtraTreesRegressor(2), growth=2)),
        NeuralLinear(model=Neural(hidden=(4,), steps=5)),
    ],
)
def test_run_is_independent_of_its_block(agent):
    def outcomes(runs):
        return play_block(agent, Smooth(arms=2), 40, 0, runs)["outcomes"]

    assert outcomes(range(2))[:, 1:].tolist() == outcomes(range(1, 2)).tolist()
    assert not agent.is_repeatable and not agent.is_compiled


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"estimator": "sklearn.tree.Nothing"}, "estimator.*cannot be imported"),
        ({"estimator": "sklearn.svm.SVC"}, "not a scikit-learn regressor"),
        ({"estimator": "collections.Counter"}, "not a scikit-learn regressor"),
        ({"settings": {"neighbours": 3}}, "settings.*neighbours"),
    ],
)
def test_invalid_estimator_is_rejected(fields, message):
    with pytest.raises(ConfigError, match=message):
        Regressor(**fields).check_compatibility(Smooth().create_problem(1))


def test_ucb_requires_model_with_widths():
    with pytest.raises(ConfigError, match="no uncertainty"):
        LinUCB(model=Regressor())
