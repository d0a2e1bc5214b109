"""Converts between components and config nodes. A node is `{"_target_": name, parameter: value}`."""

import dataclasses
import inspect
import re
import typing
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np

from framework.config.registry import find_class, get_target_name, import_name
from framework.core.code_digest import digest_values, is_builtin
from framework.core.component import Component, get_display_name
from framework.core.errors import ConfigError, format_suggestions, prefix_config_key
from framework.core.type_hints import get_field_types

TARGET = "_target_"
MISSING = "???"
type KeyPath = tuple[str | int, ...]
type ConfigNode = dict[str, Any]


def to_config_node(component: Component) -> ConfigNode:
    return {TARGET: type(component), **component.get_field_values()}


def map_leaves(function: Callable[[KeyPath, Any], Any], node: Any, path: KeyPath = ()) -> Any:
    if type(node) is dict:  # a subclass, such as SciPy's DOK matrix, is a value
        return {key: map_leaves(function, value, (*path, key)) for key, value in node.items()}
    if isinstance(node, list):
        return [map_leaves(function, item, (*path, index)) for index, item in enumerate(node)]
    return function(path, node)


def escape_interpolations(node: Any) -> Any:
    """Return `node` with each `${` escaped: text from a Python object or a default is literal."""

    def escape_leaf(path: KeyPath, value: Any) -> Any:
        return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) and "${" in value else value

    return map_leaves(escape_leaf, node)


def complete_node(value: Any, base: type[Component], default: Component | None = None) -> Any:
    """Return a node with every parameter set, from a name, a class, an instance or a partial node."""
    if isinstance(value, str) and "${" in value:
        return value
    if isinstance(value, Component):
        value = escape_interpolations(to_config_node(value))
    node = dict(value) if isinstance(value, dict) else {TARGET: value}
    if default is not None and TARGET not in node:
        node = escape_interpolations(to_config_node(default)) | node
    cls = find_class(node.pop(TARGET, MISSING), base)
    parameters = get_field_types(cls)
    for name in node:
        if name not in parameters:
            advice = format_suggestions(name, parameters)
            if isinstance(value := getattr(cls, str(name), None), int | float | str) and not is_builtin(cls):
                advice = f"Annotate it to make it one: `{name}: {type(value).__name__} = {value!r}`."
            raise ConfigError(str(name), f"{get_display_name(cls)} has no such key. {advice}")
    completed: ConfigNode = {TARGET: cls}
    for name, field_default in _get_defaults(cls).items():
        value = node[name] if name in node else escape_interpolations(field_default)
        part_class, is_labelled = _get_part_class(cls, name)
        with prefix_config_key(name):
            if part_class and is_labelled:
                value = {
                    label: _complete_labelled_node(label, item, part_class) for label, item in value.items()
                }
            elif part_class and value is not None:
                value = complete_node(
                    value, part_class, field_default if isinstance(field_default, Component) else None
                )
            elif isinstance(value, str) and "${" not in value and _is_callable_field(cls, name):
                value = _import_function(value)
        completed[name] = value
    return completed


def build_component[C: Component](value: object, base: type[C]) -> C:
    return _construct_component(complete_node(value, base))


def to_plain_data(value: Any) -> Any:
    """Convert a component or a node to YAML-serializable data. An array is replaced by its digest."""
    if isinstance(value, Component):
        return to_plain_data(to_config_node(value))
    if isinstance(value, dict) and not hasattr(value, "shape"):
        return {key: to_plain_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_plain_data(item) for item in value]
    if inspect.isclass(value) and issubclass(value, Component):
        return get_target_name(value)
    if inspect.isfunction(value) and value.__module__ != "__main__" and "<" not in value.__qualname__:
        return f"{value.__module__}.{value.__qualname__}"
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    return f"<{type(value).__name__} {digest_values(value).digest[:12]}>"


def get_plain_defaults(cls: type) -> ConfigNode:
    return to_plain_data(_get_defaults(cls))


def get_part_classes(cls: type) -> dict[str, type]:
    """Return the base class of each field that holds a component."""
    return {
        name: part_class for name in get_field_types(cls) if (part_class := _get_part_class(cls, name)[0])
    }


def _is_callable_field(cls: type, name: str) -> bool:
    return any(
        typing.get_origin(argument) is Callable for argument in typing.get_args(get_field_types(cls)[name])
    )


def _import_function(name: str) -> Any:
    if "." not in name:
        raise ConfigError("", f"{name!r} is not the name of a function. Write module.function.")
    try:
        return import_name(name)
    except ConfigError as error:
        raise ConfigError("", error.message) from None


def _complete_labelled_node(label: str, value: object, base: type[Component]) -> Any:
    with prefix_config_key(label):
        return complete_node(value, base)


def _construct_component(node: ConfigNode) -> Any:
    cls, arguments = node[TARGET], {}
    for name, value in node.items():
        with prefix_config_key(name):
            if isinstance(value, str) and value == MISSING:
                raise ConfigError("", f"has no default: give {get_display_name(cls)} a value for it.")
            if name != TARGET:
                arguments[name] = _construct_nested(value)
    return cls(**arguments)


def _construct_nested(value: Any) -> Any:
    if type(value) is not dict:
        return value
    if inspect.isclass(value.get(TARGET)):
        return _construct_component(value)
    built = {}
    for key, item in value.items():
        with prefix_config_key(str(key)):
            built[key] = _construct_nested(item)
    return built


@cache
def _get_defaults(cls: type[Component]) -> ConfigNode:
    defaults = {}
    for field in dataclasses.fields(cls):
        factory_value = MISSING if field.default_factory is dataclasses.MISSING else field.default_factory()
        defaults[field.name] = factory_value if field.default is dataclasses.MISSING else field.default
    return defaults


@cache
def _get_part_class(cls: type, name: str) -> tuple[type[Component] | None, bool]:
    """Return the base class of the components in the field `name`, and whether the field maps labels to them."""
    hint = get_field_types(cls)[name]
    for argument in (hint, *typing.get_args(hint)):
        if inspect.isclass(argument) and issubclass(argument, Component):
            return argument, typing.get_origin(hint) is Mapping
    return None, False
