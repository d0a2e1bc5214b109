"""Converts a column of cells to numbers, text, booleans or dates, with vectorized Arrow operations."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

TRUE_WORDS = ("true", "t", "yes", "y", "1", "1.0", "1,0")
FALSE_WORDS = ("false", "f", "no", "n", "0", "0.0", "0,0")
_MISSING_VALUES = ("", "na", "n/a", "#n/a", "nan", "null", "none", "missing", "-", "?")
_DATE_FORMATS: tuple[str, ...] = (
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%Y%m%d",
    "%d.%m.%Y",
    "%d.%m.%y",
    "%d %b %Y",
    "%d %B %Y",
)
_DATE_FORMATS += ("%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y")
_DATE_FORMATS += tuple(
    f"%{a}{mark}%{b}{mark}%{year}" for mark in "/-" for a, b in ("dm", "md") for year in "Yy"
)
_TIME_OF_DAY = r"[T ]\d{1,2}:\d\d.*$"

_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_SPACE_GROUPED = r"^[-+]?[1-9]\d{0,2}([ ']\d{3})+([.,]\d+)? ?%?$"
# Templates in which M is the period or comma under test, and O is the other of the two:
_AMBIGUOUS = r"^[-+]?[1-9]\d{0,2}[M]\d{3} ?%?$"
_DECIMAL = r"^[-+]?[\dO]*[M]\d+([eE][-+]?\d+)? ?%?$"
_GROUPED = r"^[-+]?[1-9]\d{0,2}(([M]\d{3})+[O]\d+|([M]\d{3}){2,}) ?%?$"


class InvalidCellError(Exception):
    """A cell cannot be converted. `message` continues a sentence that starts with the column name."""

    def __init__(self, row: int, message: str) -> None:
        super().__init__(row, message)
        self.row = row
        self.message = message


def convert_to_categories(cells: pa.Array) -> tuple[list[str], np.ndarray]:
    encoded = _get_nonempty_strings(cells).dictionary_encode()
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()


def convert_to_text(cells: pa.Array) -> np.ndarray:
    texts, codes = convert_to_categories(cells)
    return np.array(texts, dtype=str)[codes]


def find_missing(cells: pa.Array) -> np.ndarray:
    if pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type):
        return np.array(cells.is_null(nan_is_null=True))
    return _match_words(_trim_cells(cells).fill_null(""), _MISSING_VALUES)


def convert_to_dates(cells: pa.Array) -> np.ndarray:
    """Parse dates. At least one format must match the whole column, and all formats that match must agree."""
    import pandas

    strings = _get_nonempty_strings(cells)
    texts = pc.replace_substring_regex(strings, _TIME_OF_DAY, "").to_pylist()

    def parse_dates(texts: list[str], date_format: str) -> np.ndarray:
        return (
            pandas.to_datetime(texts, format=date_format, errors="coerce").to_numpy().astype("datetime64[D]")
        )

    candidates = [
        parse_dates(texts, date_format)
        for date_format in _DATE_FORMATS
        if not np.isnat(parse_dates(texts[:1], date_format)).all()
    ]
    candidates.sort(key=lambda dates: np.isnat(dates).sum())
    is_unparsed = np.isnat(candidates[0]) if candidates else np.ones(1, bool)
    _reject_invalid(
        is_unparsed, strings, "which is not a date in the column's format. Write dates such as 2024-01-31."
    )
    for other in candidates[1:]:
        if not np.isnat(other).any():
            message = "where the day or the month may come first. Write dates such as 2024-01-31."
            _reject_invalid(other != candidates[0], strings, message)
    return candidates[0]


def convert_to_booleans(cells: pa.Array) -> np.ndarray:
    strings = _get_nonempty_strings(cells)
    _reject_invalid(
        ~_match_words(strings, TRUE_WORDS + FALSE_WORDS),
        strings,
        "which is not a boolean. Write true/false, yes/no or 1/0.",
    )
    return _match_words(strings, TRUE_WORDS)


def convert_to_numbers(cells: pa.Array, period_may_group: bool) -> np.ndarray:
    """Parse finite numbers. `period_may_group` is true if the file's locale may write 1234 as 1.234."""
    if pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type):
        _reject_empty(cells.is_null())
        values = np.array(cells, dtype=np.float64)
    else:
        cells = _get_nonempty_strings(cells)
        values = _parse_numbers(cells, period_may_group)
    _reject_invalid(~np.isfinite(values), cells, "which is not a finite number. Write one or remove the row.")
    return values


