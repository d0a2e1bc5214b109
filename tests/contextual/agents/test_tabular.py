"""Bandit agents in contextual environments, and their support for pre-training."""

import numpy as np
import pytest
from scipy import stats
from support.contextual import ENVIRONMENTS, compute_regrets, copy_interpreted, play_run

from framework import Policy
from framework.bandits.agents.bayes_optimal import BayesOptimal
from framework.bandits.agents.epsilon_greedy import EpsilonGreedy
from framework.bandits.agents.exp3 import Exp3
from framework.bandits.agents.explore_then_commit import ExploreThenCommit
from framework.bandits.agents.sliding_window_ucb import SlidingWindowUCB
from framework.bandits.agents.tsallis_inf import TsallisINF
from framework.bandits.agents.uniform import Uniform
from framework.contextual.agents.tabular import ContextBlind, Tabular
from framework.contextual.environments.discrete_contexts import DiscreteContexts
from framework.contextual.runner import play_block
from framework.core.errors import ComponentError, ConfigError
from framework.core.index_policies.thompson import Thompson
from framework.core.index_policies.ucb1 import UCB1


@pytest.mark.parametrize(("policy", "exact"), [(UCB1(), 2.451476), (Thompson(), 1.860925)])
def test_context_blind_policy_has_exact_bandit_regret(policy, exact):
    actual = compute_regrets(policy, DiscreteContexts(means=[[0.9, 0.8]] * 2), 60, 8000)
    assert actual.mean() == pytest.approx(exact, abs=4 * stats.sem(actual))


def test_each_context_has_independent_ucb1():
    batch, statistics = play_run(Tabular(), DiscreteContexts(), 400), np.zeros((3, 2, 3))
    for group, arm, rewards in zip(batch.groups, batch.arms, batch.rewards, strict=True):
        pulls, totals = statistics[group]
        if pulls.all():
            index = totals / pulls + np.sqrt(2 * np.log(pulls.sum()) / pulls)
            assert index[arm] == pytest.approx(index.max())
        else:
            assert pulls[arm] == 0
        statistics[group, :, arm] += 1, rewards[arm]


@pytest.mark.parametrize(
    "policy",
    [EpsilonGreedy(), SlidingWindowUCB(window=60), ExploreThenCommit(samples=5), Exp3(), BayesOptimal()],
    ids=lambda policy: policy.config_name,
)
def test_any_bandit_policy_learns_each_context(policy):
    env, agent = DiscreteContexts(means=[[1, 0], [0, 1]]), copy_interpreted(Tabular(policy=policy))
    assert compute_regrets(agent, env, 120, 1)[0] < 30  # a context-blind policy has regret 60


def test_context_blind_uniform_is_uniform_over_available_arms():
    batch = play_run(Uniform(), ENVIRONMENTS[0], 4000)
    assert batch.available[np.arange(4000), batch.arms].all()
    first = batch.arms == batch.available.argmax(axis=1)
    assert first.mean() == pytest.approx((1 / batch.available.sum(axis=1)).mean(), abs=0.025)


class RewardCounter(Policy):
    def choose(self, history, rng):
        history.note[0] = 0.5
        return 0

    def update(self, history, arm, reward):
        history.memory[arm] += reward / self.get_probability(history)

    def get_probability(self, history):
        return 1.0


class IndirectNoteReader(RewardCounter):
    def get_probability(self, history):
        return history.note[0]


class LateNoteReader(RewardCounter):
    def get_probability(self, history):
        return history.note[0] if history.observed > 50 else 1.0


@pytest.mark.parametrize("policy", [Exp3(), TsallisINF(), IndirectNoteReader()])
def test_policy_that_reads_note_cannot_be_pretrained(policy):
    with pytest.raises(ConfigError, match="can learn only from its own choices"):
        ContextBlind(policy=policy).check_pretraining_support()


def test_note_read_after_probe_fails_run():
    def run_policy(policy):
        agent = ContextBlind(policy=policy, pretrain=100)
        agent.check_pretraining_support()
        return play_block(agent, DiscreteContexts(), 5, 0, range(1))

    assert run_policy(RewardCounter())["pulls"].any()
    with pytest.raises(ComponentError, match=r"in pre-training.*NaN"):
        run_policy(LateNoteReader())
