"""The text form of a position: the names of the actions played from the start."""

import re
from collections.abc import Iterable

from framework.core.errors import ComponentError


class PositionNotation:
    """Joins and splits the action names of one game, which are given in the order of the actions.

    Work units receive positions as text, so an ambiguous name would stand for another position, and raises
    `ComponentError`.
    """

    def __init__(self, action_names: Iterable[str]) -> None:
        self.actions_by_name: dict[str, int] = {}
        """The keys are in lower case."""
        for action, name in enumerate(action_names):
            is_duplicate = self.actions_by_name.setdefault(name.lower(), action) != action
            if is_duplicate or not re.fullmatch(r"[^\s,-]+", name):
                raise ComponentError(
                    f"action_name gives {name!r} for action {action}. Each action needs a unique name, "
                    "ignoring case, with no space, comma or hyphen, such as a2a3"
                )
        self._separator = "" if all(len(name) == 1 for name in self.actions_by_name) else "-"

    def join_names(self, names: Iterable[str]) -> str:
        return self._separator.join(names)

    def split_position(self, position: str) -> list[str]:
        """Return the action names in `position`, in lower case. Spaces, commas and hyphens all separate."""
        names = position.lower().replace(",", " ").replace("-", " ").split()
        return names if self._separator else list("".join(names))