def _parse_numbers(cells: pa.Array, period_may_group: bool) -> np.ndarray:
    try:
        values = _cast_to_floats(cells)
    except pa.ArrowInvalid:
        if _match_words(cells, TRUE_WORDS + FALSE_WORDS).all():
            return _match_words(cells, TRUE_WORDS).astype(np.float64)
        return _parse_formatted_numbers(cells, period_may_group)
    if period_may_group:
        _reject_ambiguous(cells, cells, period_may_group)
    return values


def _parse_formatted_numbers(cells: pa.Array, period_may_group: bool) -> np.ndarray:
    """Parse numbers with thousands separators, decimal commas, percent signs or fraction bars."""
    text = pc.replace_substring(cells, "\N{MINUS SIGN}", "-")
    text = pc.replace_substring_regex(text, r"[\x{a0}\x{202f}\x{2019}]", " ")  # other thousands separators
    _reject_ambiguous(text, cells, period_may_group)
    text = _replace_in_rows(text, _match_pattern(text, _SPACE_GROUPED), r"[^-+\d.,%]", "")
    for mark in ".,":
        text = _replace_in_rows(text, _match_pattern(text, _build_pattern(_GROUPED, mark)), f"[{mark}]", "")
    text = pc.replace_substring(text, ",", ".")
    text = _replace_in_rows(text, np.asarray(pc.ends_with(text, "%")), " ?%$", "e-2")
    is_fraction = _match_pattern(text, r"^[-+]?\d+ ?/ ?\d+$")
    numerators = _replace_in_rows(text, is_fraction, " ?/.*", "")
    _reject_invalid(
        ~_match_pattern(numerators, _NUMBER),
        cells,
        "which is not a number. Write one such as 0.25, 25% or 1/4.",
    )
    values = _cast_to_floats(numerators)
    with np.errstate(divide="ignore", invalid="ignore"):
        values[is_fraction] /= _cast_to_floats(
            pc.replace_substring_regex(text.filter(is_fraction), ".*/ ?", "")
        )
    return values


def _reject_ambiguous(text: pa.Array, cells: pa.Array, period_may_group: bool) -> None:
    """Reject 1,234 and 1.234 unless the rest of the column, or the file's separator, identifies the decimal mark."""
    ambiguous = {mark: _match_pattern(text, _build_pattern(_AMBIGUOUS, mark)) for mark in ".,"}
    if not any(rows.any() for rows in ambiguous.values()):
        return
    decimal_marks = set()
    for mark, other in (".,", ",."):
        if (_match_pattern(text, _build_pattern(_DECIMAL, mark)) & ~ambiguous[mark]).any():
            decimal_marks.add(mark)
        if _match_pattern(text, _build_pattern(_GROUPED, mark)).any():
            decimal_marks.add(other)
    if not decimal_marks and not period_may_group:
        decimal_marks = {"."}
    for mark, rows in ambiguous.items():
        if rows.any() and decimal_marks != {mark}:
            value = text[int(rows.argmax())].as_py().rstrip(" %")
            integer, decimal = value.replace(mark, ""), f"{value}0"
            message = f"where {mark!r} may mark thousands or decimals. Write {integer} or {decimal}."
            _reject_invalid(rows, cells, message)


def _build_pattern(template: str, mark: str) -> str:
    return template.replace("M", mark).replace("O", ".,".replace(mark, ""))


def _trim_cells(cells: pa.Array) -> pa.Array:
    try:
        return pc.utf8_trim_whitespace(cells.cast(pa.large_string()))
    except pa.ArrowException:
        raise InvalidCellError(
            0, f"holds values of type {cells.type}. Give each cell one number or word."
        ) from None


def _get_nonempty_strings(cells: pa.Array) -> pa.Array:
    strings = _trim_cells(cells)
    _reject_empty(pc.equal(strings.fill_null(""), ""))
    return strings


def _cast_to_floats(strings: pa.Array) -> np.ndarray:
    return strings.cast(pa.float64()).to_numpy().copy()


def _match_pattern(strings: pa.Array, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(strings, pattern))


def _match_words(strings: pa.Array, words: tuple[str, ...]) -> np.ndarray:
    return np.array(pc.is_in(pc.utf8_lower(strings), pa.array(words, strings.type)))


def _replace_in_rows(strings: pa.Array, rows: np.ndarray, pattern: str, replacement: str) -> pa.Array:
    if not rows.any():
        return strings
    return pc.if_else(rows, pc.replace_substring_regex(strings, pattern, replacement), strings)


def _reject_empty(is_empty: pa.Array) -> None:
    if (row := pc.index(is_empty, True).as_py()) >= 0:
        raise InvalidCellError(row, "is empty. Fill the cell or remove the row.")


def _reject_invalid(is_invalid: np.ndarray, cells: pa.Array, message: str) -> None:
    if is_invalid.any():
        row = int(is_invalid.argmax())
        raise InvalidCellError(row, f"holds {cells[row].as_py()!r}, {message}")
