"""`reward_table` reports which columns became arms."""

from pathlib import Path

import pytest

from framework.bandits.environments.adversarial import RewardTable
from framework.core.errors import ConfigError


@pytest.fixture(autouse=True)
def write_rewards():
    Path("rewards.csv").write_text("Day,left,right,rain\n1,0,1,1\n2,1,1,0\n3,0,1,0\n")


def test_report_names_the_arms_and_the_unused_columns(run):
    settings = "env=reward_table", "env.path=rewards.csv", "horizon=3", "runs=2", "agents=[uniform]"
    expected = "The 3 arms are the columns 'left', 'right', 'rain'. Not used: 'Day'; see env.columns."
    assert expected in run("bandit_adversarial", *settings).report.notes
    [note] = RewardTable(path="rewards.csv", columns=["RIGHT", "left"]).get_notes(3)
    assert "Not used: 'Day', 'rain'" in note


def test_duplicate_column_in_two_spellings_is_rejected():
    with pytest.raises(ConfigError, match="names a column twice"):
        RewardTable(path="rewards.csv", columns=["left", "Left"])
