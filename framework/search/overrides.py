"""Finds the methods of a component that a user's subclass overrides, so that no fast path bypasses them."""

from collections.abc import Iterable

from framework.core.code_digest import is_builtin
from framework.core.component import Component, get_display_name
from framework.core.errors import ConfigError

DECISION_METHODS = ("decide", "decide_all", "create_session")
"""The methods through which an experiment requests a move from any player."""


def find_overrides(component: Component, names: Iterable[str]) -> list[str]:
    """Return those of `names` that `component` gets from a class that is not built in."""
    return [
        name
        for name in names
        if hasattr(type(component), name) and not is_builtin(get_defining_class(component, name))
    ]


def get_defining_class(component: Component, name: str) -> type:
    return next(cls for cls in type(component).__mro__ if name in vars(cls))


def refuse_overrides(component: Component, names: Iterable[str], reason: str) -> None:
    """Raise `ConfigError` if `component` overrides one of `names`. `reason` says why it would not be called."""
    if overrides := find_overrides(component, names):
        raise ConfigError(
            "",
            f"{get_display_name(component)} overrides {', '.join(overrides)}, which would not be called: {reason}.",
        )
