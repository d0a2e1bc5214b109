"""Schema inference, and the exclusion of columns that leak an outcome."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.contextual import write_table

from framework.contextual.environments.category_levels import read_actions
from framework.contextual.environments.schema_inference import ColumnSelection
from framework.core.errors import ConfigError

RNG = np.random.default_rng(0)
BOUGHT = np.repeat(["no", "yes"], 100)


@pytest.mark.parametrize(
    ("name", "values", "use"),
    [
        ("again", ["", *BOUGHT[1:]], "not used: a copy of 'bought'"),
        ("amount", np.where(BOUGHT == "yes", RNG.random(200), np.nan), "not used: where it is missing gives"),
        ("customer", np.cumsum(RNG.integers(1, 9, 200)), "not used: an identifier"),
        ("amount_paid", RNG.permutation(1000)[:200], "number"),
        ("turnover", [f"{n}.{n + 400}.000" for n in range(1, 201)][::2] * 2, "number"),
    ],
)
def test_column_role_is_inferred(name, values, use):
    roles = ColumnSelection().infer_roles(write_table({"bought": BOUGHT, name: values}), {"bought": "label"})
    assert next(role.use for role in roles if role.column == name).startswith(use)


LABELS = np.random.default_rng(3).integers(3, size=300)
AMOUNTS, OTHER_AMOUNTS = np.random.default_rng(4).lognormal(size=(2, 300))
CLICKS = np.arange(300) % 30 == 0


def get_used_columns(outcome, use, columns, /, **fields):
    roles = ColumnSelection(**fields).infer_roles(write_table({"y": outcome} | columns), {"y": use})
    return {role.column for role in roles if role.kind != "other"}


@pytest.mark.parametrize(
    ("outcome", "use", "leaks"),
    [
        (LABELS, "label", {"a": np.array(["low", "mid", "high"])[LABELS]}),
        (LABELS, "label", {"a": np.where(np.arange(300) % 7, 9.5 - LABELS, np.nan)}),
        (LABELS, "label", {"a": LABELS}),
        (LABELS, "label", {"a": LABELS == 1, "b": LABELS == 2}),
        (CLICKS, "reward", {"a": np.where(CLICKS, "opened", "ignored")}),
        (CLICKS * AMOUNTS, "reward", {"a": CLICKS}),
        (AMOUNTS, "reward", {"a": 100 * AMOUNTS}),
        (AMOUNTS, "reward of an arm", {"a": -np.log(AMOUNTS)}),
    ],
    ids=["renamed", "gaps", "copy", "one_hot", "click", "purchase_flag", "cents", "decreasing"],
)
def test_leaking_column_is_used_only_if_listed(outcome, use, leaks):
    columns = leaks | {"x": OTHER_AMOUNTS}
    assert get_used_columns(outcome, use, columns) == {"x"}
    assert get_used_columns(outcome, use, columns, categories=list(leaks)) == {"x"}
    assert get_used_columns(outcome, use, columns, columns=list(columns)) == set(columns)


@pytest.mark.parametrize(
    ("outcome", "use", "values"),
    [
        (LABELS, "label", LABELS == 1),
        (LABELS, "label", np.where(np.arange(300) % 10, LABELS, 0)),
        (CLICKS, "reward", np.where(np.arange(300) % 30 == 1, "member", "")),
        (AMOUNTS, "reward", AMOUNTS + OTHER_AMOUNTS),
    ],
    ids=["trait_of_one_class", "noisy_predictor", "sparse_flag", "correlated"],
)
def test_informative_column_is_not_flagged_as_leak(outcome, use, values):
    assert get_used_columns(outcome, use, {"a": values}) == {"a"}


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.lists(st.integers(-1000, 1000), min_size=3, max_size=3, unique=True))
def test_any_recoding_of_label_is_excluded(codes):
    assert not get_used_columns(LABELS, "label", {"a": np.array(codes)[LABELS]})


def test_unusable_listed_column_is_rejected():
    table = write_table({"bought": BOUGHT, "income": [f"EUR {n}" for n in range(200)]})
    with pytest.raises(ConfigError, match="'income' looks like an identifier or free text"):
        ColumnSelection(columns=["income"]).infer_roles(table, {"bought": "label"})


def test_numeric_action_with_two_spellings_is_rejected():
    with pytest.raises(ConfigError, match=r"both 1\.1 and 1\.10"):
        read_actions(write_table({"item": ["1.1", "1.2", "1.10"]}), "item")


def test_volume_column_is_not_an_asset(run):
    days = pd.date_range("2020-01-01", periods=30)
    write_table(
        {
            "date": days,
            "AAA": 1 + RNG.random(30),
            "BBB": 1 + RNG.random(30),
            "Volume": RNG.integers(1, 10**6, 30),
        }
    )
    assert run("contextual_portfolio", "env.path=data.csv", "agents=[uniform]", "runs=2").facts["arms"] == 2
