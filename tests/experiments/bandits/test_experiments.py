"""The experiments, their tables and figures, the coverage of their intervals, and their config errors."""

import math
from pathlib import Path

import numpy as np
import pytest
from support.bandits import compute_regrets

import framework
from framework.app.report import rebuild_report
from framework.bandits.environments.stationary import Bernoulli
from framework.core import component
from framework.core.errors import RegretlabError
from framework.core.index_policies.thompson import Thompson
from framework.core.index_policies.ucb1 import UCB, UCB1
from framework.core.index_policies.ucb_tuned import UCBTuned
from framework.statistics.intervals import MeanEstimator, estimate_mean
from framework.statistics.paired_tests import UNDECIDED, compute_paired_differences

DEFAULT_FIGURES = {"regret", "best_arm_rate", "spread", "pulls"}
SMALL_CASES = {  # overrides, and the figures where no other experiment draws them in the same way
    "bandit_bernoulli": ([], None),
    "bandit_dithering": ([], None),
    "bandit_posteriors": ([], DEFAULT_FIGURES | {"posteriors"}),
    "bandit_gap": (["gaps=3"], {"regret_by_gap"}),
    "bandit_bayes": (["agents.gittins.discount=0.5"], None),
    "bandit_ab_test": (["env.batch=4"], None),
    "bandit_adversarial": ([], DEFAULT_FIGURES - {"best_arm_rate"}),
    "bandit_drift": ([], None),
    "bandit_paths": (["env.stages=4"], None),
    "bandit_testbed": ([], None),
}


@pytest.fixture
def interpreted(monkeypatch):
    monkeypatch.setattr(component, "_is_class_compiled", lambda cls: False)


def test_cases_cover_all_experiments():
    assert {path.stem for path in Path(__file__).parents[3].glob("conf/exp/bandit_*")} == set(SMALL_CASES)


@pytest.mark.parametrize("name", SMALL_CASES)
def test_experiment_writes_result_and_figures(run, interpreted, name):
    overrides, figures = SMALL_CASES[name]
    result = run(name, "runs=3", "horizon=12", *overrides, f"figures={bool(figures)}")
    loaded = framework.load(result.folder)
    assert loaded.agents == result.agents and len(loaded.runs) == 3 * len(result.agents)
    assert result.facts["regret_against"] in result.report.title
    expected = {f"{figure}.{kind}" for figure in figures or () for kind in ("png", "pdf")}
    assert {path.name for path in result.folder.glob("figures/*")} == expected
    assert {path.suffix for path in result.folder.glob("tables/differences.*")} == {".csv", ".md", ".tex"}


def test_report_regenerates_files_of_single_run(run, interpreted):
    directory = run("bandit_testbed", "runs=1", "horizon=1").folder
    (directory / "tables/summary.md").unlink()
    rebuild_report(directory, None)
    assert (directory / "tables/summary.md").exists() and {
        path.stem for path in directory.glob("figures/*")
    } == DEFAULT_FIGURES


def test_metrics_agree_with_runs(run):
    result = run("bandit_bernoulli", "agents=[ucb1,thompson]", "runs=5000", "horizon=250")
    for label, rows in result.runs.groupby("agent"):
        actual, curves = result.agents[label], result.curves[result.curves["agent"] == label]
        last_point = curves[curves["metric"] == "regret"].iloc[-1]
        assert last_point["step"] == 250 and dict(last_point[["mean", "low", "high", "n"]]) == pytest.approx(
            actual["regret"]
        )
        pulls = result.tables["pulls"].query("agent == @label")["pulls"].to_numpy()
        assert pulls @ [0, 0.1, 0.2] == pytest.approx(actual["regret"]["mean"])
        rate = curves[curves["metric"] == "best_arm_rate"]
        assert np.diff([0, *rate["step"]]) @ rate["mean"] == pytest.approx(pulls[0])
        assert actual["best_arm_rate"]["mean"] == pytest.approx(pulls[0] / 250)
        spread = actual["regret_spread"]
        assert spread["worst"] == rows["regret"].max() == rows["regret"].iloc[spread["worst_run"]]
        assert set(rows["simple_regret"].round(9)) == {0, 0.1, 0.2}
    [pair] = result.tables["differences"].itertuples()
    assert pair.verdict == "thompson is better" and pair.difference_low > 0


def test_gap_experiment_equals_bandit_experiment_at_each_gap(run):
    result = run("bandit_gap", "agents=[ucb1]", "gaps=3", "runs=5000", "horizon=40")
    regrets_by_gap = np.array(
        [compute_regrets(UCB1(), Bernoulli(means=[0.5, mean]), 40, 5000) for mean in (0.5, 0.25, 0)]
    )
    highs = [MeanEstimator.from_values(values).compute_estimate()["high"] for values in regrets_by_gap]
    assert list(result.curves["high"]) == pytest.approx(highs)
    average = MeanEstimator.from_values(regrets_by_gap.mean(axis=0)).compute_estimate()
    assert result.agents["ucb1"]["regret"] == pytest.approx(average)
    assert result.agents["ucb1"]["worst_regret"]["mean"] == pytest.approx(regrets_by_gap.mean(axis=1).max())


