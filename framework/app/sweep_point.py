"""One job of a sweep, described by its overrides so that thousands of them need little memory."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from framework.app.request import format_variant
from framework.config.composer import get_override_key, parse_override
from framework.results.directory import sanitize_filename


class SweepPoint(NamedTuple):
    overrides: list[str]
    settings: dict[str, Any]
    """The values of the swept keys."""
    directory: str
    """The result directory, relative to that of the sweep."""
    seed: int | None = None
    """The new seed of a tuned job."""

    @classmethod
    def from_overrides(cls, overrides: list[str], swept_keys: Sequence[str]) -> Self:
        parsed = {get_override_key(text): parse_override(text) for text in overrides}
        name = "_".join(
            f"{key.removeprefix('agents.')}-{parsed[key].get_value_element_as_str()}" for key in swept_keys
        )
        directory = sanitize_filename(name)
        if directory != name:  # two values must never share a directory
            directory += f"-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
        return cls(overrides, {key: parsed[key].value() for key in swept_keys}, directory)

    def to_tuned_point(self, seed: int) -> SweepPoint:
        overrides = [text for text in self.overrides if parse_override(text).key_or_group != "seed"]
        return SweepPoint([*overrides, f"seed={seed}"], self.settings, f"tuned/{self.directory}", seed)

    @property
    def name(self) -> str:
        swept = [text for text in self.overrides if get_override_key(text) in self.settings]
        return ("" if self.seed is None else "tuned ") + format_variant(swept, include_all=True)
