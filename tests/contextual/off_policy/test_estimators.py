"""Off-policy estimates against known true values."""

import itertools

import numpy as np
import pandas as pd
import pytest
from support.contextual import EXAMPLES

from framework import RewardModel
from framework.bandits.agents.uniform import Uniform
from framework.contextual.agents.linucb import Linear, LinUCB
from framework.contextual.off_policy.estimators import MIN_EFFECTIVE_SAMPLE_SIZE, ImportanceSample
from framework.contextual.off_policy.logged_data import Logged
from framework.core.errors import ConfigError
from framework.experiments.contextual.off_policy import OffPolicy

ESTIMATORS = ("replay", "inverse_propensity", "self_normalised", "direct", "doubly_robust")

LOG = pd.read_csv(EXAMPLES / "log.csv")
LOG_OVERRIDES = "env.path=log.csv", "env.action=item", "env.reward=click", "env.propensity=p"


def evaluate_agents(**fields):
    plan, outputs = OffPolicy(**fields).run_stages(), None
    try:
        while True:
            outputs = ((unit.tag, unit.function(*unit.args)) for unit in plan.send(outputs)())
    except StopIteration as stop:
        return stop.value.agents


def write_log(frame):
    frame.to_csv("log.csv", index=False)
    return Logged(path="log.csv", action="item", reward="click", propensity="p")


def test_estimators_match_four_row_example():
    rewards, weights = np.array([1.0, 0, 1, 0]), np.array([2.0, 1, 0, 2])
    sample = ImportanceSample(rewards, weights, np.full(4, 0.5), np.array([0.2, 0.4, 0.6, 0.8]))
    actual = sample.compute_estimates(np.array([0.9, 0.6, 0.0, 0.9]))
    assert [actual[name][0]["mean"] for name in ESTIMATORS] == pytest.approx([0.5, 0.5, 0.4, 0.5, 0.375])
    assert [actual[name][1] for name in ESTIMATORS] == pytest.approx([2, 25 / 9, 25 / 9, 4, 25 / 9])


def test_bias_and_coverage_on_digits():
    agents = {"a": LinUCB(), "b": Uniform()}
    results = [
        evaluate_agents(env=Logged(), agents=agents, reward_model=Linear(), seed=seed) for seed in range(150)
    ]
    assert results[0]["b"]["true_value"] == pytest.approx(0.1)
    for label, name in itertools.product("ab", ESTIMATORS):
        supported = [result[label] for result in results if name in result[label]]
        true_values = np.array([metrics["true_value"] for metrics in supported])
        mean, low, high = (
            np.array([metrics[name][part] for metrics in supported]) for part in ("mean", "low", "high")
        )
        bias, error = (mean - true_values).mean(), (mean - true_values).std() / np.sqrt(len(true_values))
        assert len(supported) >= 148 and ((low <= true_values) & (true_values <= high)).mean() >= 0.9, (
            label,
            name,
        )
        if name == "direct":  # a linear model of a binary reward is biased
            assert abs(bias) > 0.05
        else:
            assert abs(bias) < 3.5 * error, (label, name)
            assert (high - low).mean() / 2 < 2 * 1.96 * (mean - true_values).std()


def test_policy_fitted_to_noise_is_not_overestimated():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(600, 40))).add_prefix("x")
    frame = frame.assign(item=rng.integers(2, size=600), click=rng.integers(2, size=600), p=0.5)
    actual = evaluate_agents(env=write_log(frame), agents={"a": LinUCB(alpha=0)})["a"]
    assert actual["doubly_robust"]["low"] < 0.5 < actual["doubly_robust"]["high"]
    assert actual["inverse_propensity"]["low"] < 0.5 < actual["inverse_propensity"]["high"]


def test_rare_clicks_give_plausible_estimates_and_no_winner():
    """Every action has a click rate of 0.004 in every context, so every policy has that value."""
    rng, row_count = np.random.default_rng(0), 10_000
    frame = pd.DataFrame(rng.poisson(0.02, (row_count, 40))).add_prefix("x")
    frame = frame.assign(
        item=rng.integers(80, size=row_count), click=rng.binomial(1, 0.004, row_count), p=1 / 80
    )
    for metrics in evaluate_agents(
        env=write_log(frame), agents={"a": LinUCB(alpha=0), "b": Uniform()}
    ).values():
        assert metrics["direct"]["mean"] == pytest.approx(0.004, abs=0.002) and metrics["rank"] == "1 to 2"
        for name in ESTIMATORS:
            assert 0 <= metrics[name]["low"] <= 0.004 <= metrics[name]["high"] and metrics[name]["mean"] >= 0


