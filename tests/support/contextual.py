"""Helpers that drive contextual environments and agents directly, and example tables."""

import copy
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import linalg

from framework.contextual.environments.ads import Ads
from framework.contextual.environments.contextual_bandit import ContextObservation, ContextualProblem
from framework.contextual.environments.digits import Digits
from framework.contextual.environments.discrete_contexts import DiscreteContexts
from framework.contextual.environments.linear import LinearRewards
from framework.contextual.environments.portfolio import Portfolio
from framework.contextual.environments.smooth import Smooth
from framework.contextual.environments.wheel import Wheel
from framework.contextual.kernel_drivers import AgentDriver, EnvironmentDriver
from framework.contextual.loop import RoundBatch, compute_action_probabilities
from framework.contextual.runner import as_contextual, play_block
from framework.core.numerics.random import Random, derive_key
from framework.tables.reader import read_table

EXAMPLES = Path(__file__).parents[2] / "examples"


def copy_interpreted(component):
    interpreted_copy = copy.copy(component)
    vars(interpreted_copy)["is_compiled"] = False
    return interpreted_copy


def generate_batch(env, rounds, run=0, first=0):
    """Return `rounds` rounds of one run as a batch."""
    problem = env.create_problem(rounds)
    env_driver = EnvironmentDriver(env, problem, RoundBatch.allocate(problem, rounds))
    env_driver.start_run(derive_key(0, run), "")
    env_driver.generate_batch(first, rounds)
    return env_driver.batch


def compute_regrets(agent, env, horizon, runs, seed=0):
    return play_block(as_contextual(agent), env, horizon, seed, range(runs))["outcomes"][0]


def pretrain_driver(agent, features, arms, rewards, arm_count=1, action_features=False, extra_rounds=0):
    """Return an `AgentDriver` whose agent has been updated with these rows."""
    problem = ContextualProblem(
        arm_count, features.shape[1], action_features, 0, len(features) + extra_rounds
    )
    driver = AgentDriver(agent, problem, RoundBatch.allocate(problem, max(1, len(features))))
    batch, count = driver.batch, len(features)
    batch.features[:count], batch.arms[:count] = features[:, None], arms
    batch.rewards[:count] = np.reshape(rewards, (-1, 1))
    driver.start_run(0, "")
    driver.play_batch(-count, count)
    return driver


def create_observation(driver, features):
    offer = ContextObservation.allocate(driver.problem)
    offer.features[:] = features
    driver.agent.set_upcoming_features(driver.memory, offer.features[None])
    return offer


def predict_arms(driver, features):
    """Return the mean and the width of each arm."""
    means, widths = np.zeros((2, driver.problem.arms))
    driver.agent.model.predict_arms(driver.memory.model, create_observation(driver, features), means, widths)
    return means, widths


def get_action_probabilities(driver, features, draws=1, available=True):
    batch, probabilities = driver.batch, np.zeros((1, driver.problem.arms))
    batch.features[0], batch.available[0] = features, available
    with driver.freeze_agent(1):
        compute_action_probabilities(*driver.args, 0, 1, draws, probabilities)
    return probabilities[0]


def predict_queries(driver, queries, arm=0):
    return np.array([predict_arms(driver, query) for query in queries])[:, :, arm].T


def sample_joint_posterior(driver, features, scale, count=1500):
    offer = create_observation(driver, features)
    rng = Random.from_key(0)
    draws = np.zeros((count, len(features)))
    for row in draws:
        assert driver.agent.model.sample_jointly(driver.memory.model, offer, scale, rng, row)
    return draws


def assert_normal(draws, mean, covariance):
    whitened = linalg.solve_triangular(linalg.cholesky(covariance, lower=True), (draws - mean).T, lower=True)
    error = 4.5 / np.sqrt(len(draws))
    np.testing.assert_allclose(whitened.mean(axis=1), 0, atol=error)
    np.testing.assert_allclose(np.cov(whitened), np.eye(len(mean)), atol=error * np.sqrt(2))


ENVIRONMENTS = [
    LinearRewards(arms=9, features=3, availability=0.6),
    LinearRewards(arms=3, features=9, action_features=True),
    DiscreteContexts(),
    Smooth(),
    Wheel(),
    Ads(arms=3, user_features=2, product_features=2),
    Portfolio(),
    Digits(),
]


def play_run(agent, env, rounds):
    driver = AgentDriver(as_contextual(agent), env.create_problem(rounds), generate_batch(env, rounds))
    driver.start_run(derive_key(0, 0), "")
    driver.play_batch(0, rounds)
    return driver.batch


def write_table(columns):
    pd.DataFrame(columns).to_csv("data.csv", index=False, sep=";")
    return read_table("data.csv", "path")


CUSTOMERS, PRICES = pd.read_csv(EXAMPLES / "customers.csv"), pd.read_csv(EXAMPLES / "prices.csv")


def get_column_uses(env):
    return {role.column: role.use for role in env.contents.roles}


def assert_same_rounds(first, second, count=200, tolerance=0):
    first, second = generate_batch(first, count), generate_batch(second, count)
    np.testing.assert_allclose(first.features, second.features, rtol=0, atol=tolerance)
    assert first.rewards.tolist() == second.rewards.tolist()


def replace_cell(frame, column, value):
    frame = frame.astype({column: object})
    frame.loc[10, column] = value
    return frame
