"""Reads a CSV or Parquet file as named columns, with errors that name the file and the line."""

import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from framework.core.errors import ConfigError, format_suggestions
from framework.tables.column_names import describe_duplicate_name, normalize_column_name

if TYPE_CHECKING:
    import pyarrow as pa

MAX_BYTES = 1_000_000_000
MAX_CELLS = 200_000_000
_MAX_NAMES_SHOWN = 12


def format_names(names: Sequence[str]) -> str:
    """Quote and join the first few `names`, for a message about a table."""
    return ", ".join(map(repr, names[:_MAX_NAMES_SHOWN])) + ", ..." * (len(names) > _MAX_NAMES_SHOWN)


class Table:
    """The non-empty rows of a file, as `read_table` returns them. A column is validated when it is converted.

    A column `name` is matched regardless of letter case and spacing. Each conversion returns an array with an
    element for each row, and raises `ConfigError` for a missing column or an invalid cell.

    Attributes:
        path: The path of the file, as it appears in errors.
        key: The config key that errors name.
        columns: The column names, as the file spells them.
        lines: The line number of each row in a CSV file, or its 1-based row number in a Parquet file.
    """

    def __init__(
        self, path: str, key: str, cells: dict[str, pa.Array], lines: np.ndarray, separator: str | None
    ) -> None:
        self.path = path
        self.key = key
        self.columns = list(cells)
        self.lines = lines
        self._cells = cells
        self._separator = separator
        self._names_by_key = {normalize_column_name(name): name for name in cells}

    def __len__(self) -> int:
        return len(self.lines)

    def has_column(self, name: str) -> bool:
        return normalize_column_name(name) in self._names_by_key

    def get_column_name(self, name: str) -> str:
        """Return the entry of `columns` that matches `name`, or raise `ConfigError`."""
        if not self.has_column(name):
            raise ConfigError(
                self.key, f"{self.path} has no column {name!r}. {format_suggestions(name, self.columns)}"
            )
        return self._names_by_key[normalize_column_name(name)]

    def numbers(self, name: str) -> np.ndarray:
        """Return column `name` as finite float64 values. Decimal commas, percentages and fractions are accepted."""
        from framework.tables.type_conversion import convert_to_numbers

        return self._convert_column(
            name, lambda cells: convert_to_numbers(cells, period_may_group=self._separator == ";")
        )

    def text(self, name: str) -> np.ndarray:
        """Return column `name` as non-empty strings, without surrounding whitespace."""
        from framework.tables.type_conversion import convert_to_text

        return self._convert_column(name, convert_to_text)

    def parse_booleans(self, name: str) -> np.ndarray:
        """Return column `name` as booleans, from true/false, yes/no or 1/0 in any letter case."""
        from framework.tables.type_conversion import convert_to_booleans

        return self._convert_column(name, convert_to_booleans)

    def parse_categories(self, name: str) -> tuple[list[str], np.ndarray]:
        """Return the distinct strings of column `name` in order of appearance, and each row's index into them."""
        from framework.tables.type_conversion import convert_to_categories

        return self._convert_column(name, convert_to_categories)

    def parse_dates(self, name: str) -> np.ndarray:
        """Return column `name` as datetime64[D] values. A time of day is discarded."""
        from framework.tables.type_conversion import convert_to_dates

        return self._convert_column(name, convert_to_dates)

    def find_missing_cells(self, name: str) -> np.ndarray:
        """Return a mask of the cells of column `name` that are empty or a missing-value marker such as NA or ?."""
        from framework.tables.type_conversion import find_missing

        return self._convert_column(name, find_missing)

    def select_subtable(self, names: str | Sequence[str], rows: np.ndarray) -> Table:
        """Return the table of the columns `names` and the row indices `rows`, with the original line numbers."""
        names = [names] if isinstance(names, str) else names
        cells = {name: self._cells[name].take(rows) for name in map(self.get_column_name, names)}
        return Table(self.path, self.key, cells, self.lines[rows], self._separator)

    def error(self, row: int, message: str) -> ConfigError:
        """Return, without raising it, a `ConfigError` that prefixes `message` with the line of the 0-based `row`."""
        unit = "row" if self._separator is None else "line"
        return ConfigError(self.key, f"{self.path}, {unit} {self.lines[row]}: {message}")

    def _convert_column[T](self, name: str, convert: Callable[[pa.Array], T]) -> T:
        from framework.tables.type_conversion import InvalidCellError

        column_name = self.get_column_name(name)
        try:
            return convert(self._cells[column_name])
        except InvalidCellError as cell_error:
            raise self.error(cell_error.row, f"column {column_name!r} {cell_error.message}") from None


def read_table(path: str, key: str, columns: Sequence[str] = ()) -> Table:
    """Read a CSV or Parquet file of at most `MAX_BYTES` bytes and `MAX_CELLS` cells.

    Args:
        path: The file. A CSV file may be compressed as .gz or .zip.
        key: The config key that errors name.
        columns: The required column names, matched regardless of letter case and spacing. They also locate a
            header that follows title rows.

    Returns:
        A table with at least one row and all of the file's columns.

    Raises:
        ConfigError: If the file is unreadable, too large, malformed or empty, or lacks one of `columns`.
    """
    file = Path(path).expanduser()
    try:
        size = file.stat().st_size
        if size > MAX_BYTES:
            raise ConfigError(key, f"{path} has {size:,} bytes, and the limit is {MAX_BYTES:,}.")
        read = _read_parquet if file.suffix.lower() in (".parquet", ".pq") else _read_csv
        table = read(file, str(path), key, columns)
    except OSError as error:
        raise ConfigError(key, f"cannot read {file.absolute()}: {error.strerror or error}.") from None
    for name in columns:
        table.get_column_name(name)
    if not len(table):
        raise ConfigError(key, f"{path} has a header but no rows.")
    return table


def _read_csv(file: Path, path: str, key: str, required_columns: Sequence[str]) -> Table:
    from framework.tables.compression import read_csv_bytes
    from framework.tables.csv_parser import InvalidLineError, parse_csv

    try:
        with io.TextIOWrapper(io.BytesIO(read_csv_bytes(file, path, key, MAX_BYTES)), "utf-8-sig") as stream:
            text = stream.read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ConfigError(key, f"{path}, line {line}: not UTF-8 text. Save the file as CSV UTF-8.") from None
    try:
        cells, lines, separator = parse_csv(text, required_columns, MAX_CELLS)
    except InvalidLineError as line_error:
        raise ConfigError(key, f"{path}, line {line_error.line}: {line_error.message}") from None
    return Table(path, key, cells, lines, separator)


def _read_parquet(file: Path, path: str, key: str, required_columns: Sequence[str]) -> Table:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(file) as source:
            cell_count = source.metadata.num_rows * source.metadata.num_columns
            if cell_count > MAX_CELLS:
                raise ConfigError(key, f"{path} has {cell_count:,} cells, and the limit is {MAX_CELLS:,}.")
            arrow_table = source.read()
    except pa.ArrowException as error:
        raise ConfigError(key, f"{path} is not a readable Parquet file: {error}") from None
    if message := describe_duplicate_name(arrow_table.column_names):
        raise ConfigError(key, f"{path}: {message}")
    cells = {
        name.strip(): column.combine_chunks()
        for name, column in zip(arrow_table.column_names, arrow_table.columns, strict=True)
        if not name.startswith("__index_level_")  # where pandas stores an unnamed index
    }
    return Table(path, key, cells, np.arange(1, arrow_table.num_rows + 1), None)
