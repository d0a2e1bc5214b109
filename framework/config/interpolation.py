"""Resolves `${...}` interpolations, and makes a resolved config storable: rerunnable, with no credentials."""

import inspect
import math
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from hydra.core.utils import setup_globals
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from framework.config.instantiation import TARGET, ConfigNode, KeyPath, escape_interpolations, map_leaves
from framework.config.registry import get_target_name
from framework.core.code_digest import is_builtin
from framework.core.component import Component
from framework.core.errors import ConfigError
from framework.core.system.redaction import is_secret_name, redact_secrets, register_secret, replace_secrets

_VARIABLE_PATTERN = re.compile(r"\$\{\s*oc\.env:\s*['\"]?(\w+)")
_CODE_KEYS = (TARGET, "study", "mode")
"""Keys whose values select code, and so are never credentials."""


def register_resolvers() -> None:
    setup_globals()
    OmegaConf.register_new_resolver("product", _multiply_factors, replace=True)


def resolve_interpolations(config: ConfigNode, resolver_cache: dict[str, Any]) -> ConfigNode:
    """Return `config` with each `${...}` replaced by its value.

    `resolver_cache` is shared by the jobs of a sweep, which therefore agree on `${now:...}`.
    """
    if "${" not in repr(config):
        return config
    objects: dict[str, object] = {}  # OmegaConf would treat a component's class as a schema

    def replace_object(path: KeyPath, value: object) -> object:
        if value is None or isinstance(value, bool | int | float | str):
            return value
        name = f"<object {len(objects)}>"
        if path[-1] == TARGET and inspect.isclass(value) and issubclass(value, Component):
            name = get_target_name(value)
            name += f" {len(objects)}" * (objects.get(name, value) is not value)  # two classes of one name
        objects[name] = value
        return name

    def restore_object(path: KeyPath, value: Any) -> object:
        is_placeholder = isinstance(value, str) and (path[-1] == TARGET or value.startswith("<object "))
        return objects.get(value, value) if is_placeholder else value

    try:
        container = OmegaConf.create(map_leaves(replace_object, config))
        OmegaConf.set_cache(container, OmegaConf.get_cache(container) | resolver_cache)
        resolved = OmegaConf.to_container(container, resolve=True)
    except OmegaConfBaseException as error:
        raise ConfigError(str(error.full_key or ""), str(error).splitlines()[0]) from None
    resolver_cache |= OmegaConf.get_cache(container)
    return map_leaves(restore_object, resolved)


def find_interpolations(config: ConfigNode) -> dict[str, str]:
    """Return the text of each value with a `${...}`, by dotted key."""
    leaves = _iterate_leaves(config)
    return {".".join(map(str, path)): text for path, text, _ in leaves if "${" in text}


def restore_interpolations(config: ConfigNode, interpolations: Mapping[str, str]) -> ConfigNode:
    """Restore each interpolation that still gives the stored value, so that overrides reach dependent keys."""
    stored, container = OmegaConf.create(config), OmegaConf.create(config)
    for key, text in interpolations.items():
        with suppress(OmegaConfBaseException):
            if (value := OmegaConf.select(stored, key, default=...)) is not ...:
                OmegaConf.update(container, key, text, merge=False)
                if OmegaConf.select(container, key, default=..., throw_on_resolution_failure=False) != value:
                    OmegaConf.update(container, key, _select_unresolved(config, key), merge=False)
    restored: Any = OmegaConf.to_container(container)
    return restored


def register_config_secrets(config: ConfigNode, interpolations: Mapping[str, str]) -> dict[str, str]:
    """Register the credentials of a resolved `config`. Return the variables that it read, by value.

    A credential is the text of a parameter or variable that is named like one, and any text from
    `${oc.env:...}` in a user's component or in free-form options, unless that text is an existing path.
    """
    names = {name for text in interpolations.values() for name in _VARIABLE_PATTERN.findall(text)}
    variables = {os.environ[name]: name for name in sorted(names) if os.environ.get(name)}
    for value, name in variables.items():
        if is_secret_name(name):
            register_secret(value)
    for path, text, is_user_value in _iterate_leaves(config):
        if is_secret_name(str(path[-1])):
            register_secret(text)
        if is_user_value and path[-1] not in _CODE_KEYS:
            for value in variables:
                if value in text and not os.path.exists(value):
                    register_secret(value)
    return variables


def make_storable(config: ConfigNode, variables: Mapping[str, str]) -> ConfigNode:
    """Return a resolved `config` with literal `${` escaped, and each credential as `${oc.env:NAME}`.

    NAME is the variable in `variables` that held the credential, or else is derived from its key.
    """

    def convert_leaf(path: KeyPath, value: object) -> object:
        if not isinstance(value, str) or path[-1] in _CODE_KEYS:
            return value
        names: list[str] = []

        def mark_secret(secret: str) -> str:
            derived = re.sub(r"\W", "_", "_".join(map(str, ("REGRETLAB", *path)))).upper()
            names.append(variables.get(secret) or derived + f"_{len(names) + 1}" * bool(names))
            return f"\0{len(names) - 1}\0"

        def insert_reference(match: re.Match[str]) -> str:
            return f"{2 * match[1]}${{oc.env:{names[int(match[2])]}}}"

        marked = (
            mark_secret(value)
            if value and is_secret_name(str(path[-1]))
            else replace_secrets(value, mark_secret)
        )
        return re.sub(r"(\\*)\0(\d+)\0", insert_reference, escape_interpolations(marked))

    return map_leaves(convert_leaf, config)


def get_storable_interpolations(interpolations: Mapping[str, str]) -> dict[str, str]:
    """Return the interpolations that refer to other keys, and hold no credential."""
    return {
        key: text
        for key, text in interpolations.items()
        if not (_VARIABLE_PATTERN.search(text) or is_secret_name(key)) and redact_secrets(text) == text
    }


def _iterate_leaves(
    node: object, path: KeyPath = (), is_user_value: bool = False
) -> Iterator[tuple[KeyPath, str, bool]]:
    """Yield the path of each string, the string, and whether a class other than a built-in one receives it."""
    if isinstance(node, str):
        yield path, node, is_user_value
    elif isinstance(node, dict | list | tuple):
        if isinstance(node, dict):
            is_user_value = not is_builtin(node[TARGET]) if TARGET in node else len(path) > 1
        for key, item in node.items() if isinstance(node, dict) else enumerate(node):
            yield from _iterate_leaves(item, (*path, key), is_user_value)


def _select_unresolved(node: Any, key: str) -> Any:
    for name in key.split("."):
        node = node[int(name) if isinstance(node, list) else name]
    return node


def _multiply_factors(*factors: Any) -> Any:
    """Resolve `${product:a,b}`. A non-numeric factor gives null, and is reported under its own key."""
    return math.prod(factors) if all(isinstance(factor, int | float) for factor in factors) else None
