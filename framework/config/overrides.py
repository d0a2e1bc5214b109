"""Applies the command line's `key=value` overrides to a composed config."""

from collections.abc import Iterable
from copy import deepcopy
from typing import Any, NamedTuple

from framework.config.instantiation import TARGET, ConfigNode
from framework.core.errors import ConfigError

DELETE = object()


class ValueOverride(NamedTuple):
    path: tuple[str, ...]
    value: Any

    @property
    def key(self) -> str:
        return ".".join(self.path)


def apply_overrides(config: ConfigNode, overrides: Iterable[ValueOverride]) -> list[ValueOverride]:
    """Apply `overrides` in place: whole nodes and classes before their parameters, in any given order.

    Return those whose path passes through an interpolation, to be applied once it is resolved.
    """
    ordered = sorted(overrides, key=lambda override: (len(override.path), override.path[-1] != TARGET))
    return [override for override in ordered if not _apply_override(config, override)]


def merge_nodes(base: Any, overlay: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(overlay, dict)) or _is_class_change(base, overlay):
        return overlay
    return base | {key: merge_nodes(base.get(key), value) for key, value in overlay.items()}


def _is_class_change(node: ConfigNode, overlay: ConfigNode) -> bool:
    """The parameters of one class do not apply to another, so a new class starts from an empty node."""
    return TARGET in node and TARGET in overlay and node[TARGET] != overlay[TARGET]


def _apply_override(config: ConfigNode, override: ValueOverride) -> bool:
    node: Any = config
    *parents, last = override.path
    for name in parents:
        subscript = _get_subscript(node, name, override)
        child = node[subscript] if isinstance(node, list) else node.get(subscript)
        if isinstance(child, str) and "${" in child:
            return False
        if child is None or isinstance(child, str):  # a part left at its default, or given by name
            child = {} if child is None else {TARGET: child}
        elif isinstance(child, tuple | list | dict):  # copied, since it may belong to the caller
            child = dict(child) if isinstance(child, dict) else list(child)
        else:
            raise ConfigError(override.key, f"{name} is a single value, with no keys under it.")
        node[subscript] = node = child
    subscript = _get_subscript(node, last, override)
    if override.value is DELETE:
        if isinstance(node, dict) and subscript not in node:
            raise ConfigError(override.key, "cannot be deleted, as it is not set.")
        del node[subscript]
    elif isinstance(node, list):
        node[subscript] = override.value
    else:
        if _is_class_change(node, {last: override.value}):
            node.clear()
        node[last] = merge_nodes(node.get(last), deepcopy(override.value))
    return True


def _get_subscript(node: ConfigNode | list[Any], name: str, override: ValueOverride) -> Any:
    if isinstance(node, dict):
        return name
    if not (name.isdigit() and int(name) < len(node)):
        raise ConfigError(
            override.key, f"{name} is not an index of a list of length {len(node)}; indices start at 0."
        )
    return int(name)
