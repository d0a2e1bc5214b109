"""Dates and missing values are recognized in CSV and Parquet columns."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from framework.core.errors import ConfigError
from framework.tables.reader import read_table


def read_column(*cells):
    Path("t.csv").write_text("k;v\n" + "".join(f"a;{cell}\n" for cell in cells))
    return read_table("t.csv", "path", ["v"])


@pytest.mark.parametrize(
    "cells",
    [
        ("2024-02-01", "2024-02-13"),
        ("2024-02-01T16:00:00Z", "2024-02-13 00:00"),
        ("1.2.2024", "13.02.2024"),
        ("01/02/2024", "13/02/2024"),
        ("2/1/24", "2/13/24"),
        ("1 Feb 2024", "13 Feb 2024"),
        ("February 1, 2024", "February 13, 2024"),
        ("20240201", "20240213"),
    ],
)
def test_common_date_formats_are_parsed(cells):
    assert read_column(*cells).parse_dates("v").astype(str).tolist() == ["2024-02-01", "2024-02-13"]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (("01/01/2024", "01/02/2024"), "line 3.*day or the month"),
        (("2024-02-01", "2024-02-30"), "line 3.*not a date"),
        (("soon", "2024-02-01"), "line 2.*not a date"),
        (("13/02/2024", "02/14/2024"), "line 3.*not a date"),
    ],
)
def test_ambiguous_or_invalid_dates_are_rejected(cells, message):
    with pytest.raises(ConfigError, match=message):
        read_column(*cells).parse_dates("v")


def test_row_selection_skips_missing_cells_and_keeps_line_numbers():
    table = read_column("1,5", "", "NA", "2", "x")
    assert table.find_missing_cells("v").tolist() == [False, True, True, False, False]
    assert table.select_subtable("v", np.array([0, 3])).numbers("v").tolist() == [1.5, 2]
    with pytest.raises(ConfigError, match="line 6"):
        table.select_subtable("v", np.array([0, 4])).numbers("v")


def test_parquet_dates_and_nulls_are_recognized():
    dates = pd.to_datetime(["2024-02-01", "2024-02-13"])
    pd.DataFrame({"day": dates, "x": [np.nan, 1.0], "word": pd.Categorical(["b", None])}).to_parquet(
        "t.parquet"
    )
    table = read_table("t.parquet", "path")
    assert table.parse_dates("day").astype(str).tolist() == ["2024-02-01", "2024-02-13"]
    assert (table.find_missing_cells("x").tolist(), table.find_missing_cells("word").tolist()) == (
        [True, False],
        [False, True],
    )
