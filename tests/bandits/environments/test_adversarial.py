"""Adversarial reward sequences, and regret to the best arm in hindsight."""

import pandas
import pytest
from support.bandits import (
    FixedArm,
    assert_mean_close,
    play_runs,
    write_csv,
)

from framework.bandits.environments.adversarial import Adversary, RewardTable
from framework.core.errors import ConfigError


@pytest.mark.parametrize(
    ("env", "arm_totals"),
    [
        (Adversary(pattern="alternating", arms=3, period=4), [12, 10, 8]),
        (Adversary(pattern="late_leader", period=10, gap=0.25), [20, 25]),
        (Adversary(pattern="phases", period=10, gap=1), [30, 0]),
    ],
)
def test_adversarial_regret_is_to_best_arm_in_hindsight(env, arm_totals):
    for arm, total in enumerate(arm_totals):
        assert list(play_runs(FixedArm(arm=arm), env, 30).outcomes[:3, 0]) == [
            max(arm_totals) - total,
            total,
            total == max(arm_totals),
        ]


def test_adversary_phases_have_expected_means():
    for horizon, mean in ((10, 10 * 0.2), (26, 10 * 0.2 + 16), (30, 14 * 0.2 + 16)):
        assert_mean_close(play_runs(FixedArm(), Adversary(period=10), horizon, 60).outcomes[1], mean)


def test_reward_table_experiment(run):
    path = write_csv("Round;=old;T\n1;0,5;1\n2;0,25;0\n3;1;0\n4;0;1\n")
    result = run(
        "bandit_adversarial", "horizon=3", "runs=2", env=RewardTable(path=path), agents=[FixedArm(arm=1)]
    )
    assert result.agents["FixedArm"]["regret"]["mean"] == 0.75 and list(result.curves["mean"]) == [0, 0, 0.75]
    assert list(result.tables["pulls"]["arm"]) == ["=old", "T"]
    assert "hindsight" in result.report.title and "first 3 of 4 rows" in " ".join(result.report.notes)
    with pytest.raises(ConfigError, match="has 4 rounds, fewer than the horizon"):
        run("bandit_adversarial", "env=reward_table", f"env.path={path}")


def test_reward_table_selects_arm_columns():
    pandas.DataFrame({"t": [1, 5, 9], "a": [0, 1, 0], "b": [2, 0, 0]}).to_parquet("data.parquet")
    assert (
        RewardTable(path="data.parquet").names == ["a", "b"]
        and RewardTable(path="data.parquet").rewards == "any"
    )
    path = write_csv("visit,a,b\n7,0,1\n8,1,1\n9,0,0\n")
    assert RewardTable(path=path, columns=["b", "a"]).table.tolist() == [[1, 0], [1, 1], [0, 0]]
    with pytest.raises(ConfigError, match=r"'visit' .* is a row counter"):
        RewardTable(path=path)
    with pytest.raises(ConfigError, match="line 3"):
        RewardTable(path=write_csv("a,b\n0,1\nNaN,1\n"))
