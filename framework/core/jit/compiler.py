"""Compiles a kernel for one combination of argument types, with a disk cache keyed by a digest of its code."""

import os
import pickle
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from itertools import chain
from pathlib import Path
from types import FunctionType

import numba
from numba import types
from numba.core import serialize, typeinfer
from numba.core.base import BaseContext
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher, cpu_target
from numba.core.typing.templates import builtin_registry
from numba.extending import overload, typeof_impl

import framework.core.jit.intrinsics
import framework.core.jit.simd_lowering  # noqa: F401  (both register their lowerings on import)
from framework.core.code_digest import (
    LIBRARY_DIRECTORIES,
    PACKAGE_DIRECTORY,
    digest_values,
    is_builtin,
    is_opaque,
)
from framework.core.errors import ComponentError
from framework.core.jit.compile_cache import lock_entry, mark_compiling, read_entry, write_entry
from framework.core.jit.struct_type import (
    describe_type,
    find_struct_types,
    get_callee_options,
    get_numba_type,
)
from framework.core.type_hints import stringify_unresolved_annotations

type _ArgumentTypes = tuple[types.Type, ...]

_kernel_dispatchers: dict[tuple[object, ...], CPUDispatcher] = {}
_callee_dispatchers: dict[tuple[object, ...], CPUDispatcher] = {}
_compilation = threading.local()


def specialize_kernel(function: Callable[..., object], args: tuple[object, ...]) -> CPUDispatcher:
    """Return the compiled form of `function` for the types of `args`."""
    signature = tuple(map(get_numba_type, args))
    key = function, signature
    if key not in _kernel_dispatchers:
        _kernel_dispatchers[key] = _load_or_compile(function, signature)
    return _kernel_dispatchers[key]


@cache
def _get_toolchain_digest() -> str:
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    cpu = cpu_target.target_context.codegen().magic_tuple()
    return digest_values(tuple(sources), numba.__version__, sys.version, cpu).digest


class _KernelCache(NullCache):
    """Replaces Numba's disk cache, which checks only the kernel's own file and loads corrupt entries."""

    def __init__(self, key: str) -> None:
        self.key, self.payload = key, read_entry(key)

    def load_overload(self, signature: _ArgumentTypes, context: BaseContext) -> CompileResult | None:
        if self.payload is None:
            return None
        context.refresh()
        return CompileResult._rebuild(context, *pickle.loads(self.payload))

    def save_overload(self, signature: _ArgumentTypes, result: CompileResult) -> None:
        if result.lifted or result.library.has_dynamic_globals:  # these embed process-specific addresses
            return
        payload = serialize.dumps(result._reduce())
        # Recursion from one signature to another is linked while compiling, and crashes when it is loaded.
        if b".numba.unresolved$" not in payload:
            write_entry(self.key, payload)


def _load_or_compile(function: Callable[..., object], signature: _ArgumentTypes) -> CPUDispatcher:
    key = digest_values(
        _get_toolchain_digest(), function, describe_type(signature), _find_user_overloads()
    ).digest
    with lock_entry(key), global_compiler_lock:
        disk_cache = _KernelCache(key)
        with nullcontext() if disk_cache.payload else mark_compiling():
            return _compile_kernel(function, signature, disk_cache)


def _find_user_overloads() -> list[Callable[..., object]]:
    """Return users' `@overload` implementations, which Numba finds by registry and no function refers to."""
    templates = chain(builtin_registry.functions, builtin_registry.attributes)
    functions = filter(None, (getattr(template, "_overload_func", None) for template in templates))
    return [function for function in functions if not (is_builtin(function) or is_opaque(function))]


def _compile_kernel(
    function: Callable[..., object], signature: _ArgumentTypes, disk_cache: _KernelCache
) -> CPUDispatcher:
    stringify_unresolved_annotations(function)
    struct_types = find_struct_types(signature)
    user_class_names = [
        struct_type.cls.__name__ for struct_type in struct_types if not is_builtin(struct_type.cls)
    ]
    for struct_type in struct_types:
        struct_type.register_methods()
    # Reference counting costs more than the work in a tight loop, so it is enabled only if needed.
    for uses_refcounts in (False, True):
        jit_options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
        dispatcher = numba.njit(_nrt=uses_refcounts, **jit_options)(function)
        dispatcher._cache = disk_cache
        try:
            # The registration lets a recursive kernel refer to itself.
            with _enable_callee_compilation(uses_refcounts), typeinfer.register_dispatcher(dispatcher):
                dispatcher.compile(signature)
        except Exception as error:
            if not user_class_names:
                raise
            if uses_refcounts:
                raise ComponentError(_format_compile_error(error, user_class_names)) from None
        else:
            dispatcher.disable_compile()
            return dispatcher
    raise AssertionError


@contextmanager
def _enable_callee_compilation(uses_refcounts: bool) -> Iterator[None]:
    _compilation.uses_refcounts = uses_refcounts
    try:
        yield
    finally:
        del _compilation.uses_refcounts


@typeof_impl.register(FunctionType)
@typeof_impl.register(CPUDispatcher)
def _get_callee_type(value: FunctionType | CPUDispatcher, context: object) -> types.Type:
    """Type a plain function as a dispatcher while a kernel compiles, so that callees need no decorator."""
    function = getattr(value, "py_func", value)
    if (
        not hasattr(_compilation, "uses_refcounts")
        or is_opaque(function)
        or cpu_target.typing_context._lookup_global(value)
    ):
        return typeof_impl.dispatch(object)(value, context)
    key = function, _compilation.uses_refcounts, is_builtin(function) or digest_values(function).digest
    if key not in _callee_dispatchers:
        stringify_unresolved_annotations(function)
        _callee_dispatchers[key] = numba.njit(
            _nrt=_compilation.uses_refcounts, **get_callee_options(function)
        )(function)
    return types.Dispatcher(_callee_dispatchers[key])


@overload(float, strict=False)
def _overload_float_of_bool(value: types.Type) -> Callable[[bool], float] | None:
    """Support `float(bool)`, which Numba lacks and which is a common way to write a score."""
    return (lambda value: 1.0 if value else 0.0) if isinstance(value, types.Boolean) else None


def _format_compile_error(error: Exception, class_names: list[str]) -> str:
    """Reduce Numba's nested error report to the innermost cause and the line of user code."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    cause = re.split(r"Failed in nopython mode pipeline \(step: [^)]*\)\s*", text)[-1].strip()
    cause = re.sub(r"signature:\s*>>>", "signature:", cause)
    cause = " ".join(cause.split("\n\n")[0].split("During:")[0].split())[:300]
    location = ""
    for file, line in re.findall(r'File "([^"]+)", line (\d+)', text):
        if not os.path.abspath(file).startswith((str(PACKAGE_DIRECTORY), *LIBRARY_DIRECTORIES)):
            location = f" at {Path(file).name}, line {line}"
            break
    return (
        f"{', '.join(dict.fromkeys(class_names))} cannot be compiled{location}: {cause}\n"
        "Change that code, or remove @compiled to run it as plain Python."
    )
