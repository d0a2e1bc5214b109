"""Each agent's choices against its definition, replayed from the log of a run."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special, stats
from support.bandits import (
    BetaLoggingBandit,
    LoggingBandit,
    as_interpreted,
    assert_mean_close,
    compute_regrets,
    play_runs,
    record_run,
)

from framework import Random, Rule
from framework.bandits.agents.bayes_ucb import compute_upper_quantile
from framework.bandits.agents.exp3 import Exp3
from framework.bandits.agents.explore_then_commit import ExploreThenCommit
from framework.bandits.agents.gittins import Gittins, compute_gittins_index
from framework.bandits.agents.sequential_halving import SequentialHalving
from framework.bandits.agents.tsallis_inf import TsallisINF
from framework.bandits.environments.adversarial import Adversary
from framework.bandits.environments.stationary import Bernoulli, LogNormal
from framework.config.registry import get_builtin_classes
from framework.core.index_policies.kl_ucb import compute_kl_upper_bound
from framework.core.index_policies.rule import Arm, BanditAgent, Step
from framework.core.jit.kernel import Kernel

AGENTS = get_builtin_classes(BanditAgent)
HORIZON = 90


def solve_kl_bound(mean, level):
    def compute_residual(q):
        return special.rel_entr(mean, q) + special.rel_entr(1 - mean, 1 - q) - level

    upper_limit = 1 - 1e-15
    return (
        1.0
        if mean >= upper_limit or compute_residual(upper_limit) < 0
        else optimize.brentq(compute_residual, mean, upper_limit, xtol=1e-14)
    )


# Each index as a function of an arm's rewards and the number of completed rounds.
INDICES = {
    "greedy": lambda r, t: r.mean(),
    "ucb1": lambda r, t: r.mean() + math.sqrt(2 * math.log(t) / len(r)),
    "ucb": lambda r, t: r.mean() + math.sqrt(math.log(t) / (2 * len(r))),
    "ucb_tuned": lambda r, t: (
        r.mean() + math.sqrt(math.log(t) / len(r) * min(0.25, r.var() + math.sqrt(2 * math.log(t) / len(r))))
    ),
    "moss": lambda r, t: r.mean() + math.sqrt(max(0, math.log(HORIZON / (5 * len(r)))) / len(r)),
    "kl_ucb": lambda r, t: solve_kl_bound(r.mean(), math.log(t) / len(r)),
    "greedy_beta": lambda r, t: (1 + r.sum()) / (2 + len(r)),
    "bayes_ucb": lambda r, t: special.betaincinv(1 + r.sum(), 1 + len(r) - r.sum(), t / (t + 1)),
}


def assert_argmax(chosen, indices):
    assert indices[chosen] >= max(indices) - 1e-7, (chosen, indices)


@pytest.mark.parametrize("name", INDICES)
@pytest.mark.parametrize(
    ("env_class", "delay", "batch"), [(LoggingBandit, 0, 1), (BetaLoggingBandit, 0, 1), (LoggingBandit, 2, 3)]
)
def test_chosen_arm_has_maximum_index(name, env_class, delay, batch):
    """This covers forced pulls, the first reward, and the growth of the indices of arms that are not pulled."""
    arms, rewards = record_run(AGENTS[name](), HORIZON, env_class, delay=delay, batch=batch)
    has_forced_pulls = name not in ("greedy_beta", "bayes_ucb")
    for t, chosen in enumerate(arms):
        observed_count = max(0, t // batch * batch - delay)
        rewards_by_arm = [rewards[:observed_count][arms[:observed_count] == arm] for arm in range(5)]
        assert_argmax(
            chosen,
            [INDICES[name](r, t) if len(r) or not has_forced_pulls else math.inf for r in rewards_by_arm],
        )


@pytest.mark.parametrize(
    ("agent", "compute_weight"),
    [
        (AGENTS["sliding_window_ucb"](window=17), lambda age: 1.0 * (age < 17)),
        (AGENTS["discounted_ucb"](discount=0.93), lambda age: 0.93**age),
    ],
)
def test_nonstationary_ucb_matches_definition(agent, compute_weight):
    arms, rewards = record_run(agent, 200, BetaLoggingBandit)
    for t in range(1, 200):
        weights = compute_weight(np.arange(t)[::-1])
        pulls, totals = (np.bincount(arms[:t], each, 5) for each in (weights, weights * rewards[:t]))
        bonus = math.log(weights.sum()) / 2
        assert_argmax(
            arms[t],
            [s / n + math.sqrt(bonus / n) if n else math.inf for n, s in zip(pulls, totals, strict=True)],
        )


@pytest.mark.parametrize("delay", [0, 3])
@pytest.mark.parametrize("run", range(3))
def test_gittins_chooses_maximum_index(delay, run):
    agent, index = Gittins(discount=0.7), Kernel(compute_gittins_index)
    arms, rewards = record_run(agent, 50, run=run, delay=delay)
    buffers = np.zeros((2, agent.depth + 3))
    for t, chosen in enumerate(arms):
        observed_count = max(0, t - delay)
        wins, losses = (
            1.0 + np.bincount(arms[:observed_count], each[:observed_count], 5)
            for each in (rewards, 1 - rewards)
        )
        assert_argmax(
            chosen, [index(a, b, 0.7, agent.depth, *buffers) for a, b in zip(wins, losses, strict=True)]
        )


@given(st.floats(0, 1), st.floats(1e-9, 50))
def test_kl_bound_solves_its_equation(mean, level):
    assert compute_kl_upper_bound(mean, level) == pytest.approx(solve_kl_bound(mean, level), abs=1e-9)


@given(st.floats(0, 7), st.floats(0, 7), st.floats(0.302, 9))
def test_beta_quantile_matches_scipy(log_a, log_b, log_rounds):
    a, b, tail = 10**log_a, 10**log_b, 10**-log_rounds
    assert compute_upper_quantile(a, b, tail) == pytest.approx(special.betainccinv(a, b, tail), abs=1e-9)


def compute_exp3_probabilities(losses, t):
    return special.softmax(-math.sqrt(2 * math.log(5) / (5 * HORIZON)) * losses)


def compute_tsallis_probabilities(losses, t):
    losses = losses - losses.min()
    x = optimize.brentq(lambda x: ((t + 1) / (losses + x) ** 2).sum() - 1, 0.5, 1e4)
    return (t + 1) / (losses + x) ** 2


@pytest.mark.parametrize(
    ("base", "compute_probabilities"),
    [(Exp3, compute_exp3_probabilities), (TsallisINF, compute_tsallis_probabilities)],
)
@pytest.mark.parametrize("delay", [0, 4])
def test_sampling_probabilities_match_papers(base, compute_probabilities, delay):
    probabilities = []

    class Instrumented(base):
        def choose(self, history, rng):
            arm = super().choose(history, rng)
            probabilities.append(1 / history.note[0])
            return arm

    arms, rewards = record_run(Instrumented(), HORIZON, BetaLoggingBandit, delay=delay)
    for t, arm in enumerate(arms):
        observed_count = max(0, t - delay)
        losses = np.bincount(arms[:observed_count], ((1 - rewards) / probabilities)[:observed_count], 5)
        assert probabilities[t] == pytest.approx(compute_probabilities(losses, t)[arm], rel=1e-6)


@pytest.mark.parametrize("pattern", ["phases", "late_leader"])
@pytest.mark.parametrize("arms", [2, 7])
def test_exp3_satisfies_regret_bound(pattern, arms):
    actual = compute_regrets(Exp3(), Adversary(pattern=pattern, arms=arms), 5000, 100)
    assert actual.mean() < math.sqrt(2 * 5000 * arms * math.log(arms))


@pytest.mark.parametrize("agent", [Exp3(rate=1e300), Exp3(rate=30), TsallisINF()])
def test_weights_stay_finite_and_probabilities_valid(agent):
    class Instrumented(type(agent)):
        def update(self, history, arm, reward):
            super().update(history, arm, reward)
            assert np.isfinite(history.memory).all() and 1 - 1e-9 <= history.note[0] < math.inf

    assert (
        play_runs(Instrumented(**agent.get_field_values()), Bernoulli(means=[0, 0, 0.01]), 1000).pulls.sum()
        == 1000
    )


@pytest.mark.parametrize("name", [name for name in AGENTS if not name.startswith("path_")])
def test_ties_are_broken_uniformly(name):
    env = LogNormal(means=[1] * 3, sd=0) if name == "thompson_lognormal" else Bernoulli(means=[0] * 3)
    agent = AGENTS[name](**{"gittins": {"discount": 0.3}}.get(name, {}))
    pulls = play_runs(as_interpreted(agent), env, 7 if name == "sequential_halving" else 4, 90).pulls
    for arm in range(3):
        assert_mean_close(pulls[:, arm], pulls.mean())


def test_ties_across_mask_words_are_broken_uniformly():
    pulls = play_runs(AGENTS["ucb1"](), Bernoulli(means=[0.5] * 203), 2, 20_000).pulls
    assert pulls.max() == 1 and stats.chisquare(pulls.sum(axis=0)).pvalue > 1e-3


def test_best_arm_is_found_at_any_index():
    for best in (0, 63, 64, 130, 202):
        means = [float(arm == best) for arm in range(203)]
        assert (compute_regrets(AGENTS["ucb1"](c=0), Bernoulli(means=means), 300, 3) == 202).all()


def test_epsilon_decays():
    agent = as_interpreted(AGENTS["epsilon_greedy"](epsilon=0.8, decay=5, initial=0.5))
    first, last = (compute_regrets(agent, Bernoulli(means=[1, 0]), horizon, 300) for horizon in (1, 20))
    assert_mean_close(last - first, sum(0.8 * min(1, 5 / n) / 2 for n in range(2, 21)))


def test_thompson_normal_samples_posterior():
    agent, rng = AGENTS["thompson_normal"](sd=2, prior_mean=1, prior_sd=0.5), Random.from_key(0)
    draws = [agent.index(Arm(6, 21, 3.5, 0, 0), Step(9, 0, 0, 2, 9), rng) for _ in range(3000)]
    precision = 1 / 0.5**2 + 6 / 2**2
    assert (
        stats.kstest(draws, stats.norm((1 / 0.5**2 + 21 / 2**2) / precision, precision**-0.5).cdf).pvalue
        > 1e-3
    )


def test_thompson_lognormal_equals_thompson_normal_on_logarithms():
    class LogRewards(LogNormal):
        rewards = "any"

        def reward(self, arm, mean, rng):
            return math.log(super().reward(arm, mean, rng))

    direct = play_runs(as_interpreted(AGENTS["thompson_lognormal"]()), LogNormal(arms=3), 60, 3)
    assert np.array_equal(
        direct.pulls, play_runs(AGENTS["thompson_normal"](), LogRewards(arms=3), 60, 3).pulls
    )


def test_explore_then_commit_matches_closed_form_regret():
    wins = np.outer(stats.binom.pmf(range(11), 10, 0.6), stats.binom.pmf(range(11), 10, 0.5))
    failure_probability = np.triu(wins, 1).sum() + np.trace(wins) / 2
    actual = compute_regrets(ExploreThenCommit(samples=10), Bernoulli(means=[0.6, 0.5]), 100, 50_000)
    assert_mean_close(actual, 0.1 * (10 + 80 * failure_probability))


@pytest.mark.parametrize("run", range(4))
def test_sequential_halving_keeps_better_half_of_each_phase(run):
    arms, rewards = record_run(SequentialHalving(), 64, BetaLoggingBandit, run)
    active_arms, start = list(range(5)), 0
    while len(active_arms) > 1:
        phase = slice(start, start + 21 // len(active_arms) * len(active_arms))
        assert sorted(arms[phase]) == sorted(active_arms * (21 // len(active_arms)))
        active_arms.sort(key=lambda arm: -rewards[phase][arms[phase] == arm].mean())
        active_arms, start = active_arms[: (len(active_arms) + 1) // 2], phase.stop
    assert set(arms[start:]) == set(active_arms)


def test_rule_dependencies_are_detected_conservatively():
    def detect_dependencies(index):
        rule = type("Mine", (Rule,), {"index": index})()
        return rule.reads_variance, rule.reads_time, rule.uses_rng

    assert detect_dependencies(lambda self, arm, step, rng: arm.mean + step.horizon) == (False, False, False)
    assert detect_dependencies(lambda self, a, s, r: a.variance * s.log_t) == (True, True, False)
    assert detect_dependencies(lambda self, arm, step, rng: arm[3] + max(step)) == (True, True, False)
    assert detect_dependencies(lambda self, arm, step, rng: arm.mean + rng.random()) == (False, True, True)
    assert detect_dependencies(lambda self, arm, step, rng: (lambda: arm.variance + step.t)()) == (
        True,
        True,
        False,
    )
    assert detect_dependencies(lambda self, *arguments: 0) == (True, True, True)