def test_estimates_on_user_log_equal_weighted_means(run):
    write_log(LOG)
    result = run("off_policy", *LOG_OVERRIDES, "agents=[linucb,uniform,thompson]", "figures=true")
    weights, uniform = 1 / 3 / LOG["p"], result.agents["uniform"]
    assert uniform["inverse_propensity"]["mean"] == pytest.approx((weights * LOG["click"]).mean())
    assert uniform["self_normalised"]["mean"] == pytest.approx(np.average(LOG["click"], weights=weights))
    assert uniform["effective_sample_size"] == pytest.approx(weights.sum() ** 2 / (weights**2).sum())
    assert [metrics["rank"] for metrics in result.agents.values()] == ["1", "3", "2"]
    assert result.facts["features"] == 4 and (result.folder / "figures" / "estimates.png").exists()


def test_frozen_random_policy_resamples_each_choice(run):
    frame = pd.DataFrame({"item": ["a", "b"] * 200, "click": 0, "p": 0.5})
    write_log(frame)
    actual = run(
        "off_policy", *LOG_OVERRIDES, "agents=[epsilon_greedy]", "agents.epsilon_greedy.epsilon=1"
    ).agents
    assert actual["epsilon_greedy"]["effective_sample_size"] == pytest.approx(400 / (1 + 1 / 32), rel=0.02)
    assert (
        actual["epsilon_greedy"]["doubly_robust"]["high"] > 0
    )  # zero observed clicks do not imply a rate of 0


@pytest.mark.parametrize(
    ("frame", "reason"),
    [
        (LOG.assign(p=1.0), "weights average 0.333, not 1"),
        (LOG.assign(p=LOG["p"] / 2), "propensities wrong"),
        (LOG.assign(p=np.where(LOG.index == 5, 1e-4, LOG["p"])), "an effective sample of 1,"),
        (LOG[:40], "overlap too poor"),
    ],
)
def test_poor_overlap_is_reported_instead_of_rank(run, frame, reason):
    write_log(frame)
    result = run("off_policy", *LOG_OVERRIDES, "agents=[uniform]")
    assert reason in result.table["rank"][0] and not result.tables.keys() & {"estimates", "differences"}
    assert not set(ESTIMATORS) & set(result.agents["uniform"])


def test_deterministic_logger_supports_no_other_policy(run):
    result = run("off_policy", "env.exploration=0", "agents=[linucb,uniform]", "figures=true")
    assert result.agents["linucb"]["effective_sample_size"] > MIN_EFFECTIVE_SAMPLE_SIZE
    assert all("overlap too poor" in rank for rank in result.table["rank"])


@pytest.mark.parametrize("propensity", [0, -0.1, 1.01])
def test_invalid_propensity_is_rejected(propensity):
    with pytest.raises(ConfigError, match=r"line 9: column 'p' holds .* above 0 and at most 1"):
        write_log(LOG.assign(p=np.where(LOG.index == 7, propensity, LOG["p"])))


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("folds=4", "must be odd"),
        ("agents=[exp3]", "exp3 can learn only from its own choices"),
        ("agents.linucb.pretrain=5", "other folds alone"),
        ("env.reward=p", "three different columns"),
        ("env.reward=age reward_model=logistic", r"reward_model: it assumes rewards in \[0, 1\]"),
    ],
)
def test_unsupported_config_is_rejected(run, override, message):
    write_log(LOG)
    with pytest.raises(ConfigError, match=message):
        run("off_policy", *LOG_OVERRIDES, *override.split())


class UnseededModel(RewardModel):
    def predict(self, memory, arm, features):
        return np.random.rand(), 1.0

    def update(self, memory, arm, features, reward):
        pass


def test_unseeded_reward_model_makes_every_estimate_unrepeatable(run):
    result = run("off_policy", env=write_log(LOG), agents=["uniform"], reward_model=UnseededModel())
    assert result.execution["agents"]["uniform"]["repeatable"] is False
