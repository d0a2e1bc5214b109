"""Pickles components and units for workers, with users' code by value, and explains a failure."""

import io
import pickle
import re
import sys
from annotationlib import ForwardRef
from types import FunctionType
from typing import Any, TypeAliasType, TypeVar

from ray import cloudpickle

from framework.core.code_digest import digest_values, is_builtin, is_library
from framework.core.component import Component, Struct, get_display_name
from framework.core.errors import ComponentError
from framework.core.type_hints import get_field_types, stringify_unresolved_annotations

type Payload = list[Any]
"""A pickle, followed by its array buffers, which Ray's object store shares without a copy."""


class _Pickler(cloudpickle.Pickler):
    """Tolerates annotations that name `TYPE_CHECKING` imports, which cloudpickle would evaluate."""

    def reducer_override(self, value: Any) -> Any:
        value_type = type(value)
        if value_type is ForwardRef:  # it holds all the globals of its module
            return ForwardRef, (value.__forward_arg__,)
        if value_type is TypeVar and not _has_resolved_bounds(value):
            return TypeVar, (value.__name__,)
        if value_type is TypeAliasType and not (is_builtin(value) or is_library(value)):
            # Pickle refers to an alias by its module, which a worker may lack. The alias may be recursive.
            return TypeAliasType, (value.__name__, Any)
        if isinstance(value, type) and issubclass(value, Struct) and not is_builtin(value):
            get_field_types(value)  # caches them on the class, whose annotations are not pickled
        try:
            return super().reducer_override(value)
        except Exception:
            if value_type is not FunctionType:
                raise
            stringify_unresolved_annotations(value)
            return super().reducer_override(value)


def serialize(value: object) -> Payload:
    file, buffers = io.BytesIO(), list[pickle.PickleBuffer]()
    _Pickler(file, protocol=5, buffer_callback=buffers.append).dump(value)
    return [file.getvalue(), *buffers]


def deserialize(payload: Payload) -> Any:
    return pickle.loads(payload[0], buffers=payload[1:])


def serialize_component(component: Component) -> Payload:
    """Users' code is pickled by value, so workers run exactly the code that the digest covers."""
    for name in digest_values(*component.iterate_code()).modules - {"__main__"}:
        if name in sys.modules:
            cloudpickle.register_pickle_by_value(sys.modules[name])
    try:
        return serialize(component)
    except Exception as error:
        for part in reversed(list(component.iterate_parts())):  # innermost first
            try:
                serialize(part)
            except Exception as part_error:
                raise explain_pickling_error(get_display_name(part), part_error) from part_error
        raise explain_pickling_error(get_display_name(component), error) from error


def explain_pickling_error(name: str, error: Exception) -> ComponentError:
    """Pickle's notes on `error` give the path to the value that failed, from the inside out."""
    keys = re.findall(r"when serializing dict item '(\w+)'", "\n".join(getattr(error, "__notes__", ())))
    path = " -> ".join(key for key in reversed(keys) if not key.startswith("__"))
    location = f", because of `{path}`" if path else ""
    return ComponentError(
        f"{name} cannot be pickled for the workers{location} ({type(error).__name__}: {error}). "
        "Create that object inside the method that uses it, or use cluster=inline."
    )


def _has_resolved_bounds(variable: Any) -> bool:
    try:
        _ = variable.__bound__, variable.__constraints__
    except NameError:
        return False
    return True
