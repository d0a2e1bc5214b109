"""Infers how each column of a user's table is used: as a number, as a category, or not at all."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from framework.contextual.environments.category_levels import NUMBER_PATTERN, read_levels
from framework.contextual.environments.feature_encoding import EncodedFeatures, read_bounded_numbers
from framework.contextual.environments.leak_detection import MIN_REPEATS, SAMPLE_ROW_COUNT, OutcomeMatcher
from framework.contextual.limits import MAX_FEATURES
from framework.core.component import Component
from framework.core.errors import ConfigError
from framework.tables.column_names import normalize_column_name
from framework.tables.reader import Table

MAX_LEVELS = 50
_CODE_NAME_PATTERN = re.compile(
    r"(?i:(^|[\s_.-])(id|uuid|guid|key|code|zip|postcode)$|^unnamed)|[a-z](ID|Id)$"
)
_SERIAL_NAME_PATTERN = re.compile(r"(?i)(^|[\s_.-])(no|nr|num|number)\.?$|(?<![aub])id$|#")
_TIME_PATTERN = re.compile(
    r"(\d{1,4}([-/.])(\d\d?|[^\W\d]{3})\2(\d\d|\d{4})|\d\d? \w{3,9} \d{4}|\w{3,9} \d\d?, \d{4})([T ].*)?|\d\d?:\d\d.*"
)


class ColumnRole(NamedTuple):
    column: str
    kind: Literal["number", "category", "other"]
    use: str
    """The description of the role in the result."""
    levels: tuple[str, ...] = ()
    has_missing: bool = False
    is_flagged: bool = False
    """Whether the report repeats `use` in a note: the column leaks an outcome, or its unit was inferred."""


class ColumnSelection(Component):
    """The parameters that override schema inference."""

    columns: list[str] | None = None
    """The columns to use as features. By default all suitable columns are used."""
    ignore: list[str] | None = None
    categories: list[str] | None = None
    """Columns to treat as categorical, although they hold numbers or many distinct values."""

    def get_named_columns(self) -> list[str]:
        return [*(self.columns or ()), *(self.ignore or ()), *(self.categories or ())]

    def infer_roles(self, table: Table, outcomes: Mapping[str, str]) -> list[ColumnRole]:
        """Return the roles, sorted by column name. `outcomes` maps the columns that are never features to their use."""
        outcome_uses = {table.get_column_name(name): use for name, use in outcomes.items()}
        if len(outcome_uses) < len(outcomes):
            raise ConfigError("", f"{', '.join(outcomes)} must be different columns.")
        listed, ignored, categorical = (
            {table.get_column_name(name) for name in names or ()}
            for names in (self.columns, self.ignore, self.categories)
        )
        for key, names in (("columns", listed), ("categories", categorical)):
            for name in sorted(names & set(outcome_uses)):
                raise ConfigError(key, f"{name!r} is the {outcome_uses[name]}, so it cannot be a feature.")
        matcher, roles = OutcomeMatcher(table, outcome_uses), []
        for name in sorted(table.columns, key=normalize_column_name):
            if name in outcome_uses:
                roles.append(ColumnRole(name, "other", outcome_uses[name]))
            elif name in ignored or (self.columns is not None and name not in listed):
                roles.append(ColumnRole(name, "other", "not used: left out by the config"))
            else:
                roles.append(_infer_role(table, name, matcher, name in listed, name in categorical))
        return _exclude_label_encodings(table, roles, matcher, listed)


def has_numeric_cell(table: Table, name: str) -> bool:
    """Return whether any cell is a number, possibly with a currency or unit symbol."""
    return any(map(NUMBER_PATTERN.fullmatch, _select_filled_rows(table, name)[1].parse_categories(name)[0]))


def encode_table(table: Table, roles: Sequence[ColumnRole]) -> EncodedFeatures:
    """Encode the columns of `table` according to `roles`, which may have been inferred from another table."""
    numeric, coded = ([role for role in roles if role.kind == kind] for kind in ("number", "category"))
    numbers = np.full((len(table), len(numeric)), np.nan)
    codes = np.full((len(table), len(coded)), -1, np.int16)
    for index, role in enumerate(numeric):
        filled_rows, subtable = _select_filled_rows(table, role.column)
        if len(filled_rows):
            numbers[filled_rows, index] = read_bounded_numbers(subtable, role.column)
    for index, role in enumerate(coded):
        filled_rows, subtable = _select_filled_rows(table, role.column)
        if len(filled_rows):
            levels = read_levels(subtable, role.column)
            codes_by_level = {key: code for code, key in enumerate(role.levels)}
            codes[filled_rows, index] = np.array([codes_by_level.get(key, -1) for key in levels.keys])[
                levels.codes
            ]
    missing_columns = [index for index, role in enumerate(numeric) if role.has_missing]
    encoded = EncodedFeatures.from_arrays(
        numbers, False, missing_columns, codes, [len(role.levels) for role in coded]
    )
    if encoded.features > MAX_FEATURES:
        message = f"{table.path} gives {encoded.features:,} features, and the limit is {MAX_FEATURES:,}."
        raise ConfigError("columns", f"{message} List the columns to use.")
    return encoded


def _exclude_label_encodings(
    table: Table, roles: list[ColumnRole], matcher: OutcomeMatcher, listed: set[str]
) -> list[ColumnRole]:
    """Exclude columns that are each a function of the label and together identify it, as one-hot ones do."""
    label = next((name for name, use in matcher.uses.items() if use == "label"), None)
    if label is None:
        return roles
    names, codes_by_label = [], []
    first_rows = np.unique(matcher.get_codes(label), return_index=True)[1]
    for role in roles:
        if role.kind != "other" and not table.find_missing_cells(role.column).any():
            codes = table.parse_categories(role.column)[1]
            if role.column not in listed and matcher.find_determining_outcome(codes, ("label",)):
                names.append(role.column)
                codes_by_label.append(codes[first_rows])
    if len(set(zip(*codes_by_label, strict=True))) < len(first_rows):
        return roles
    reason = f"it is one of {len(names)} columns that together match {label!r} one to one"
    return [_create_leak_role(role.column, reason) if role.column in names else role for role in roles]


def _create_leak_role(name: str, reason: str) -> ColumnRole:
    advice = "list it in env.columns if it is known before the choice"
    return ColumnRole(name, "other", f"not used: {reason}; {advice}", is_flagged=True)


def _select_filled_rows(table: Table, name: str) -> tuple[np.ndarray, Table]:
    filled_rows = np.flatnonzero(~table.find_missing_cells(name))
    return filled_rows, table if len(filled_rows) == len(table) else table.select_subtable(name, filled_rows)


def _infer_role(
    table: Table, name: str, matcher: OutcomeMatcher, is_listed: bool, is_categorical: bool
) -> ColumnRole:
    filled_rows, subtable = _select_filled_rows(table, name)
    if not len(filled_rows):
        return ColumnRole(name, "other", "not used: empty")
    missing_count = len(table) - len(filled_rows)
    filled_matcher = matcher.select_rows(name, filled_rows) if missing_count else matcher
    match = filled_matcher.find_matching_outcome(name)
    if match and match[1] and not is_listed:
        return ColumnRole(name, "other", f"not used: a copy of {match[0]!r}")
    if (
        missing_count >= MIN_REPEATS
        and not is_listed
        and (
            outcome := matcher.find_determining_outcome(
                table.find_missing_cells(name), ("label", "reward", "action")
            )
        )
    ):
        return ColumnRole(name, "other", f"not used: where it is missing gives {outcome!r} away")
    if (
        "action" in matcher.uses.values()
        and not is_listed
        and (
            outcome := filled_matcher.find_determining_outcome(
                subtable.parse_categories(name)[1], ("action",)
            )
        )
    ):
        return ColumnRole(
            name, "other", f"not used: it describes the chosen {outcome!r}, and so is no context"
        )
    if match and not is_listed:
        return _create_leak_role(name, f"it matches {match[0]!r} one to one")
    if (
        "reward" in matcher.uses.values()
        and not is_listed
        and (
            outcome := filled_matcher.find_determining_outcome(
                subtable.parse_categories(name)[1], ("reward",)
            )
        )
    ):
        return _create_leak_role(name, f"it is a function of {outcome!r}")
    role = (
        _infer_category_role(subtable, name, missing_count, is_categorical=True)
        if is_categorical
        else _infer_role_from_values(subtable, name, missing_count, is_listed)
    )
    if role.kind == "other":
        if is_listed and role.use != "not used: constant":
            message = f"{name!r} looks like {role.use.removeprefix('not used: ')}."
            raise ConfigError("columns", f"{message} Convert it to numbers, or add it to env.categories.")
        return role
    use = role.use + (f"; {missing_count:,} missing" if missing_count else "")
    if match:
        use += f"; it gives {match[0]!r} away, and is used because env.columns lists it"
    return role._replace(use=use, is_flagged=bool(match))


def _infer_role_from_values(subtable: Table, name: str, missing_count: int, is_listed: bool) -> ColumnRole:
    rows = np.unique(np.linspace(0, len(subtable) - 1, SAMPLE_ROW_COUNT).astype(int))
    sample = subtable.select_subtable(name, rows).text(name).tolist()
    if 2 * sum(bool(_TIME_PATTERN.fullmatch(text)) for text in sample) > len(sample):
        return ColumnRole(name, "other", "not used: a date or time")
    if _CODE_NAME_PATTERN.search(name) and not is_listed:
        return _infer_category_role(subtable, name, missing_count)
    if 2 * sum(bool(NUMBER_PATTERN.fullmatch(text)) for text in sample) <= len(sample):
        return _infer_category_role(subtable, name, missing_count)
    try:
        values = read_bounded_numbers(subtable, name)
    except ConfigError as error:
        advice = "If it is not a column of numbers, add it to env.categories or env.ignore."
        raise ConfigError(error.key, f"{error.message} {advice}") from None
    if values.min() == values.max() or np.isin(values, (0, 1)).all():
        return _infer_category_role(subtable, name, missing_count)
    is_ordered = len(values) >= MIN_REPEATS and abs(np.sign(np.diff(values)).sum()) == len(values) - 1
    is_serial = np.ptp(values) == len(values) - 1 or is_ordered or _SERIAL_NAME_PATTERN.search(name)
    if is_serial and not is_listed and (values % 1 == 0).all() and len(np.unique(values)) == len(values) >= 5:
        return ColumnRole(name, "other", "not used: an identifier")
    return ColumnRole(name, "number", "number, scaled by earlier rows", has_missing=missing_count > 0)


def _infer_category_role(
    subtable: Table, name: str, missing_count: int, is_categorical: bool = False
) -> ColumnRole:
    distinct_count = len(subtable.parse_categories(name)[0])
    if not is_categorical and (
        distinct_count == len(subtable) >= 5 or distinct_count > max(MAX_LEVELS, len(subtable) // 2)
    ):
        return ColumnRole(name, "other", "not used: an identifier or free text")
    keys, _, codes = read_levels(subtable, name)
    if len(keys) == 1 and not missing_count:
        return ColumnRole(name, "other", "not used: constant")
    kept = np.sort(np.argsort(-np.bincount(codes), kind="stable")[:MAX_LEVELS])
    use = f"category with {len(keys):,} value{'s' * (len(keys) > 1)}"
    use += f", of which the {MAX_LEVELS} commonest are told apart" * (len(keys) > MAX_LEVELS)
    return ColumnRole(name, "category", use, tuple(keys[index] for index in kept))
