"""Daily returns in percent, from a table of prices or of returns."""

from typing import Literal

import numpy as np

from framework.contextual.environments.feature_encoding import read_bounded_numbers
from framework.contextual.limits import MAX_MAGNITUDE
from framework.core.errors import ConfigError
from framework.tables.reader import Table

ValueKind = Literal["prices", "returns", "percent_returns", "gross_returns", "log_returns"]
VALUE_DESCRIPTIONS = {
    "prices": "price; its return is",
    "returns": "return as a fraction (0.01 is 1%; see env.values),",
    "percent_returns": "return in percent (1 is 1%; see env.values),",
    "gross_returns": "gross return (1.01 is 1%),",
    "log_returns": "logarithmic return,",
}
_LOWER_LIMITS = {
    "prices": (1 / MAX_MAGNITUDE, "a price must be above 0. If these are returns, set env.values"),
    "returns": (-1.0, "a return as a fraction must be at least -1. See env.values"),
    "percent_returns": (-100.0, "a return in percent must be at least -100"),
    "gross_returns": (0.0, "a gross return must be at least 0"),
}
_MIN_NEGATIVE_FRACTION = 0.1
_MAX_FRACTION_SIZE, _MIN_PERCENT_SIZE = 0.1, 0.5
"""Limits on the root mean square of the most volatile asset. Between them the unit is ambiguous."""
_MAX_GROSS_OFFSET, _MIN_PRICE_AUTOCORRELATION, _MIN_GROSS_ROWS = 0.02, 0.5, 20


def read_returns(table: Table, kind: ValueKind | None) -> tuple[np.ndarray, ValueKind]:
    """Return the returns by day and asset, and the kind of values. `table` has a column per asset, oldest row first."""
    if len(table) > 1 and all(
        table.find_missing_cells(name)[0] for name in table.columns
    ):  # the first day has no return
        table = table.select_subtable(table.columns, np.arange(1, len(table)))
    values = np.column_stack([read_bounded_numbers(table, name) for name in table.columns])
    if kind == "percent_returns" and any(_has_percent_sign(table, name) for name in table.columns):
        raise ConfigError("values", "a cell such as 1% is read as the fraction 0.01. Set env.values=returns.")
    kind = kind or _infer_kind(table, values)
    if kind in _LOWER_LIMITS:
        minimum, requirement = _LOWER_LIMITS[kind]
        for row, asset in np.argwhere(values < minimum)[:1]:
            message = f"column {table.columns[asset]!r} holds {values[row, asset]:g}, and {requirement}."
            raise table.error(row, message)
    returns = _convert_to_percent(values, kind)
    if len(returns) < 2:
        message = "needs at least 3 days of prices or 2 of returns: today's return, then tomorrow's."
        raise ConfigError("path", f"{table.path} {message}")
    for day, asset in np.argwhere(returns > MAX_MAGNITUDE)[:1]:
        row = day + len(values) - len(returns)
        raise table.error(row, f"column {table.columns[asset]!r} jumps by more than {MAX_MAGNITUDE:g}%.")
    return returns, kind


def _convert_to_percent(values: np.ndarray, kind: ValueKind) -> np.ndarray:
    match kind:
        case "prices":
            return 100 * (values[1:] / values[:-1] - 1)
        case "gross_returns":
            return 100 * (values - 1)
        case "log_returns":
            with np.errstate(over="ignore"):
                return 100 * np.expm1(values)
    return 100 * values if kind == "returns" else values


def _has_percent_sign(table: Table, name: str) -> bool:
    return any(text.endswith("%") for text in table.parse_categories(name)[0])


def _infer_kind(table: Table, values: np.ndarray) -> ValueKind:
    """Raise `ConfigError` where the values fit more than one kind."""
    if all(_has_percent_sign(table, name) for name in table.columns):
        return "returns"
    is_signed = (values < 0).mean(axis=0) >= _MIN_NEGATIVE_FRACTION
    if not is_signed.any():
        if _is_gross_return_series(values):
            message = "has uncorrelated values near 1. Set env.values=gross_returns or env.values=prices."
            raise ConfigError("values", f"{table.path} {message}")
        return "prices"
    sizes = np.sqrt((values**2).mean(axis=0))
    for asset in np.flatnonzero(~is_signed & (sizes > sizes[is_signed].max()))[:1]:
        signed_name, name = table.columns[is_signed.argmax()], table.columns[asset]
        message = f"column {signed_name!r} of {table.path} looks like returns, and {name!r} like prices."
        raise ConfigError("columns", f"{message} List columns of one kind, or set env.values.")
    if sizes.max() < _MAX_FRACTION_SIZE and values.min() >= -1:
        return "returns"
    if sizes.max() >= _MIN_PERCENT_SIZE and values.min() < -1:
        return "percent_returns"
    message = f"{table.path} holds returns of about {sizes.max():.2g}, whose unit is ambiguous."
    advice = "Set env.values=returns if 0.01 means 1%, or env.values=percent_returns if 1 does."
    raise ConfigError("values", f"{message} {advice}")


def _is_gross_return_series(values: np.ndarray) -> bool:
    """Whether all columns lie around 1 and, unlike prices, have little autocorrelation."""
    if len(values) < _MIN_GROSS_ROWS or (np.abs(np.median(values, axis=0) - 1) > _MAX_GROSS_OFFSET).any():
        return False
    deviations = values - values.mean(axis=0)
    return bool((deviations[1:] * deviations[:-1]).sum() < _MIN_PRICE_AUTOCORRELATION * (deviations**2).sum())
