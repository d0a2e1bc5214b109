"""Nested configs as flat mappings with dotted keys."""

from collections.abc import Mapping
from typing import Any


def flatten_config(node: Mapping[str, object], prefix: str = "") -> dict[str, Any]:
    """Return the leaves of `node` by their dotted keys, each preceded by `prefix`."""
    leaves: dict[str, object] = {}
    for key, value in node.items():
        leaves |= (
            flatten_config(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
        )
    return leaves
