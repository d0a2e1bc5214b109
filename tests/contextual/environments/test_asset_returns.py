"""A table of returns yields the same rewards as the prices from which it was computed."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.contextual import EXAMPLES

from framework.contextual.environments.portfolio import Portfolio
from framework.core.errors import ConfigError

PRICES = pd.read_csv(EXAMPLES / "prices.csv", index_col="date")
RETURNS = PRICES.pct_change()
TABLES = {
    "prices": PRICES,
    "returns": RETURNS,
    "percent_returns": 100 * RETURNS,
    "gross_returns": 1 + RETURNS,
    "log_returns": np.log(PRICES).diff(),
}


def read_portfolio(frame, **fields):
    frame.to_csv("t.csv")
    return Portfolio(path="t.csv", **fields)


@pytest.mark.parametrize(
    ("frame", "values"),
    [
        *((frame, kind) for kind, frame in TABLES.items()),
        (RETURNS, None),
        (RETURNS[1:][::-1], None),
        (100 * RETURNS, None),
        (RETURNS[1:].map("{:.12%}".format), None),
    ],
)
def test_rewards_are_the_next_days_returns_in_percent(frame, values):
    env, expected = read_portfolio(frame, values=values), 100 * RETURNS.to_numpy()[1:]
    np.testing.assert_allclose(env.outcomes, expected[1:], atol=1e-9)
    np.testing.assert_allclose(env.encoded_features.numbers, expected[:-1], atol=1e-9)


def test_inferred_unit_is_reported(run):
    read_portfolio(RETURNS)
    result = run("contextual_portfolio", "env.path=t.csv", "agents=[uniform]", "runs=2")
    assert sum("return as a fraction" in note for note in result.report.notes) == 1


@pytest.mark.parametrize(
    ("frame", "values", "message"),
    [
        (1 + RETURNS, None, "gross_returns or env.values=prices"),
        (0.2 * RETURNS / RETURNS.std(), None, "unit is ambiguous"),
        (RETURNS.assign(oil=PRICES["oil"])[1:], None, "'oil' like prices"),
        (PRICES.assign(oil=PRICES["oil"].where(np.arange(len(PRICES)) != 9, -37)), None, "line 11: .* -37"),
        (RETURNS, "prices", "price must be above 0"),
        (100 * RETURNS, "returns", "must be at least -1"),
        (RETURNS[1:].map("{:.2%}".format), "percent_returns", "Set env.values=returns"),
        (1e6 * RETURNS, "log_returns", "jumps by more than"),
        (RETURNS[:2], "returns", "2 of returns"),
    ],
)
def test_ambiguous_or_invalid_values_are_rejected(frame, values, message):
    with pytest.raises(ConfigError, match=message):
        read_portfolio(frame, values=values)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(0, 2**32), st.floats(0.002, 0.05), st.sampled_from([1, 100]))
def test_inferred_unit_is_correct_or_rejected_as_ambiguous(seed, volatility, scale):
    returns = np.random.default_rng(seed).normal(0, volatility, (100, 2))
    try:
        env = read_portfolio(pd.DataFrame(scale * returns, PRICES.index[:100], ["a", "b"]))
    except ConfigError as error:
        assert "ambiguous" in str(error) and scale == 100 and volatility < 0.007
    else:
        np.testing.assert_allclose(env.outcomes, 100 * returns[1:])
