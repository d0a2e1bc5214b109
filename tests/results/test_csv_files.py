"""CSV files keep their text columns, and contain no spreadsheet formulas."""

from pathlib import Path

import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from framework.results.csv_files import read_csv, write_csv


@given(
    st.lists(st.sampled_from(["=1+1", "'=1", "-x", "@a", "NA", "0044", "", "a,b", "'", "1e5"]), min_size=1)
)
def test_csv_escapes_formulas_and_round_trips(texts):
    table, path = pd.DataFrame({"text": texts, "number": -0.1}), Path("table.csv")
    assert read_csv(path, write_csv(table, path)).equals(table)
    assert not [line for line in path.read_text().splitlines() if line.startswith(("=", "-", "@"))]
