"""The rewards of stationary and nonstationary bandits, their regret, and delayed feedback."""

import math

import numpy as np
import pytest
from scipy import stats
from support.bandits import (
    BetaLoggingBandit,
    FixedArm,
    play_runs,
    record_run,
)

from framework import Policy, Random
from framework.bandits.agents.uniform import Uniform
from framework.bandits.environments.nonstationary import Drifting, DriftingGaussian, Switching
from framework.bandits.environments.stationary import Bernoulli, Gaussian, LogNormal
from framework.core.index_policies.ucb1 import UCB1


@pytest.mark.parametrize(
    ("env", "prior", "rewards"),
    [
        (Gaussian(sd=2, prior_mean=1, prior_sd=3), stats.norm(1, 3), stats.norm(4, 2)),
        (
            LogNormal(sd=0.5, prior_mean=1, prior_sd=2),
            stats.lognorm(2, scale=math.exp(1.125)),
            stats.lognorm(0.5, scale=4 * math.exp(-0.125)),
        ),
        (Bernoulli(prior_a=2, prior_b=5), stats.beta(2, 5), None),
    ],
)
def test_means_and_rewards_match_distributions(env, prior, rewards):
    assert stats.kstest(play_runs(FixedArm(), env, 1, 200).means.ravel(), prior.cdf).pvalue > 1e-3
    rng = Random.from_key(0)
    assert (
        not rewards or stats.kstest([env.reward(0, 4.0, rng) for _ in range(2000)], rewards.cdf).pvalue > 1e-3
    )


def test_agents_share_common_random_numbers():
    (arms, rewards), (other_arms, other_rewards) = (
        record_run(agent, 150, BetaLoggingBandit) for agent in (UCB1(), Uniform())
    )
    assert not np.array_equal(arms, other_arms) and len(set(rewards)) == 150
    for arm in range(5):
        shared = list(zip(rewards[arms == arm], other_rewards[other_arms == arm], strict=False))
        assert len(shared) > 5 and all(reward == other_reward for reward, other_reward in shared)


def test_runs_have_distinct_random_streams():
    totals = [play_runs(FixedArm(), Gaussian(means=[0]), 1, 500, seed).outcomes[1] for seed in (0, 1, 2)]
    assert len(np.unique(totals)) == 1500


def test_nonstationary_regret_is_to_best_arm_of_each_round():
    recorder = play_runs(FixedArm(), Switching(means=[0.9, 0.5, 0.2], period=10), 35)
    # Arm 0 has 0.9, 0.2, 0.5 and 0.9 in turn. The best single arm would leave a regret of 0.
    assert recorder.outcomes[[0, 2], 0] == pytest.approx([10 * 0.7 + 10 * 0.4, 15 / 35])


def test_drift_has_expected_scale_and_stays_in_unit_interval():
    walked = play_runs(FixedArm(), DriftingGaussian(means=[0] * 40, drift=0.5), 10, 10).means
    assert stats.kstest(walked.ravel(), stats.norm(0, 0.5 * 3).cdf).pvalue > 1e-3
    reflected = play_runs(FixedArm(), Drifting(means=[0] * 40, drift=1), 5, 10).means
    assert stats.kstest(reflected.ravel(), "uniform").pvalue > 1e-3
    assert np.array_equal(
        reflected, play_runs(FixedArm(arm=3), Drifting(means=[0] * 40, drift=1), 5, 10).means
    )


@pytest.mark.parametrize("delay", [0, 1, 5, 99])
@pytest.mark.parametrize("batch", [1, 4, 99])
def test_delayed_feedback_arrives_on_schedule(delay, batch):
    observations = []

    class ObservingPolicy(Policy):
        def choose(self, history, rng):
            observations.append((history.t, history.observed, history.pulls.sum()))
            return 0

    play_runs(ObservingPolicy(), Bernoulli(delay=delay, batch=batch), 20)
    expected_counts = [max(0, t // batch * batch - delay) for t in range(20)]
    assert observations == list(zip(range(20), expected_counts, expected_counts, strict=True))
