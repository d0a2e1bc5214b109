"""Common CSV dialects give the same table; ambiguous or malformed files are rejected with a line number."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from framework.core.errors import ConfigError
from framework.tables import reader
from framework.tables.reader import read_table

CANONICAL_CSV = "arm name,mean,open\nred,0.25,true\nsky blue,1234.5,false\n"
CSV_VARIANTS = {
    "canonical": CANONICAL_CSV,
    "bom and crlf": "\ufeff" + CANONICAL_CSV.replace("\n", "\r\n"),
    "cr": CANONICAL_CSV.replace("\n", "\r"),
    "tabs": CANONICAL_CSV.replace(",", "\t"),
    "semicolons": CANONICAL_CSV.replace(",", ";").replace(".", ","),
    "separator line": "sep=;\n" + CANONICAL_CSV.replace(",", ";"),
    "column names": CANONICAL_CSV.replace("arm name,mean,open", " ARM_Name , Mean,OPEN "),
    "title": "Trial, March\n\n" + CANONICAL_CSV,
    "padded": "Trial,,,,\n,,,,\n,arm name,,mean,open,\n,red,,0.25,true,\n,,,,,\n,sky blue,,1234.5,false,\n\n",
    "quoted": '"arm\nname", "mean","open"\n"red", "0,25",YES\n"sky blue","1,234.5",No',
    "percent": "arm name;mean;open\nred;25 %;1\nsky blue;1.234,5;0\n",
    "fraction": "arm name,mean,open\nred,1/4,T\nsky blue,1\u00a0234.5,F\n",
    "index": ",arm name,mean,open\n0,red,2.5E-01,True\n1,sky blue,+1234.50,False\n",
}


def read_csv_text(text, columns=()):
    Path("arms.csv").write_bytes(text.encode())
    return read_table("arms.csv", "path", columns)


def assert_canonical(table):
    assert len(table) == 2 and len(table.columns) == 3
    assert table.text("arm_name").tolist() == ["red", "sky blue"]
    assert table.numbers("mean").tolist() == [0.25, 1234.5]
    assert table.parse_booleans("open").tolist() == [True, False]


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_csv_variant_matches_canonical_file(variant):
    assert_canonical(read_csv_text(CSV_VARIANTS[variant], ["arm_name", "mean"]))


@pytest.mark.parametrize("variant", [variant for variant in CSV_VARIANTS if variant != "title"])
def test_header_is_detected_without_required_columns(variant):
    assert_canonical(read_csv_text(CSV_VARIANTS[variant]))


def test_parquet_matches_csv_and_errors_name_the_row():
    frame = pd.DataFrame({"Arm name": ["red", "sky blue"], "mean": [0.25, 1234.5], "open": [True, False]})
    frame.astype({"Arm name": "category"}).set_axis([7, 3]).to_parquet("arms.parquet")
    assert_canonical(read_table("arms.parquet", "path", ["mean"]))
    pd.DataFrame({"mean": [0.5, None], "many": [[1], [2]]}).to_parquet("arms.parquet")
    with pytest.raises(ConfigError, match="row 2: column 'mean' is empty"):
        read_table("arms.parquet", "path").numbers("mean")
    with pytest.raises(ConfigError, match="'many' holds values of type list"):
        read_table("arms.parquet", "path").numbers("many")


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1.234", "0.5"], [1.234, 0.5]),
        (["0,123", "1,234,567"], [0.123, 1234567]),
        (["1/3", "-2 / 3", "7.3%", "\u22121"], [1 / 3, -2 / 3, 0.073, -1]),
        (["yes", "FALSE"], [1, 0]),
    ],
)
def test_numbers_are_exact(cells, values):
    assert read_csv_text("x;y\n" + "".join(f"{cell};0\n" for cell in cells)).numbers("x").tolist() == values


def test_decimal_mark_in_single_column_and_comma_separated_files():
    assert read_csv_text("mean\n0,5\n0,25\n", ["mean"]).numbers("mean").tolist() == [0.5, 0.25]
    assert read_csv_text("x,y\n1.234,0\n").numbers("x").tolist() == [1.234]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('x,y\n7,0\n"1,234",0\n', r"line 3: column 'x' holds '1,234'.*Write 1234 or 1,2340"),
        ("x;y\n1.234;0\n", r"line 2: .*'1\.234'.*Write 1234 or 1\.2340"),
        ("x\ty\n0,5\t0\n1.234\t0\n", r"line 3: .*'1\.234'"),
        ("x,y, X\n1,2,3\n", "line 1: columns 1 and 3 are both named 'X'"),
        ("x,y\n1,2\n\n3\n", "line 4: '3' has 1 of the 2 cells"),
        ("x,y\n1,2\n0,5,2\n", "line 3: '0,5,2' has '2' in column 3, which has no name"),
        (",x\n0.5,1\n0.7,2\n", "line 2: .*'0.5' in column 1"),
        ('x,y\n1,"two\nlines"\n,3\n', "line 4: column 'x' is empty"),
        ('x,y\n1,"open\n2,b\n3,c\n', "line 2: .*quote"),
        ("x,y\n1/0,0\n", "'1/0', which is not a finite number"),
        ("x,y\nnan,0\n", "'nan', which is not a finite number"),
        ("x,y\n1/2/2024,0\n", "'1/2/2024', which is not a number"),
        ("x,y\n1 1/2,0\n", "'1 1/2', which is not a number"),
        ("x;y\n1,2,3;0\n", "'1,2,3', which is not a number"),
        ("y,x\na,1\nTotal,1\n", "line 3: 'Total,1' looks like a sum"),
        ("0.5,0.3\n0.1,0.2\n", "line 1: .*numbers instead of column names"),
        ("xx,y\n1,2\n", "no column 'x'. Did you mean xx"),
        ("x,y\n", "no rows"),
        ("\n", "empty"),
    ],
)
def test_invalid_input_error_names_line_and_value(text, message):
    with pytest.raises(ConfigError, match=f"^path: arms.csv.*{message}"):
        read_csv_text(text, ["x"]).numbers("x")


def test_invalid_boolean_and_caller_errors_name_the_line():
    table = read_csv_text("Title\n\nx,y\nyes,1\n\nmaybe,2\n", ["x"])
    assert table.lines.tolist() == [4, 6] and table.has_column(" Y") and not table.has_column("z")
    assert str(table.error(0, "too low.")) == "path: arms.csv, line 4: too low."
    with pytest.raises(ConfigError, match="line 6: column 'x' holds 'maybe', which is not a boolean"):
        table.parse_booleans("x")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "x\ncaf\xe9\n".encode("cp1252"), "line 2: not UTF-8"),
        ("a.csv", "x\n1\n".encode("utf-16"), "line 1: not UTF-8"),
        ("a.xlsx", b"PK", "Save it as plain CSV"),
        ("a.parquet", b"x,y", "not a readable Parquet"),
        ("a.csv", None, "cannot read .*No such file"),
    ],
)
def test_unreadable_file_is_rejected(name, content, message):
    if content:
        Path(name).write_bytes(content)
    with pytest.raises(ConfigError, match=message):
        read_table(name, "path")


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_CELLS"])
def test_size_limit_is_enforced(monkeypatch, limit):
    monkeypatch.setattr(reader, limit, 5)
    with pytest.raises(ConfigError, match=r"limit (is|of) 5"):
        read_csv_text(CANONICAL_CSV)


def test_rows_keep_their_order_and_lines_across_batches():
    table = read_csv_text("x,y\n" + "".join(f"{row},a\n\n" for row in range(5000)))
    assert np.array_equal(table.numbers("x"), np.arange(5000))
    assert np.array_equal(table.lines, 2 + 2 * np.arange(5000))


@given(
    st.lists(st.tuples(st.floats(allow_nan=False, allow_infinity=False), st.text('a,;\t"é 1', max_size=6))),
    st.sampled_from([(",", "."), (";", ","), ("\t", "."), ("\t", ",")]),
)
def test_pandas_csv_round_trips_exactly(rows, dialect):
    rows = [(0.5, "a"), *((number, f"<{word}>") for number, word in rows)]
    pd.DataFrame(rows, columns=["x", "word"]).to_csv("arms.csv", sep=dialect[0], decimal=dialect[1])
    table = read_table("arms.csv", "path", ["x"])
    assert list(zip(table.numbers("x"), table.text("word"), strict=True)) == rows


def test_manual_example_reports_the_line():
    manual = (Path(__file__).parents[2] / "docs" / "tables.md").read_text("utf-8")
    Path("arms.csv").write_text("Arm;Mean\nleft;25%\nright;-0,5\n")
    with pytest.raises(ConfigError, match="line 3: a mean cannot be negative"):
        exec(manual.split("```python")[1].split("```")[0], {})
