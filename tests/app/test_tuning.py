"""`tune=true`: the trials that a sweep runs, and the settings that it selects."""

from pathlib import Path

import numpy as np
import pytest

import framework
from framework.reporting.figures.sensitivity import plot_sensitivity

INLINE_OVERRIDES = ["cluster=inline", "tracking=none", "figures=false"]


def test_tuning_chooses_per_combination_and_reports_fresh_seeds():
    """With a gap this large, regret is dominated by exploration, so the smallest epsilon is best."""
    comparison = framework.sweep(
        "bandit_bernoulli",
        *INLINE_OVERRIDES,
        "env.means=[0.05,0.95]",
        "runs=300",
        "agents=[epsilon_greedy]",
        "agents.epsilon_greedy.epsilon=0.9,0.2,0.6",
        "horizon=200,400",
        "tune=true",
        quiet=True,
    )
    assert comparison.tuned[["horizon", "best_setting"]].to_numpy().tolist() == [
        [200, "epsilon=0.2"],
        [400, "epsilon=0.2"],
    ]
    for row in comparison.tuned.itertuples():
        rerun = framework.load(comparison.folder / row.source)
        assert rerun.config["seed"] == int(row.fresh_seed) != 0
        assert (
            row.regret
            == rerun.agents["epsilon_greedy"]["regret"]["mean"]
            not in set(comparison.table["regret"])
        )


def test_independent_agents_are_tuned_with_fewer_jobs_than_full_grid():
    def run_tuning(widths, *overrides):
        grid = [f"agents.ucb1.c={widths}", "agents.epsilon_greedy.epsilon=0.3,0.6,0.9"]
        agents = ["agents=[ucb1,epsilon_greedy,uniform]", "runs=100", "horizon=200"]
        return framework.sweep(
            "bandit_bernoulli", *INLINE_OVERRIDES[:2], *agents, *grid, *overrides, quiet=True
        )

    full_grid, comparison = (
        run_tuning("0.4,4", "figures=false"),
        run_tuning("0.4,4", "tune=true", "output=out"),
    )
    assert (len(full_grid.table), len(comparison.table)) == (6 * 3, 3 * 3)
    assert repr(full_grid) == repr(comparison) and len(comparison.metric_table) == 2 + 3 + 1
    assert list(comparison.tuned["best_setting"]) == ["c=0.4", "epsilon=0.3", ""]
    assert list(comparison.tuned["at_edge_of_grid"]) == ["c", "epsilon", ""]
    assert [path.parts[1] for path in Path("out").rglob("regret.pdf")] == ["tuned"]
    lines = [axes.lines[0].get_ydata() for axes in plot_sensitivity(comparison).axes]
    assert [*lines[0], *lines[1]] == list(comparison.metric_table["regret"][:5])

    wider = run_tuning("0,0.4,4", "tune=true", "output=out", "figures=false")
    assert len(wider.table) == 4 * 3 and list(wider.tuned["at_edge_of_grid"]) == ["", "epsilon", ""]


class FailingPolicy(framework.Policy):
    c: int = 0

    def choose(self, history, rng):
        return np.random.default_rng().integers(3) + 0 // self.c


def tune_with_ucb1(*overrides):
    grid = "tune=true", "figures=false", "runs=50", "horizon=200", "agents.ucb1.c=0.3,3"
    return framework.sweep(
        "bandit_bernoulli",
        *INLINE_OVERRIDES[:2],
        *grid,
        *overrides,
        quiet=True,
        agents={"ucb1": "ucb1", "mine": FailingPolicy(c=1), "ucb": "ucb"},
    )


def test_failed_trial_does_not_drop_settings_of_other_agents():
    with pytest.raises(framework.RegretlabError, match="2 of 5 jobs failed") as raised:
        tune_with_ucb1("agents.mine.c=0,1")
    assert list(raised.value.comparison.tuned["best_setting"]) == ["c=0.3", "c=1", ""]


def test_interpolation_forces_full_grid_and_unrepeatable_agent_has_one_row():
    assert len(tune_with_ucb1("agents.mine.c=1,2", "agents.ucb.c=${agents.ucb1.c}").table) == 4 * 3
    assert list(tune_with_ucb1("agents.ucb.c=1,2").metric_table["agent"]) == [
        "ucb1",
        "ucb1",
        "mine",
        "ucb",
        "ucb",
    ]


def test_tuning_does_not_select_weak_opponent():
    comparison = framework.sweep(
        "mcts_connect4",
        *INLINE_OVERRIDES,
        *["agents=[mcts]", "+agents@agents.other=mcts", "runs=40", "tune=true"],
        *["agents.mcts.simulations=2,300", "agents.other.simulations=2,300"],
        quiet=True,
    )
    assert list(comparison.tuned["best_setting"]) == ["simulations=300"] * 2
    assert len(comparison.metric_table) == 4 * 2


class ThresholdPolicy(framework.Policy):
    """Plays the better arm if and only if `level` is at least 2."""

    level: int = 0

    def choose(self, history, rng):
        return int(self.level >= 2)


@pytest.mark.parametrize(
    ("levels", "expected"),
    [("2,3,4", ""), ("4,3,1", ""), ("2,3", ""), ("0,1,2", "level"), ("2,0,1", "level")],
)
def test_tie_is_not_at_edge_of_grid(levels, expected):
    overrides = "env.means=[0.1,0.9]", "runs=2", "horizon=10", "tune=true", f"agents.mine.level={levels}"
    comparison = framework.sweep(
        "bandit_bernoulli", *INLINE_OVERRIDES, *overrides, agents={"mine": ThresholdPolicy()}, quiet=True
    )
    assert list(comparison.tuned["at_edge_of_grid"]) == [expected] and comparison.tuned["regret"][0] == 0
