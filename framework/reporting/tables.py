"""Formats tables for the terminal, Markdown and LaTeX."""

import math
import re
from collections.abc import Collection
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from pandas import DataFrame

_HEADINGS = {"simulations_per_second": "simulations/s", "memory_bytes": "memory (bytes)", "elo": "Elo"}
_SCIENTIFIC_BELOW = 1e-4  # the threshold of the `g` format, which `format_number` uses
_ROUNDING_ERROR = 1e-14  # relative to the largest number of an estimate
_LATEX_ESCAPES = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
}
_LATEX_ESCAPES |= {">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"}
_LATEX_ESCAPES |= {character: "\\" + character for character in "&%$#_{}"}


class FormattedTable(NamedTuple):
    headings: list[str]
    rows: list[list[str]]
    is_numeric: list[bool]


def format_cells(table: DataFrame, keys: Collection[str] = ()) -> FormattedTable:
    """Format every cell, and drop empty columns.

    NAME, NAME_low and NAME_high become one cell, rounded to the precision of the confidence interval. The
    columns in `keys` hold config values, and are not rounded.
    """
    data = table.to_dict("list")
    bound_columns = {f"{name}_{end}" for name in data for end in ("low", "high")}
    headings, columns, is_numeric = [], [], []
    for name, values in data.items():
        if name in bound_columns:
            continue
        if f"{name}_low" in data:
            column = list(
                map(format_interval, values, data[f"{name}_low"], data[f"{name}_high"], strict=True)
            )
        else:
            column = list(map(format_setting if name in keys else format_number, values))
        if any(column):
            headings.append(format_heading(str(name)))
            columns.append(column)
            is_numeric.append(not any(isinstance(value, str) for value in values))
    return FormattedTable(headings, [list(row) for row in zip(*columns, strict=True)], is_numeric)


def format_heading(name: str) -> str:
    return _HEADINGS.get(name, name if "." in name else name.replace("_", " "))


def format_number(value: object) -> str:
    if _is_missing(value):
        return ""
    if isinstance(value, bool) or not isinstance(value, int | float | np.number):
        return str(value)
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    value = float(value)
    return f"{value:,.0f}" if abs(value) >= 1000 or value.is_integer() else f"{value:.4g}"


def format_setting(value: object) -> str:
    """Format a config value without rounding, so that 0.99999 is not shown as 1."""
    return f"{value:,.15g}" if isinstance(value, float) and not _is_missing(value) else format_number(value)


def format_interval(mean: float | None, low: float | None, high: float | None) -> str:
    """Format an estimate to the precision of its interval, and to at least two significant digits.

    If only one of `low` and `high` is missing, the interval is open on that side.
    """
    low, high = (math.nan if bound is None else bound for bound in (low, high))
    has_low, has_high = math.isfinite(low), math.isfinite(high)
    if mean is None or not math.isfinite(mean) or not (has_low or has_high):
        return format_number(mean)
    if has_low and has_high and math.isclose(low, high, rel_tol=1e-12):
        return format_number(mean)
    bounds = [low] * has_low + [high] * has_high
    magnitude = max(map(abs, [mean, *bounds]))
    half_width = abs(high - low) / 2 if has_low and has_high else abs(mean - bounds[0])
    decimals = max(0, 1 - _get_exponent(half_width or magnitude or 1))

    def format_value(value: float) -> str:
        if abs(value) <= magnitude * _ROUNDING_ERROR:
            return "0" if magnitude < _SCIENTIFIC_BELOW else f"{0:.{decimals}f}"
        exponent = _get_exponent(value)
        if abs(value) < _SCIENTIFIC_BELOW:
            return f"{value:.{max(1, decimals + exponent)}e}"
        return f"{value:.{max(decimals, 1 - exponent)}f}"

    lower = f"[{format_value(low)}" if has_low else "(-inf"
    upper = f"{format_value(high)}]" if has_high else "inf)"
    return f"{format_value(mean)} {lower}, {upper}"


def _get_exponent(value: float) -> int:
    return math.floor(math.log10(abs(value)))


def to_markdown(table: FormattedTable) -> str:
    def format_row(row: list[str]) -> str:
        return (
            "| "
            + " | ".join(re.sub(r"([\\`*_<>|&$~]|\](?=\())", r"\\\1", " ".join(cell.split())) for cell in row)
            + " |\n"
        )

    separator = "|" + "|".join("--:" if is_numeric else ":--" for is_numeric in table.is_numeric) + "|\n"
    return format_row(table.headings) + separator + "".join(map(format_row, table.rows))


def to_latex(table: FormattedTable) -> str:
    """Return a `tabular` environment, which needs the booktabs package."""

    def format_row(row: list[str]) -> str:
        return " & ".join(map(_format_latex_cell, row, table.is_numeric, strict=True)) + " \\\\\n"

    alignment = "".join("r" if is_numeric else "l" for is_numeric in table.is_numeric)
    body = f"\\toprule\n{format_row(table.headings)}\\midrule\n{''.join(map(format_row, table.rows))}\\bottomrule\n"
    return f"\\begin{{tabular}}{{{alignment}}}\n{body}\\end{{tabular}}\n"


def _format_latex_cell(cell: str, is_numeric: bool) -> str:
    text = "".join(_LATEX_ESCAPES.get(character, character) for character in " ".join(cell.split()))
    text = re.sub(r"(?<![^\s}])-(?=\d)", "$-$", text)
    if is_numeric:
        text = re.sub(r"(?<=\d)e\+?(-?\d+)", lambda match: rf"${{}}\times 10^{{{int(match[1])}}}$", text)
        text = re.sub(r"(-?)\binf\b", r"$\1\\infty$", text)
    return text


def _is_missing(value: object) -> bool:
    return value is None or value != value
