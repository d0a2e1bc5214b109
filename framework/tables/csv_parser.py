"""Parses CSV text into columns of strings: detects the separator and the header, and rejects malformed rows."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from framework.tables.column_names import describe_duplicate_name, normalize_column_name

_SEPARATORS = "\t;|,"  # the comma comes last and loses ties, because it is also a decimal mark
_HEADER_SEARCH_ROWS = 100  # the header must be among this many non-empty rows
_BATCH_ROWS = 2048
_NUMERAL = re.compile(r"[-+]?[\d.,/]*\d(e[-+]?\d+)? ?%?", re.IGNORECASE)

type _CsvRow = tuple[int, list[str]]  # the line on which a row starts, and its cells


class InvalidLineError(Exception):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(line, message)
        self.line = line
        self.message = message


class _CsvHeader(NamedTuple):
    separator: str
    line: int
    names: list[str]


def parse_csv(
    text: str, required_columns: Sequence[str], max_cells: int
) -> tuple[dict[str, pa.Array], np.ndarray, str]:
    """Return the stripped cells by column name, the line number of each row, and the separator."""
    header = _find_header(text, required_columns)
    if message := describe_duplicate_name(header.names):
        raise InvalidLineError(header.line, message)
    data_rows = (row for row in _iterate_rows(text, header.separator) if row[0] > header.line)
    rows, lines = _collect_rows(data_rows, max_cells)
    cells = pc.utf8_trim_whitespace(rows.values)
    starts, widths = rows.offsets.to_numpy()[:-1], np.diff(rows.offsets.to_numpy())

    def create_row_error(row: int, message: str) -> InvalidLineError:
        return InvalidLineError(
            int(lines[row]), f"{header.separator.join(rows[row].as_py())[:80]!r} {message}"
        )

    column_count = max(index for index, name in enumerate(header.names, 1) if name)
    for row in np.flatnonzero(widths < column_count)[:1]:
        message = f"has {widths[row]} of the {column_count} cells of the header on line {header.line}."
        raise create_row_error(row, f"{message} Complete the row or remove it.")
    if len(rows) and cells[starts[-1]].as_py().lower().rstrip(":") in ("total", "totals", "grand total"):
        raise create_row_error(
            len(rows) - 1, "looks like a sum of the rows above. Remove it, or give it another name."
        )
    columns = {}
    for index in range(widths.max(initial=column_count)):
        column = cells.take(pa.array(starts + index, mask=widths <= index))
        if index < column_count and header.names[index]:
            columns[header.names[index]] = column
        elif (row := pc.index(pc.not_equal(column, ""), True).as_py()) >= 0 and (
            index > 0 or not _is_index_column(column)
        ):
            message = f"has {column[row].as_py()!r} in column {index + 1}, which has no name."
            advice = (
                f"Name it on line {header.line}, or put quotes around a cell that holds {header.separator!r}."
            )
            raise create_row_error(row, f"{message} {advice}")
    return columns, lines, header.separator


def _iterate_rows(text: str, separator: str) -> Iterator[_CsvRow]:
    """Yield the non-empty rows."""
    lines = (match[0] for match in re.finditer(r".*\n|.+", text))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if joined := "".join(cells).strip():
                if reader.line_num > line and _has_unclosed_quote(cells, separator, joined):
                    raise csv.Error("a quoted cell extends over the following rows")
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InvalidLineError(line, f'{error}. Look for a quote (") that is not closed.') from None


def _has_unclosed_quote(cells: list[str], separator: str, joined: str) -> bool:
    """Return whether a continuation line of a cell has as many separators as a whole row."""
    return any(line.count(separator) >= len(cells) - 1 for line in joined.split("\n")[1:])


def _collect_rows(data_rows: Iterator[_CsvRow], max_cells: int) -> tuple[pa.LargeListArray, np.ndarray]:
    """Convert the rows to Arrow in batches, since Arrow needs far less memory per cell than Python."""
    row_type = pa.large_list(pa.large_string())
    batches, lines, cell_count = [pa.array([], row_type)], [], 0
    while batch := list(islice(data_rows, _BATCH_ROWS)):
        lines += [line for line, _ in batch]
        batches.append(pa.array([cells for _, cells in batch], row_type))
        cell_count += len(batches[-1].values)
        if cell_count > max_cells:
            raise InvalidLineError(lines[-1], f"the table exceeds the limit of {max_cells:,} cells.")
    return pa.concat_arrays(batches), np.array(lines, dtype=np.int64)


def _is_index_column(column: pa.Array) -> bool:
    """Return whether `column` holds the row numbers that pandas and R write in an unnamed first column."""
    return pc.all(pc.utf8_is_digit(column)).as_py() and len(column.unique()) == len(column)


def _find_header(text: str, required_columns: Sequence[str]) -> _CsvHeader:
    """Return the row with the most `required_columns`, or else the first row that spans the table."""
    first_rows = {separator: _read_first_rows(text, separator) for separator in _SEPARATORS}
    if not any(first_rows.values()):
        next(_iterate_rows(text, ","), None)  # raises if an unclosed quote is the cause
        raise InvalidLineError(1, "the file is empty.")
    required_names = {normalize_column_name(name) for name in required_columns}
    candidates = [_CsvHeader(separator, *row) for separator, rows in first_rows.items() for row in rows]

    def score_header(header: _CsvHeader) -> tuple[int, int]:
        match_count = len(required_names.intersection(map(normalize_column_name, header.names)))
        return match_count, _count_nonempty(header.names)

    # A data row may repeat a column name, so only the first best row of each separator is a candidate.
    max_matches = max(score_header(header)[0] for header in candidates) if required_names else 0
    if max_matches:
        best = [header for header in candidates if score_header(header)[0] == max_matches]
        first_matches = {header.separator: header for header in reversed(best)}
        return max(
            (first_matches[separator] for separator in _SEPARATORS if separator in first_matches),
            key=score_header,
        )
    return _find_first_full_row(first_rows)


def _find_first_full_row(first_rows: dict[str, list[_CsvRow]]) -> _CsvHeader:
    def count_consistent_rows(separator: str) -> int:
        widths = Counter(len(cells) for _, cells in first_rows[separator] if _count_nonempty(cells) > 1)
        return max(widths.values(), default=0)

    separator = max(
        (separator for separator in _SEPARATORS if first_rows[separator]), key=count_consistent_rows
    )
    rows = first_rows[separator]
    modal_width = Counter(_count_nonempty(cells) for _, cells in reversed(rows)).most_common(1)[0][0]
    # With one data column after pandas' index column, half of the header's cells are empty.
    is_indexed = modal_width == 2 and rows[0][1][0] == "" and all(cells[0].isdigit() for _, cells in rows[1:])
    full_rows = rows if is_indexed else [row for row in rows if 2 * _count_nonempty(row[1]) > modal_width]
    line, names = next((row for row in full_rows if not row[1][0].startswith("#")), full_rows[0])
    if all(_NUMERAL.fullmatch(name) for name in names if name):
        excerpt = separator.join(names)[:80]
        raise InvalidLineError(line, f"{excerpt!r} holds numbers instead of column names. Add a header row.")
    return _CsvHeader(separator, line, names)


def _read_first_rows(text: str, separator: str) -> list[_CsvRow]:
    """Return the first rows as `separator` splits them, with whitespace normalized."""
    rows = []
    try:
        for line, cells in islice(_iterate_rows(text, separator), _HEADER_SEARCH_ROWS):
            rows.append((line, [" ".join(cell.split()) for cell in cells]))
    except InvalidLineError:
        pass  # for the correct separator it is raised again when the data rows are read
    return rows


def _count_nonempty(cells: list[str]) -> int:
    return len(cells) - cells.count("")
