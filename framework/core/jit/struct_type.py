"""The Numba type of a `Struct`: its data attributes form a record, and its constants and methods are code."""

import inspect
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

import numpy as np
from llvmlite import ir as llvm_ir
from numba import typeof, types
from numba.core import cgutils, ir, ir_utils, rewrites
from numba.core.base import BaseContext
from numba.core.compiler import StateDict
from numba.core.datamodel import DataModelManager
from numba.core.imputils import impl_ret_borrowed
from numba.core.pythonapi import _UnboxContext
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_getattr_generic,
    models,
    overload_attribute,
    overload_method,
    register_model,
    unbox,
)

from framework.core.code_digest import digest_values, is_builtin
from framework.core.errors import ComponentError
from framework.core.type_hints import stringify_unresolved_annotations

type _Members = dict[str, types.Type]
type _Constants = dict[str, object]

_array_types: dict[tuple[object, ...], types.Array] = {}
_types_by_name: dict[str, StructType] = {}
_builtin_types: dict[tuple[object, ...], StructType] = {}
_builtin_class_digests: dict[type, str] = {}
_types_with_registered_methods: set[str] = set()


def _get_named_tuple_key(tuple_type: types.BaseNamedTuple) -> tuple[object, ...]:
    return tuple_type.instance_class.__name__, tuple_type.fields, tuple(tuple_type.types)


# Numba dispatches on a named tuple's name and fields but compares its types by class, so a class that is
# redefined, as in a notebook, matches no overload. Compiled code sees only the fields, so compare by those.
types.NamedTuple.key = types.NamedUniTuple.key = property(_get_named_tuple_key)


class StructType(types.Type):
    """One class with one set of member types and constants. `name` contains a digest of all three."""

    cls: type
    class_digest: str
    """The digest of `cls` and of the code that it references, when the type was created."""

    def __init__(
        self, name: str, members: _Members, constants: _Constants, method_names: Sequence[str]
    ) -> None:
        super().__init__(name)
        self.members, self.constants, self.method_names = members, constants, method_names

    def __reduce__(self) -> tuple[Callable[[str], StructType], tuple[str]]:
        return _get_type_by_name, (self.name,)

    def register_methods(self) -> None:
        """Make the methods and properties of `cls` callable in compiled code."""
        if not is_builtin(self.cls) and digest_values(self.cls).digest != self.class_digest:
            # Compiling now would cache the new code under the old code's digest.
            raise ComponentError(
                f"Code or a global that {self.cls.__name__} uses has changed since this instance first "
                "ran. Create a new instance."
            )
        if self.name not in _types_with_registered_methods:
            _types_with_registered_methods.add(self.name)
            for name in self.method_names:
                if name not in self.members:  # a property may override a field
                    self._register_method(name)

    def _register_method(self, name: str) -> None:
        def get_implementation(*args: types.Type, **keywords: types.Type) -> Any:
            member = getattr(self.cls, name)  # resolved late, since an equal class may replace `cls`
            return member.fget if isinstance(member, property) else member

        function = get_implementation()
        stringify_unresolved_annotations(function)
        get_implementation.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
        overload = (
            overload_method if isinstance(getattr(self.cls, name), FunctionType) else overload_attribute
        )
        overload(type(self), name, strict=False, jit_options=get_callee_options(function))(get_implementation)


def get_callee_options(function: Callable[..., object]) -> dict[str, bool | str]:
    """Return the JIT options of a function that a kernel calls. Only user code is bounds-checked."""
    return {
        "forceinline": True,
        "error_model": "numpy",
        "boundscheck": not is_builtin(function),
        "no_cpython_wrapper": True,
        "no_cfunc_wrapper": True,
    }


def find_struct_types(numba_type: types.Type | tuple[types.Type, ...]) -> list[StructType]:
    if isinstance(numba_type, StructType):
        return [numba_type, *find_struct_types(tuple(numba_type.members.values()))]
    if isinstance(numba_type, tuple | types.BaseTuple):
        return [struct_type for item in numba_type for struct_type in find_struct_types(item)]
    return []


def describe_type(numba_type: types.Type | tuple[types.Type, ...]) -> str:
    """Return `str(numba_type)` with the field names of named tuples, which Numba's own name omits."""
    if isinstance(numba_type, tuple | types.BaseTuple):
        name = "" if isinstance(numba_type, tuple) else numba_type.name
        return f"{name}{getattr(numba_type, 'fields', '')}[{', '.join(map(describe_type, numba_type))}]"
    return str(numba_type)


def get_numba_type(value: object) -> types.Type:
    """Return `numba.typeof(value)`. Common cases are cached, since `typeof` costs more than a small search."""
    if type(value) is np.ndarray:
        key = value.dtype, value.dtype.isalignedstruct, value.ndim, value.flags.num
        return _array_types.get(key) or _array_types.setdefault(key, typeof(value))
    if type(value) is int and value.bit_length() < 64:
        return types.int64
    return getattr(value, "_numba_type_", None) or typeof(value)


