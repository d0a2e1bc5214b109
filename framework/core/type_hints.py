"""Reads annotations, which Python evaluates lazily and which may name `TYPE_CHECKING` imports."""

import dataclasses
import typing
from annotationlib import Format, ForwardRef, get_annotations
from collections.abc import Callable
from typing import Any, TypeAliasType

type TypeHint = Any
"""A run-time annotation: a class, a union, an `Annotated` form or another typing construct."""

_CACHE_ATTRIBUTE = "__field_types__"


def get_field_types(cls: type) -> dict[str, TypeHint]:
    """Return the type of each dataclass field. A type that cannot be resolved at run time becomes `Any`.

    The result is cached on the class, because a class that is pickled by value loses its annotations.
    """
    if _CACHE_ATTRIBUTE not in vars(cls):
        hints = typing.get_type_hints(cls, include_extras=True, format=Format.FORWARDREF)
        field_types = {field.name: _expand_alias(hints[field.name]) for field in dataclasses.fields(cls)}
        setattr(cls, _CACHE_ATTRIBUTE, field_types)
    return vars(cls)[_CACHE_ATTRIBUTE]


def stringify_unresolved_annotations(function: Callable[..., object]) -> None:
    """Make `function.__annotations__` readable: Numba and cloudpickle evaluate it, though neither uses it."""
    try:
        get_annotations(function)
    except Exception:  # usually a NameError, but an annotation may be any expression
        function.__annotations__ = get_annotations(function, format=Format.STRING)


def _expand_alias(hint: TypeHint) -> TypeHint:
    if isinstance(hint, TypeAliasType):
        return _expand_alias(hint.__value__)
    return Any if _has_forward_reference(hint) else hint


def _has_forward_reference(hint: TypeHint) -> bool:
    arguments = hint if isinstance(hint, list) else typing.get_args(hint)
    return isinstance(hint, ForwardRef) or any(map(_has_forward_reference, arguments))
