"""Writes tables as CSV, and reads them back without changing their text columns."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from framework.results import memory_map

if TYPE_CHECKING:
    from pandas import DataFrame, Series


_MIN_ARROW_ROWS = 20_000
_ARROW_BATCH_ROWS = 100_000
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def write_csv(table: DataFrame, path: Path) -> list[str]:
    """Write `table`, and return the names of its text columns.

    Text that a spreadsheet would evaluate as a formula is escaped with a leading `'`.
    """
    text_columns = [
        str(name) for name, dtype in table.dtypes.items() if dtype.kind == "O" and _has_text(table[name])
    ]
    for name in text_columns:
        if formulas := [
            value for value in table[name].unique() if isinstance(value, str) and _FORMULA.match(value)
        ]:
            table = table.assign(**{name: table[name].replace({value: f"'{value}" for value in formulas})})
    if len(table) >= _MIN_ARROW_ROWS and all(_is_safe_unquoted(table[name]) for name in table):
        _write_large_csv(table, path)
    else:
        table.to_csv(path, index=False)
    return text_columns


def _is_safe_unquoted(column: Series) -> bool:
    if column.dtype == "category":
        return all(re.fullmatch(r"[\w-]+", str(label)) for label in column.cat.categories)
    return column.dtype.kind in "if"


def _write_large_csv(table: DataFrame, path: Path) -> None:
    """Write with Arrow, which is several times as fast as pandas."""
    import pyarrow
    import pyarrow.csv

    table.head(0).to_csv(path, index=False, lineterminator="\n")
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
    with path.open("ab") as file:
        for start in range(0, len(table), _ARROW_BATCH_ROWS):
            rows = pyarrow.Table.from_pandas(
                table[start : start + _ARROW_BATCH_ROWS], preserve_index=False, nthreads=1
            )
            pyarrow.csv.write_csv(rows, file, options)
            memory_map.release_pages()


def _has_text(column: Series) -> bool:
    return any(isinstance(value, str) for value in column.unique())


def read_csv(path: Path, text_columns: list[str]) -> DataFrame:
    """Invert `write_csv`. The `text_columns` are never parsed as numbers or missing values."""
    import pandas

    def unescape(value: str) -> str:
        return value[1:] if value.startswith("'") and _FORMULA.match(value) else value

    missing_markers = {name: [""] for name in pandas.read_csv(path, nrows=0) if name not in text_columns}
    converters = dict.fromkeys(text_columns, unescape)
    return pandas.read_csv(path, converters=converters, keep_default_na=False, na_values=missing_markers)