def get_struct_type(
    cls: type, data: dict[str, object], constants: _Constants, method_names: Sequence[str]
) -> StructType:
    """Return the type of an instance of `cls` that has these run-time `data` and compile-time `constants`."""
    members = {name: get_numba_type(value) for name, value in data.items()}
    if is_builtin(cls) and all(type(value) in (bool, int, float) for value in constants.values()):
        key = cls, tuple(members.items()), repr(constants)  # a fast path: each decision creates new structs
        if key not in _builtin_types:
            _builtin_types[key] = _intern_type(cls, members, constants, method_names)
        return _builtin_types[key]
    return _intern_type(cls, members, constants, method_names)


def _intern_type(
    cls: type, members: _Members, constants: _Constants, method_names: Sequence[str]
) -> StructType:
    class_digest = _builtin_class_digests.get(cls) or digest_values(cls).digest
    if is_builtin(cls):
        _builtin_class_digests[cls] = class_digest
    member_types = describe_type(tuple(members.values()))
    name = f"{cls.__name__}_{digest_values(class_digest, list(members), member_types, constants).digest[:20]}"
    if name not in _types_by_name:
        type_class = type(name, (StructType,), {})  # Numba registers methods on the class of a type
        register_model(type_class)(_StructModel)
        _types_by_name[name] = type_class(name, members, constants, method_names)
    struct_type = _types_by_name[name]
    struct_type.cls, struct_type.class_digest = cls, class_digest
    return struct_type


def _get_type_by_name(name: str) -> StructType:
    return _types_by_name[name]


class _StructModel(models.StructModel):
    def __init__(self, manager: DataModelManager, struct_type: StructType) -> None:
        super().__init__(manager, struct_type, list(struct_type.members.items()))


@infer_getattr
class _StructAttributeTemplate(AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct_type: StructType, name: str) -> types.Type | None:
        if name in struct_type.constants:
            return typeof(struct_type.constants[name])
        return struct_type.members.get(name)


@lower_getattr_generic(StructType)
def _lower_getattr(
    context: BaseContext,
    builder: llvm_ir.IRBuilder,
    struct_type: StructType,
    record: llvm_ir.Value,
    name: str,
) -> llvm_ir.Value:
    if name in struct_type.constants:
        value = struct_type.constants[name]
        return context.get_constant_generic(builder, typeof(value), value)
    member = builder.extract_value(record, list(struct_type.members).index(name))
    return impl_ret_borrowed(context, builder, struct_type.members[name], member)


@unbox(StructType)
def _unbox_struct(struct_type: StructType, instance: llvm_ir.Value, unboxer: _UnboxContext) -> NativeValue:
    record, is_error = cgutils.get_null_value(unboxer.context.get_value_type(struct_type)), cgutils.false_bit
    cleanups = []
    for index, (name, member_type) in enumerate(struct_type.members.items()):
        attribute = unboxer.pyapi.object_getattr_string(instance, name)
        native = unboxer.unbox(member_type, attribute)
        unboxer.pyapi.decref(attribute)
        record = unboxer.builder.insert_value(record, native.value, index)
        is_error = unboxer.builder.or_(is_error, native.is_error)
        cleanups += [native.cleanup] if native.cleanup else []
    return NativeValue(record, is_error=is_error, cleanup=lambda: [cleanup() for cleanup in cleanups])


@rewrites.register_rewrite("before-inference")
class _FoldBooleanConstants(rewrites.Rewrite):
    """Replaces each read of a struct's boolean constant by its value, before type inference.

    Numba then prunes the dead branch without typing it. That branch costs no compile time, and may use
    members and methods that the struct lacks.
    """

    def __init__(self, state: StateDict) -> None:
        self.argument_types = state.args

    def match(self, function: ir.FunctionIR, block: ir.Block, typemap: object, calltypes: object) -> bool:
        self.function, self.block, self.matches = function, block, []
        for assignment in block.find_insts(ir.Assign):
            owner = self.find_owner_type(assignment.value)
            if owner and isinstance(value := owner.constants.get(assignment.value.attr), bool):
                self.matches.append((assignment, value))
        return bool(self.matches)

    def find_owner_type(self, expression: ir.Inst | None) -> StructType | None:
        """Return the struct type whose attribute `expression` reads, if it is an argument or nested in one."""
        if not (isinstance(expression, ir.Expr) and expression.op == "getattr"):
            return None
        source = ir_utils.guard(ir_utils.get_definition, self.function, expression.value)
        if isinstance(source, ir.Arg):
            owner = (
                self.argument_types[source.index] if source.index < len(self.argument_types or ()) else None
            )
        else:
            outer = self.find_owner_type(source)
            owner = outer and outer.members.get(source.attr)
        return owner if isinstance(owner, StructType) else None

    def apply(self) -> ir.Block:
        for assignment, value in self.matches:
            definitions = self.function._definitions[assignment.target.name]
            definitions.remove(assignment.value)
            assignment.value = ir.Const(value, assignment.loc)
            definitions.append(assignment.value)
        return self.block
