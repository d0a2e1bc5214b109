"""Compares column names regardless of letter case and spacing."""

import re
from collections.abc import Sequence


def normalize_column_name(name: str) -> str:
    """Return the form in which names are compared: `Next  State`, `next-state` and `next_state` are equal."""
    return re.sub(r"(?<=\w)-(?=[^\W\d])|[\s_]+", " ", name.casefold()).strip()


def describe_duplicate_name(column_names: Sequence[str]) -> str | None:
    """Return an error message about the first two equivalent `column_names`, or None if all are distinct."""
    first_positions: dict[str, int] = {}
    for position, name in enumerate(column_names, 1):
        first_position = first_positions.setdefault(normalize_column_name(name), position)
        if name and first_position != position:
            return f"columns {first_position} and {position} are both named {name!r}. Rename or remove one."
    return None
