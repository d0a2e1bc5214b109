"""Rare bad runs: means and verdicts against exact values, and what screening must leave unchanged."""

import itertools
import runpy
from pathlib import Path

import numpy as np
import pytest
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st

import framework
from framework.bandits import runner
from framework.bandits.agents.greedy import Greedy
from framework.bandits.environments.stationary import Bernoulli
from framework.config.composer import Composer
from framework.config.job import make_job
from framework.experiments.bandits import bandit

run_study = runpy.run_path(str(Path(__file__).parents[3] / "scripts/coverage_study.py"))["run_study"]
COMMIT = "agents=[explore_then_commit]", "env.means=[0.7,0.3]", "agents.explore_then_commit.samples=20"
GREEDY = "env.means=[0.99,0.5]", "agents=[greedy,thompson]", "runs=100", "horizon=2000"


def create_experiment(name, *overrides):
    return make_job(Composer([]), [f"+exp={name}", *overrides]).experiment


def compute_commit_regret(best, other, samples, horizon):
    """Return the exact regret of exploring two Bernoulli arms `samples` times each, with ties split evenly."""
    joint = np.outer(
        *(scipy.stats.binom.pmf(np.arange(samples + 1), samples, mean) for mean in (best, other))
    )
    failure_probability = np.triu(joint, 1).sum() + np.trace(joint) / 2
    return (best - other) * (samples + failure_probability * (horizon - 2 * samples))


def test_intervals_cover_exact_regret_of_rare_wrong_commitments():
    """One run in 240 commits to the worse arm, so two samples in three have no such run."""
    experiment = create_experiment("bandit_bernoulli", *COMMIT, "horizon=2000")
    exact = compute_commit_regret(0.7, 0.3, 20, 2000)
    estimates = [
        run_study(experiment, 100, seed).agents["explore_then_commit"]["regret"] for seed in range(60)
    ]
    assert np.mean([estimate["low"] <= exact <= estimate["high"] for estimate in estimates]) >= 0.9
    means = [estimate["mean"] for estimate in estimates]
    assert abs(np.mean(means) - exact) < 3 * scipy.stats.sem(means) < 0.3


def test_gap_experiment_includes_rare_runs():
    experiment = create_experiment(
        "bandit_gap", COMMIT[0], COMMIT[2].replace("20", "12"), "gaps=2", "horizon=2000"
    )
    exact = compute_commit_regret(0.5, 0.0, 12, 2000)
    results = [run_study(experiment, 2000, seed) for seed in range(10)]
    assert all(result.tables["screening"]["screened_runs"][1] > 4000 for result in results)
    means = [result.agents["explore_then_commit"]["regret"]["mean"] for result in results]
    assert abs(np.mean(means) - exact / 2) < 3 * scipy.stats.sem(means)
    assert means == pytest.approx([result.curves["mean"].mean() for result in results])


def test_rare_failures_of_greedy_decide_the_verdict():
    experiment = create_experiment("bandit_bernoulli", *GREEDY)
    verdicts = {run_study(experiment, 100, seed).tables["differences"]["verdict"][0] for seed in range(10)}
    assert verdicts == {"thompson is better"}


def test_contextual_means_include_rare_failures():
    overrides = "env.means=[[0.99,0.5],[0.5,0.99]]", "agents=[tabular]", "agents.tabular.policy=greedy"
    experiment = create_experiment("contextual_tabular", *overrides, "horizon=1000")
    expected = run_study(experiment, 10_000, 99).runs["regret"]
    results = [run_study(experiment, 300, seed) for seed in range(5)]
    assert all(result.tables["screening"]["stratified"][0] for result in results)
    means = [result.agents["tabular"]["regret"]["mean"] for result in results]
    assert abs(np.mean(means) - expected.mean()) < 3 * np.hypot(scipy.stats.sem(means), expected.sem())
    assert results[0].tables["screening"]["worst_case_regret"][0] == pytest.approx(490)


def test_stratified_result_is_consistent_and_leaves_runs_unchanged(run):
    result = run("bandit_bernoulli", *GREEDY)
    regret, curves = result.agents["greedy"]["regret"], result.curves.query("agent == 'greedy'")
    unscreened = runner.play_block(Greedy(), Bernoulli(means=[0.99, 0.5]), 2000, 0, range(100))["outcomes"][0]
    assert result.runs.query("agent == 'greedy'")["regret"].tolist() == unscreened.tolist()
    assert unscreened.mean() < 2 < regret["low"]
    last_point = curves.query("metric == 'regret'").iloc[-1]
    assert dict(last_point[["mean", "low", "high", "n"]]) == pytest.approx(regret)
    pulls = result.tables["pulls"].query("agent == 'greedy'")["pulls"].to_numpy()
    assert pulls == pytest.approx([2000 - regret["mean"] / 0.49, regret["mean"] / 0.49])
    assert curves.query("metric == 'best_arm_rate'")["mean"].mean() == pytest.approx(pulls[0] / 2000)
    assert framework.load(result.folder).agents == result.agents
    assert run("bandit_bernoulli", *GREEDY, "agents=[greedy]").agents["greedy"] == result.agents["greedy"]


