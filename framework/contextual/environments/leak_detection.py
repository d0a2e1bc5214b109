"""Detects target leakage: feature columns that reveal a label, a reward or a logged action."""

from collections.abc import Mapping
from functools import cache

import numpy as np

from framework.contextual.environments.category_levels import read_levels
from framework.tables.reader import Table

SAMPLE_ROW_COUNT = 200
MIN_REPEATS = 10


class OutcomeMatcher:
    """Compares columns with the outcome columns. `uses` maps each outcome's name to its use, such as "label"."""

    def __init__(self, table: Table, uses: Mapping[str, str]) -> None:
        self.table, self.uses = table, uses
        self.patterns = {name: self.compute_equality_pattern(name) for name in uses}
        self.get_codes = cache(lambda name: read_levels(table, name).codes)

    def compute_equality_pattern(self, name: str) -> np.ndarray:
        """Return which pairs of the first rows are equal, as a filter before whole columns are compared."""
        first_rows = np.arange(min(len(self.table), SAMPLE_ROW_COUNT))
        codes = read_levels(self.table.select_subtable(name, first_rows), name).codes
        return codes[:, None] == codes

    def find_determining_outcome(self, codes: np.ndarray, uses: tuple[str, ...]) -> str | None:
        """Return an outcome with one of `uses` and repeated values, which determines the non-constant `codes`."""
        for outcome, use in self.uses.items():
            if use in uses and codes.min() < codes.max():
                outcome_codes = self.get_codes(outcome)
                mapping = np.zeros(outcome_codes.max() + 1, codes.dtype)
                mapping[outcome_codes] = codes
                has_repeats = len(outcome_codes) >= MIN_REPEATS * len(mapping)
                if has_repeats and np.array_equal(mapping[outcome_codes], codes):
                    return outcome
        return None

    def select_rows(self, name: str, rows: np.ndarray) -> OutcomeMatcher:
        """Return a matcher for the outcome columns and the column `name`, restricted to `rows`."""
        return OutcomeMatcher(self.table.select_subtable([name, *self.uses], rows), self.uses)

    def find_matching_outcome(self, name: str) -> tuple[str, bool] | None:
        """Return an outcome whose values match the column `name` one to one, and whether they are identical."""
        pattern = self.compute_equality_pattern(name)
        for outcome, outcome_pattern in self.patterns.items():
            if not np.array_equal(pattern, outcome_pattern):
                continue
            keys, _, codes = read_levels(self.table, name)
            outcome_keys, _, outcome_codes = read_levels(self.table, outcome)
            if keys == outcome_keys and np.array_equal(codes, outcome_codes):
                return outcome, True
            pairs = np.unique(codes.astype(int) * len(outcome_keys) + outcome_codes)
            if len(pairs) == len(keys) == len(outcome_keys) and _is_match_significant(codes, outcome_codes):
                return outcome, False
        return None


def _is_match_significant(codes: np.ndarray, other_codes: np.ndarray) -> bool:
    """Whether a one-to-one match is evidence of a leak.

    Any two constant columns match. So do any two without repeats, which must also order the rows identically.
    """
    value_count = int(codes.max()) + 1
    if 2 * value_count <= len(codes):
        return value_count > 1
    is_monotone = np.array_equal(codes, other_codes) or np.array_equal(codes, value_count - 1 - other_codes)
    return value_count >= MIN_REPEATS and is_monotone
