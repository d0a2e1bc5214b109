"""A user's table as a contextual bandit."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.contextual import CUSTOMERS, assert_same_rounds, generate_batch, get_column_uses, replace_cell

from framework.contextual.environments import dataset
from framework.contextual.environments.dataset import UserDataset
from framework.core.errors import ConfigError

LABEL_OVERRIDES = "env.path=t.csv", "env.label=bought"


def create_dataset(frame=CUSTOMERS, **fields):
    frame.to_csv("t.csv", index=False)
    return UserDataset(**{"path": "t.csv", "label": "bought"} | fields)


def test_result_reports_column_roles(run):
    extra = {
        "country": "X",
        "joined": "2024-01-31",
        "note": None,
        "row": range(400),
        "shop_id": np.arange(400) % 3,
    }
    create_dataset(CUSTOMERS.assign(**extra, again=CUSTOMERS["bought"] == "yes"))
    result = run("contextual_data", *LABEL_OVERRIDES, "agents=[linucb,uniform]", "runs=20")
    assert dict(result.tables["columns"].to_numpy()) == {
        "again": "not used: a copy of 'bought'",
        "age": "number, scaled by earlier rows",
        "bought": "label",
        "country": "not used: constant",
        "customer_id": "not used: an identifier or free text",
        "income": "number, scaled by earlier rows",
        "joined": "not used: a date or time",
        "member": "category with 2 values",
        "note": "not used: empty",
        "rating": "number, scaled by earlier rows; 20 missing",
        "region": "category with 4 values",
        "row": "not used: an identifier",
        "shop_id": "category with 3 values",
    }
    assert (
        result.config["horizon"] == 400
        and "order of its rows and the agent's randomness only" in result.report.notes[0]
    )
    assert result.agents["uniform"]["regret"]["mean"] == pytest.approx(200, abs=10)
    assert result.agents["linucb"]["regret"]["high"] < 120


def test_irregular_file_generates_same_rounds():
    irregular = CUSTOMERS[CUSTOMERS.columns[::-1]].rename(columns=str.upper)
    irregular.loc[::3, "BOUGHT"] = irregular["BOUGHT"].str.title()
    irregular.loc[::2, "REGION"] = " " + irregular["REGION"].str.upper()
    lines = irregular.to_csv(sep=";", decimal=",", index=False, na_rep="n/a").splitlines()
    text = "\r\n".join(["Customers, spring", "", *lines[:9], ";;;;;;", *lines[9:], ""])
    Path("irregular.csv").write_text(text, "utf-8-sig")
    CUSTOMERS.to_parquet("t.parquet")
    for path in ("irregular.csv", "t.parquet"):
        assert_same_rounds(create_dataset(), UserDataset(path=path, label="bought"))


def test_features_are_invariant_to_column_scale_and_offset():
    changed = CUSTOMERS.assign(income=CUSTOMERS["income"] * 1e10, age=CUSTOMERS["age"] * 1e-9 + 1e-6)
    assert_same_rounds(create_dataset(), create_dataset(changed), tolerance=1e-9)


def test_scaling_uses_earlier_rows_only():
    changed = CUSTOMERS.assign(income=np.where(CUSTOMERS.index < 200, CUSTOMERS["income"], 1e12))
    assert_same_rounds(create_dataset(shuffle=False), create_dataset(changed, shuffle=False))
    incomes = CUSTOMERS["income"].to_numpy()
    actual = generate_batch(create_dataset(shuffle=False), 101).features[100, 0, 1]
    assert actual == pytest.approx((incomes[100] - incomes[:100].mean()) / incomes[:100].std())


def test_label_does_not_leak_into_features():
    shuffled = CUSTOMERS.assign(bought=CUSTOMERS["bought"].to_numpy()[::-1])
    assert (
        generate_batch(create_dataset(), 400).features.tolist()
        == generate_batch(create_dataset(shuffled), 400).features.tolist()
    )
    with pytest.raises(ConfigError, match="'bought' is the label"):
        create_dataset(columns=["age", "Bought"])
    leaking = CUSTOMERS.assign(left=CUSTOMERS["bought"] == "no")
    assert_same_rounds(create_dataset(), create_dataset(leaking))
    assert "gives 'bought' away" in get_column_uses(create_dataset(leaking, columns=["age", "left"]))["left"]


def test_config_overrides_inferred_roles():
    actual = get_column_uses(
        create_dataset(columns=["age", "region", "income"], ignore=["income"], categories=["age"])
    )
    assert actual["age"] == "category with 57 values, of which the 50 commonest are told apart"
    assert actual["income"] == actual["member"] == "not used: left out by the config"


def test_categorical_table_has_discrete_contexts():
    batch = generate_batch(create_dataset(columns=["region", "member"]), 400)
    pairs = {(bytes(features), group) for features, group in zip(batch.features, batch.groups, strict=True)}
    assert len(pairs) == len(set(batch.groups)) == 8 and create_dataset().groups == 0


def test_rewards_equal_reward_columns():
    frame = pd.DataFrame({"x": [3, 1, 5.5], "a": [1, -2, 0.5], "b": [0, 4, 0.25]})
    env = create_dataset(frame, label=None, reward_columns=["b", "a"], shuffle=False)
    assert generate_batch(env, 3).rewards.tolist() == frame[["b", "a"]].to_numpy().tolist()
    assert (env.names, env.features, env.rewards) == (["b", "a"], 2, "any")


def test_large_rewards_add_note_and_bandit_agents_run(run):
    create_dataset()
    overrides = "env.reward_columns=[age,income]", "agents=[linucb,explore_then_commit]", "runs=2"
    notes = run("contextual_data", "env.path=t.csv", *overrides).report.notes
    size = CUSTOMERS[["age", "income"]].to_numpy().mean()
    assert any(note.startswith(f"Rewards average {size:.3g} in size") for note in notes)


@pytest.mark.parametrize(
    ("frame", "fields", "message"),
    [
        (replace_cell(CUSTOMERS, "age", "forty"), {}, "line 12: column 'age' holds 'forty'.*env.categories"),
        (replace_cell(CUSTOMERS, "income", "inf"), {}, "line 12: column 'income'"),
        (replace_cell(CUSTOMERS, "income", 1e200), {}, "line 12: column 'income'.*limit"),
        (replace_cell(CUSTOMERS, "bought", None), {}, "line 12: column 'bought' is empty"),
        (replace_cell(CUSTOMERS, "bought", "NA"), {}, "line 12: column 'bought' holds 'NA'"),
        (CUSTOMERS.assign(income=CUSTOMERS["income"].map("${}".format)), {}, "line 2: column 'income'"),
        (CUSTOMERS, {"label": "bougth"}, "Did you mean bought"),
        (CUSTOMERS, {"label": "customer_id"}, "400 distinct values in 400 rows"),
        (CUSTOMERS.assign(bought="no"), {}, "1 distinct value in"),
        (CUSTOMERS, {"label": None}, "either env.label"),
        (CUSTOMERS, {"ignore": ["height"]}, "no column 'height'"),
        (CUSTOMERS, {"label": None, "reward_columns": ["age", "rating"]}, "column 'rating' is empty"),
    ],
)
def test_invalid_table_error_names_cause(frame, fields, message):
    with pytest.raises(ConfigError, match=message):
        create_dataset(frame, **fields)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["horizon=401"], "400 rows: too few for 401 rounds"),
        (["horizon=400", "agents.linucb.pretrain=50"], "Set horizon=350"),
        (["env.shuffle=false", "agents.linucb.pretrain=50"], "Add env.reserved=50"),
        (["agents=[tabular]"], "needs discrete contexts"),
    ],
)
def test_config_that_would_reuse_rows_or_look_ahead_is_rejected(run, overrides, message):
    create_dataset()
    with pytest.raises(ConfigError, match=message):
        run("contextual_data", *LABEL_OVERRIDES, *overrides)


def test_large_table_is_cached_and_pickled_without_copy(monkeypatch):
    monkeypatch.setattr(dataset, "_MIN_CACHED_BYTES", 0)
    env = create_dataset()
    assert (
        UserDataset(path="t.csv", label="bought").encoded_features is env.encoded_features
        and create_dataset(CUSTOMERS[:99]).encoded_features is not env.encoded_features
    )
    buffers = []
    unpickled = pickle.loads(pickle.dumps(env, 5, buffer_callback=buffers.append), buffers=buffers)
    assert (
        np.shares_memory(unpickled.encoded_features.numbers, env.encoded_features.numbers)
        and unpickled.digest == env.digest
    )
    assert unpickled._numba_type_ == env._numba_type_


def test_unicode_forms_are_merged_and_serial_number_is_excluded():
    towns = np.resize(["Orl\u00e9ans", "Orle\u0301ans", "Paris"], 400)
    actual = get_column_uses(
        create_dataset(CUSTOMERS.assign(town=towns, **{"Account No.": np.arange(400) ** 2}))
    )
    assert (actual["town"], actual["Account No."]) == ("category with 2 values", "not used: an identifier")