def test_extended_result_equals_fresh_result(run):
    run("bandit_bernoulli", *GREEDY, "output=extended")
    extended = run("bandit_bernoulli", *GREEDY, "output=extended", runs=200)
    assert extended.agents == run("bandit_bernoulli", *GREEDY, runs=200).agents


def test_agent_without_tail_keeps_sample_mean_and_width():
    result = run_study(create_experiment("bandit_bernoulli", "agents=[ucb1]"), 100, 0)
    regret, values = result.agents["ucb1"]["regret"], result.runs["regret"]
    low, high = scipy.stats.ttest_1samp(values, 0).confidence_interval()
    assert regret["mean"] == pytest.approx(values.mean())
    assert regret["high"] - regret["low"] < 1.1 * (high - low)


@pytest.mark.parametrize(("run_count", "max_ratio"), [(2000, 0.8), (10_000, 0.0)])
def test_screening_plays_a_bounded_number_of_rounds(monkeypatch, run_count, max_ratio):
    round_counts = []

    def play_block(agent, env, horizon, seed, runs):
        round_counts.append(horizon * len(runs))
        return runner.play_block(agent, env, horizon, seed, runs)

    def trace_regret(agent, env, horizon, seed, runs, checkpoints):
        round_counts.append(checkpoints[-1] * len(runs))
        return runner.trace_regret(agent, env, horizon, seed, runs, checkpoints)

    monkeypatch.setattr(bandit, "play_block", play_block)
    monkeypatch.setattr(bandit, "trace_regret", trace_regret)
    run_study(create_experiment("bandit_bernoulli", *GREEDY, "agents=[greedy]"), run_count, 0)
    assert 0 <= sum(round_counts) / (2000 * run_count) - 1 <= max_ratio


def test_trace_is_a_prefix_of_the_full_run():
    args, runs = (Greedy(), Bernoulli(means=[0.6, 0.5]), 100, 0), np.array([3, 70, 71, 199])
    full = runner.play_block(*args, range(200))["outcomes"][0]
    traces = runner.trace_regret(*args, runs, [10, 100])["regret"]
    assert traces[1].tolist() == full[runs].tolist()
    assert traces[0].tolist() == runner.trace_regret(*args, runs, [10])["regret"][0].tolist()


def test_verdict_is_about_most_runs_without_screening():
    result = run_study(create_experiment("bandit_bernoulli", *GREEDY, "agents=[greedy,ucb1]"), 9, 0)
    assert result.tables["differences"]["verdict"][0].startswith("greedy is better in most runs; about")


def test_simple_regret_of_zero_in_every_run_has_an_upper_bound():
    experiment = create_experiment("bandit_bernoulli", *GREEDY, "agents=[ucb1]", "+metric=simple_regret")
    expected = 0.49 * scipy.stats.binomtest(0, 100).proportion_ci().high
    assert run_study(experiment, 100, 0).agents["ucb1"]["simple_regret"]["high"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("env.means=[0.9,0.8,0.2] agents=[ucb1]", 7),
        ("env=switching env.means=[0.9,0.2] env.period=3 agents=[ucb1]", 7),
        ("env=edge_list env.path=roads.csv agents=[path_greedy]", 40),
    ],
)
def test_worst_case_regret_of_ten_rounds(overrides, expected):
    Path("roads.csv").write_text("from,to,cost\na,b,2\nb,c,3\na,c,1\n")
    result = run_study(create_experiment("bandit_bernoulli", *overrides.split(), "horizon=10"), 2, 0)
    assert result.tables["screening"]["worst_case_regret"][0] == pytest.approx(expected)


@settings(max_examples=15)
@given(st.floats(0.01, 1), st.sampled_from([2, 3, 12, 40]), st.integers(1, 200), st.integers(0, 99))
def test_no_bound_is_outside_the_possible_range(gap, run_count, horizon, seed):
    overrides = f"env.means=[1,{1 - gap}]", "agents=[greedy,ucb1]", f"horizon={horizon}"
    result = run_study(create_experiment("bandit_bernoulli", *overrides), run_count, seed)
    tolerance = 1 + 1e-12
    maxima = {"regret": gap * horizon, "reward": horizon, "best_arm_rate": 1, "simple_regret": gap}
    for metrics, (name, maximum) in itertools.product(result.agents.values(), maxima.items()):
        assert (
            0 <= metrics[name]["low"] <= metrics[name]["mean"] <= metrics[name]["high"] <= maximum * tolerance
        )
    curve, pulls = result.curves.query("metric == 'regret'"), result.tables["pulls"]
    assert (curve["low"] >= 0).all() and (curve["high"] <= gap * curve["step"] * tolerance).all()
    assert (pulls["pulls_low"] >= 0).all() and (pulls["pulls_high"] <= horizon).all()
    limits = result.tables["differences"][["difference_low", "difference_high"]]
    assert limits.abs().max(axis=None) <= gap * horizon * tolerance
