"""The contextual loop: compiled against interpreted, batching, recording and pre-training."""

import numpy as np
import pytest
from support.contextual import ENVIRONMENTS, copy_interpreted, generate_batch, play_run

from framework.bandits.agents.uniform import Uniform
from framework.contextual import kernel_drivers
from framework.contextual.agents.gaussian_process import GPThompson
from framework.contextual.agents.inverse_gap import InverseGapWeighting
from framework.contextual.agents.linear_thompson import LinearThompson
from framework.contextual.agents.linucb import Linear, LinUCB
from framework.contextual.agents.logistic import LogisticThompson
from framework.contextual.agents.tabular import ContextBlind, Tabular
from framework.contextual.environments.digits import Digits
from framework.contextual.environments.linear import LinearRewards
from framework.contextual.environments.portfolio import Portfolio
from framework.contextual.runner import play_block


def are_arrays_equal(first, second):
    return all(np.array_equal(first[name], second[name]) for name in first)


@pytest.mark.parametrize("env", ENVIRONMENTS, ids=lambda env: env.config_name)
def test_compiled_environment_matches_interpreted(env):
    assert are_arrays_equal(
        generate_batch(env, 12, first=-12).get_field_values(),
        generate_batch(copy_interpreted(env), 12, first=-12).get_field_values(),
    )


@pytest.mark.parametrize(
    "agent",
    [
        LinUCB(delta=0.1, pretrain=5),
        LinearThompson(),
        LogisticThompson(),
        GPThompson(),
        InverseGapWeighting(model=Linear()),
        ContextBlind(policy=Uniform()),
        Tabular(),
    ],
    ids=lambda agent: agent.config_name,
)
def test_compiled_agent_matches_interpreted(agent):
    for env in [ENVIRONMENTS[2]] if agent.config_name == "tabular" else [ENVIRONMENTS[2], ENVIRONMENTS[5]]:
        assert are_arrays_equal(
            *(play_block(each, env, 25, 0, range(2)) for each in (agent, copy_interpreted(agent)))
        )


def test_run_is_independent_of_block_and_batch_size(monkeypatch):
    def outcomes(runs):
        return play_block(LinearThompson(pretrain=20), Portfolio(), 150, 3, runs)["outcomes"]

    block_outcomes = outcomes(range(4))
    monkeypatch.setattr(kernel_drivers, "_MAX_BATCH_ROUNDS", 7)
    assert block_outcomes[:, 2:].tolist() == outcomes(range(2, 4)).tolist()
    assert len(set(block_outcomes[0])) == 4


def test_recorded_metrics_match_played_rounds():
    env, rounds = ENVIRONMENTS[0], np.arange(300)
    batch, block = play_run(LinUCB(), env, 300), play_block(LinUCB(), env, 300, 0, range(1))
    gaps = np.where(batch.available, batch.means, -np.inf).max(axis=1) - batch.means[rounds, batch.arms]
    rewards = batch.rewards[rounds, batch.arms]
    np.testing.assert_allclose(block["outcomes"][:, 0], [gaps.sum(), rewards.sum(), (gaps == 0).mean()])
    np.testing.assert_allclose(block["regret"][1], gaps.cumsum()[2::3])
    np.testing.assert_allclose(block["best_arm_rate"][1], (gaps == 0).reshape(-1, 3).mean(axis=1))
    np.testing.assert_allclose(
        block["rolling_reward"][1], [rewards[max(0, t - 100) : t].mean() for t in range(3, 301, 3)]
    )
    assert block["pulls"][1].tolist() == np.bincount(batch.arms, minlength=9).tolist()


@pytest.mark.parametrize("env", [LinearRewards(), Portfolio(), Digits()], ids=lambda env: env.config_name)
def test_pretraining_lowers_regret_and_preserves_scored_rounds(env):
    cold, warm = (play_block(LinUCB(pretrain=samples), env, 200, 0, range(20)) for samples in (0, 1500))
    assert warm["regret"][1, -1] < 0.8 * cold["regret"][1, -1] and warm["pulls"][1].sum() == pytest.approx(
        200
    )
    assert are_arrays_equal(
        *(play_block(ContextBlind(policy=Uniform(), pretrain=n), env, 50, 0, range(2)) for n in (0, 9))
    )