def test_posteriors_match_shown_run(run):
    result = run("bandit_posteriors", "runs=4", "horizon=100", "shown_run=2")
    last = result.tables["posteriors"].query("agent == 'thompson' and step == 100")
    assert last["a"].sum() - 3 == result.runs.query("agent == 'thompson' and run == 2")["reward"].item()
    assert last["a"].sum() + last["b"].sum() == 106


def test_identical_agents_are_undecided(run):
    result = run("bandit_bernoulli", "runs=200", "horizon=50", agents={"a": "thompson", "b": "thompson"})
    assert list(result.tables["differences"]["verdict"]) == [UNDECIDED]


@pytest.mark.parametrize("runs", [30, 200])
def test_intervals_cover_exact_regrets_and_differences(runs):
    exact, trials = {UCB1: 4.008430, UCB: 2.884482, UCBTuned: 2.535339, Thompson: 3.096463}, 600
    regrets_by_rule = {
        rule: compute_regrets(rule(), Bernoulli(means=[0.5, 0.3]), 60, runs * trials) for rule in exact
    }
    coverage_count = simultaneous_count = 0
    for trial in range(trials):
        values = {rule: actual[trial * runs : (trial + 1) * runs] for rule, actual in regrets_by_rule.items()}
        interval = estimate_mean(values[Thompson])
        coverage_count += interval["low"] <= exact[Thompson] <= interval["high"]
        simultaneous_count += all(
            row["difference_low"] <= exact[row["agent"]] - exact[row["versus"]] <= row["difference_high"]
            for row in compute_paired_differences(values, "min")
        )
    tolerance = 3 * math.sqrt(0.95 * 0.05 / trials)
    assert (
        abs(coverage_count / trials - 0.95) < tolerance
        and 0.95 - tolerance < simultaneous_count / trials < 0.99
    )


def test_common_random_numbers_reduce_variance_of_difference():
    one, other = (compute_regrets(rule(), Bernoulli(means=[0.5, 0.3]), 200, 2000) for rule in (UCB1, UCB))
    assert np.var(one - other) < (np.var(one) + np.var(other)) / 3


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("env.means=[0.5,1.2]", r"env.means: .* less than or equal to 1 \(see 1.2\)"),
        ("env.means=[0.5,nan]", "env.means: .*nan"),
        ("env.means=[]", "env.means: needs from 1"),
        ("env.means=null env.arms=0", "env.arms: 0"),
        ("env.arms=10", "env.means=null"),
        ("runs=0", "runs: 0"),
        ("horizon=0", "horizon: 0"),
        ("env.delay=-1", "env.delay"),
        ("env=gaussian agents=[thompson]", r"thompson assumes rewards in \[0, 1\], and gaussian pays"),
        ("env=lognormal agents=[kl_ucb]", "kl_ucb assumes"),
        ("env=gaussian agents=[bayes_ucb]", "bayes_ucb assumes"),
        ("env=drifting_gaussian agents=[exp3]", "exp3 assumes"),
        ("agents=[thompson_lognormal]", "assumes rewards above 0"),
        ("agents=[bayes_optimal]", "with 3 arms bayes_optimal takes a horizon of up to 62"),
        ("agents=[bayes_optimal] env.means=[0.5,0.4]", "up to 219"),
        ("agents=[bayes_optimal] horizon=5 env.batch=2", "needs each reward at once"),
        ("agents=[sequential_halving] horizon=5", "at least 6"),
        ("agents=[explore_then_commit] agents.explore_then_commit.samples=200", "more than the horizon"),
        ("agents=[path_greedy]", "path_greedy chooses paths, and bernoulli has arms"),
        ("env=binomial_bridge", "Use a path_ agent"),
        ("env=binomial_bridge env.stages=5", "is odd"),
        ("env=adversarial +metric=simple_regret", "no simple regret"),
    ],
)
def test_invalid_config_error_names_cause(run, overrides, message):
    with pytest.raises(RegretlabError, match=message):
        run("bandit_bernoulli", *overrides.split())
    assert not Path("outputs").exists()


@pytest.mark.parametrize("rule", ["ucb1", "ucb_tuned", "kl_ucb", "thompson"])
def test_rules_work_as_tree_policies(run, interpreted, rule):
    """Only the fourth column stops three in a row."""
    overrides = f"agents.uct.selection={rule}", "agents.uct.simulations=120", "env.width=4", "env.height=4"
    actual = run("mcts_analyse", "agents=[uct]", "position=41424", *overrides).agents["uct"]
    assert actual["move"] == 4 and actual["visits"] > 50
