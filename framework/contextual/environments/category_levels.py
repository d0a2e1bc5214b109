"""Reads a column of a user's table as categories, actions or arms."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from framework.contextual.limits import MAX_ARMS
from framework.core.errors import ConfigError
from framework.tables.reader import Table

NUMBER_PATTERN = re.compile(r"\W{0,3}\d[\d.,'\s]*([eE][-+]?\d+)?\W{0,2}")


class CategoryLevels(NamedTuple):
    """The sorted distinct values of a column, ignoring letter case and the spelling of numbers and booleans."""

    keys: list[str]
    """The normalised form of each level. `names` holds a spelling from the table."""
    names: list[str]
    codes: np.ndarray
    """The index of each row's level."""


def normalise_value(text: str) -> str:
    """Normalise the Unicode form, letter case and whitespace, for comparison."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def read_levels(table: Table, name: str) -> CategoryLevels:
    from framework.tables.type_conversion import FALSE_WORDS, TRUE_WORDS

    texts, codes = table.parse_categories(name)
    keys = [normalise_value(text) for text in texts]
    order: Sequence[float | str] = keys
    has_mixed_flags = {"t", "f"} & set(keys) and {"y", "n"} & set(keys)
    if set(keys) <= {*TRUE_WORDS, *FALSE_WORDS} and not has_mixed_flags:
        order = keys = ["1" if key in TRUE_WORDS else "0" for key in keys]
    elif all(NUMBER_PATTERN.fullmatch(key) and not re.match(r"0\d|\d{15}", key) for key in keys):
        try:
            order = table.select_subtable(name, np.unique(codes, return_index=True)[1]).numbers(name).tolist()
            keys = [f"{value + 0.0:.15g}" for value in order]
        except ConfigError:
            pass
    names_by_key = {keys[index]: texts[index] for index in sorted(range(len(keys)), key=order.__getitem__)}
    codes_by_key = {key: index for index, key in enumerate(names_by_key)}
    return CategoryLevels(
        list(names_by_key),
        list(names_by_key.values()),
        np.array([codes_by_key[key] for key in keys], np.int32)[codes],
    )


def read_actions(table: Table, name: str) -> CategoryLevels:
    """Read labels or logged actions, which must not be missing. `none` is a valid action."""
    levels, column_name = read_levels(table, name), table.get_column_name(name)
    for row in np.flatnonzero(
        table.find_missing_cells(name) & (np.array(levels.keys) != "none")[levels.codes]
    )[:1]:
        raise table.error(
            row,
            f"column {column_name!r} holds {levels.names[levels.codes[row]]!r}. Fill it or remove the row.",
        )
    spellings: dict[float, str] = {}
    for text in table.parse_categories(name)[0]:
        if re.fullmatch(r"\d+\.\d*[1-9]0*", text) and spellings.setdefault(float(text), text) != text:
            message = (
                f"holds both {spellings[float(text)]} and {text}. Spell them identically, or add a letter."
            )
            raise ConfigError(table.key, f"column {column_name!r} of {table.path} {message}")
    return levels


def read_arms(table: Table, name: str, key: str) -> CategoryLevels:
    levels, row_count = read_actions(table, name), len(table)
    if not 2 <= (arm_count := len(levels.keys)) <= min(MAX_ARMS, max(10, row_count // 2)):
        raise ConfigError(
            key,
            f"column {table.get_column_name(name)!r} of {table.path} has "
            f"{arm_count:,} distinct value{'s' * (arm_count > 1)} "
            f"in {row_count:,} rows. Each is an arm: it needs from 2 to {MAX_ARMS:,} that repeat.",
        )
    return levels
