"""The portfolio environment, synthetic and on a table of prices."""

import numpy as np
import pandas as pd
import pytest
from support.contextual import PRICES, assert_same_rounds, generate_batch, get_column_uses, replace_cell

from framework.contextual.environments.portfolio import Portfolio
from framework.core.errors import ConfigError


def test_synthetic_reward_is_next_context():
    batch = generate_batch(Portfolio(), 50)
    assert batch.features[1:, 0, :-1].tolist() == batch.rewards[:-1].tolist()


def create_portfolio(frame=PRICES, **fields):
    frame.to_csv("t.csv", index=False)
    return Portfolio(path="t.csv", **fields)


def test_deterministic_runs_have_no_interval(run):
    create_portfolio()
    overrides = (
        "env.path=t.csv",
        "env.reserved=60",
        "agents=[linucb,uniform]",
        "agents.linucb.pretrain=log.csv",
    )
    pd.DataFrame(
        {"bonds": [0, 1, 2], "oil": 1, "shares": 2, "action": PRICES.columns[1:], "reward": [1, 2, 3]}
    ).to_csv("log.csv")
    result = run("contextual_portfolio", *overrides, "runs=5")
    assert result.config["horizon"] == 188 and "cover the agent's randomness only" in result.report.notes[0]
    assert result.agents["linucb"]["regret"]["low"] is None and result.agents["uniform"]["regret"]["low"] > 0
    assert result.curves.groupby("agent")["low"].count().to_dict() == {"linucb": 0, "uniform": 300}


def test_reward_is_return_after_context():
    returns = 100 * PRICES.iloc[:, 1:].pct_change().to_numpy()[1:]
    batch = generate_batch(create_portfolio(), 248)
    np.testing.assert_allclose(batch.rewards, returns[1:], atol=1e-12)
    expected = (returns[99] - returns[:99].mean(axis=0)) / returns[:99].std(axis=0)
    np.testing.assert_allclose(batch.features[99, 0], [*expected, 1])


def test_context_is_independent_of_later_prices():
    changed = PRICES.assign(oil=PRICES["oil"] * np.where(PRICES.index > 100, 3, 1))
    first, second = generate_batch(create_portfolio(), 101), generate_batch(create_portfolio(changed), 101)
    assert (
        first.features[:100].tolist() == second.features[:100].tolist()
    )  # the last context is that of day 100
    assert first.rewards[99, 1] != second.rewards[99, 1]


def test_prices_are_sorted_by_date():
    newest_first = PRICES.assign(date=pd.to_datetime(PRICES["date"]).dt.strftime("%d/%m/%Y"))[::-1]
    assert_same_rounds(create_portfolio(), create_portfolio(newest_first))


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (replace_cell(PRICES, "oil", 0), "line 12: column 'oil' holds 0"),
        (replace_cell(PRICES, "oil", None), "line 12: column 'oil' is empty"),
        (replace_cell(PRICES, "date", "2024-01-02"), "line 12: column 'date' repeats 2024-01-02"),
        (PRICES[:2], "at least 3 days"),
        (PRICES.iloc[:, :2], "from 2 to"),
    ],
)
def test_invalid_prices_error_names_cause(frame, message):
    with pytest.raises(ConfigError, match=message):
        create_portfolio(frame)


def test_text_column_is_excluded_and_unused_parameters_are_rejected():
    assert (
        get_column_uses(create_portfolio(PRICES.assign(remarks="checked")))["remarks"]
        == "not used: no prices"
    )
    with pytest.raises(ConfigError, match=r"assets: has no effect with env\.path"):
        create_portfolio(assets=3)
    with pytest.raises(ConfigError, match=r"date: has no effect without env\.path"):
        Portfolio(date="day")
