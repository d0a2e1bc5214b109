"""Digests of values, classes and functions, used as cache keys for compiled code and stored work units.

A function's digest covers its bytecode and the current values of its globals and closure; a module's covers its
whole namespace. That is everything Numba can freeze into a kernel. Interpreted code can read more, which
`execution/verification.py` checks. Installed libraries are identified by name, version and source file.
"""

import dis
import hashlib
import importlib.util
import os
import site
import sys
import sysconfig
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple, TypeGuard

import numpy as np

PACKAGE_DIRECTORY = Path(__file__).parents[1]
LIBRARY_DIRECTORIES = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
_SCALAR_TYPES = (type(None), bool, int, float, complex, str, bytes, np.generic, np.dtype, range, Path)
_DATACLASS_METHODS = ("__init__", "__repr__", "__setattr__", "__delattr__", "__replace__")

component_packages: set[str] = set()
"""Top-level packages that define components. Their code is digested even if they are installed."""


class CodeDigest(NamedTuple):
    digest: str
    modules: frozenset[str] = frozenset()
    """The user modules that define the code."""
    late_imports: frozenset[str] = frozenset()
    """The subset of `modules` that functions import in their bodies, at run time."""
    has_user_code: bool = False
    """Whether any code is the user's, or that of an installed package that defines components."""

    def merge(self, other: CodeDigest) -> CodeDigest:
        return CodeDigest(
            hashlib.sha256(f"{self.digest} {other.digest}".encode()).hexdigest()[:32],
            self.modules | other.modules,
            self.late_imports | other.late_imports,
            self.has_user_code or other.has_user_code,
        )


def digest_values(*roots: object) -> CodeDigest:
    """Digest `roots` and everything that they reference, transitively."""
    builder = _DigestBuilder()
    builder.visit(roots)
    modules, late_imports = frozenset(builder.modules), frozenset(builder.late_imports)
    return CodeDigest(builder.hash.hexdigest()[:32], modules, late_imports, builder.has_user_code)


@cache
def get_package_digest() -> str:
    """Return a digest of this package's source files."""
    sources = b"".join(path.read_bytes() for path in sorted(PACKAGE_DIRECTORY.rglob("*.py")))
    return hashlib.sha256(sources).hexdigest()[:32]


def is_builtin(value: object) -> bool:
    """Return whether a class, function or module is part of this package."""
    return _get_module_name(value).partition(".")[0] == "framework"


def is_library(value: object) -> bool:
    """Return whether a class, function or module belongs to an installed package other than this one."""
    name = _get_module_name(value)
    if name == "__main__" or is_builtin(value):
        return False
    file = getattr(sys.modules.get(name), "__file__", None)
    return file.startswith(LIBRARY_DIRECTORIES) if file else name.partition(".")[0] in sys.stdlib_module_names


def is_user_module(module: object) -> TypeGuard[Any]:
    """Return whether `module` was loaded from a file outside both the libraries and this package."""
    file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
    return (
        isinstance(file, str)
        and os.path.isabs(file)
        and not (file.startswith(LIBRARY_DIRECTORIES) or is_builtin(module))
    )


@cache
def _hash_library_module(name: str) -> str:
    """Hash the module's source, since a reinstalled library may keep its version number or have none."""
    file = getattr(sys.modules.get(name), "__file__", None) or ""
    return (
        hashlib.sha256(Path(file).read_bytes()).hexdigest()
        if file.endswith(".py") and os.path.isfile(file)
        else ""
    )


def _get_module_name(value: object) -> str:
    return value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None) or ""


def iterate_code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for value in code.co_consts:
        if isinstance(value, CodeType):
            yield from iterate_code_objects(value)


def is_opaque(value: object) -> bool:
    """Return whether `value` is library code that is neither traversed for digests nor compiled into kernels."""
    return is_library(value) and _get_module_name(value).partition(".")[0] not in component_packages


class _DigestBuilder:
    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        self.modules: set[str] = set()
        self.late_imports: set[str] = set()
        self.has_user_code = False
        self.visited: dict[int, tuple[int, object]] = {}

    def update_hash(self, *values: object) -> None:
        self.hash.update(repr(values).encode())

    def visit(self, value: Any) -> None:
        value = getattr(value, "py_func", value) if callable(value) else value
        if isinstance(value, _SCALAR_TYPES):
            self.update_hash(value)
        elif isinstance(value, tuple | frozenset | set):
            self.visit_items(value if isinstance(value, tuple) else sorted(value, key=repr))
            if hasattr(value, "_fields"):
                self.visit(type(value))
        elif isinstance(value, np.ndarray):
            self.update_hash(value.dtype, value.shape)
            if value.dtype.hasobject:
                self.visit_items(value.ravel())
            else:
                self.hash.update(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
        elif id(value) in self.visited:
            self.update_hash("again", self.visited[id(value)][0])
        else:
            self.visited[id(value)] = len(self.visited), value
            self.visit_object(value)

    def visit_items(self, items: Collection[object]) -> None:
        self.update_hash(len(items))
        for item in items:
            self.visit(item)

    def visit_object(self, value: Any) -> None:
        if isinstance(value, ModuleType | FunctionType | type) and not (
            is_builtin(value) or is_opaque(value)
        ):
            self.has_user_code = True
            if not is_library(value):
                self.modules.add(_get_module_name(value))
        if isinstance(value, list):
            self.visit_items(value)
        elif isinstance(value, dict):
            self.visit_items(list(value.items()))
        elif isinstance(value, property | cached_property):
            self.visit(value.fget if isinstance(value, property) else value.func)
        elif isinstance(value, classmethod | staticmethod):
            self.visit(value.__func__)
        elif isinstance(value, partial):
            self.visit((value.func, value.args, value.keywords))
        elif isinstance(value, MethodType):
            self.visit((value.__func__, value.__self__))
        elif hasattr(type(value), "_numba_type_") and hasattr(type(value), "code_dependencies"):
            self.update_hash(value.digest)
            self.has_user_code |= value.code_dependencies.has_user_code
            self.modules |= value.code_dependencies.modules
            self.late_imports |= value.code_dependencies.late_imports
        elif isinstance(value, ModuleType | FunctionType | type) and is_opaque(value):
            library = sys.modules.get(_get_module_name(value).partition(".")[0])
            self.update_hash(_get_module_name(value), value.__name__, getattr(library, "__version__", None))
            if not isinstance(value, type):  # Numba freezes a module's constants and links its functions
                self.update_hash(_hash_library_module(_get_module_name(value)))
        elif isinstance(value, FunctionType):
            self.visit_function(value)
        elif isinstance(value, type):
            self.visit_class(value)
        elif isinstance(value, ModuleType):
            self.visit_module(value)
        elif callable(value) and hasattr(value, "__wrapped__"):
            self.visit(value.__wrapped__)
        else:
            self.visit_instance(value)

    def visit_instance(self, value: Any) -> None:
        """Digest an arbitrary object by the state that pickling it would record."""
        self.visit(type(value))
        try:
            reduction = value.__reduce_ex__(4)
        except Exception:  # an unpicklable object, such as a lock or an open file, does not affect results
            return
        self.visit(
            reduction
            if isinstance(reduction, str)
            else (reduction[1:3], [list(iterator or ()) for iterator in reduction[3:5]])
        )

    def visit_class(self, cls: type) -> None:
        self.update_hash(cls.__qualname__, getattr(cls, "_fields", None))
        self.visit(cls.__bases__)
        fields = vars(cls).get("__dataclass_fields__", {})
        self.visit([field.default_factory for field in fields.values() if callable(field.default_factory)])
        generated_names = _DATACLASS_METHODS if hasattr(cls, "__dataclass_fields__") else ()
        for name, member in sorted(vars(cls).items()):
            is_method = isinstance(member, FunctionType | staticmethod) and name not in generated_names
            is_method &= not name.startswith("__annotate")
            if is_method or not name.startswith(("__", "_abc_")):
                self.visit((name, member))

    def visit_module(self, module: ModuleType) -> None:
        """Digest all attributes, since code that holds the module as a value may read any of them."""
        self.update_hash(module.__name__)
        if is_builtin(module):
            self.update_hash(get_package_digest())
        else:
            self.visit([item for item in sorted(vars(module).items()) if not item[0].startswith("__")])

    def visit_function(self, function: FunctionType) -> None:
        names: dict[str, None] = {}
        for code in iterate_code_objects(function.__code__):
            constants = tuple(value for value in code.co_consts if not isinstance(value, CodeType))
            self.visit((code.co_code, code.co_names, code.co_varnames, code.co_exceptiontable, constants))
            names.update(dict.fromkeys(code.co_names))
        self.visit((function.__defaults__, function.__kwdefaults__))
        referenced = [function.__globals__[name] for name in names if name in function.__globals__]
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # an empty closure cell
                referenced.append(cell.cell_contents)
        if is_builtin(function):  # the package's own lists and dicts are caches and registries
            referenced = [value for value in referenced if not isinstance(value, list | dict | set)]
        else:
            imported_modules = list(_iterate_local_imports(function))
            self.late_imports.update(module.__name__ for module in imported_modules)
            referenced += imported_modules
        self.visit_items(referenced)


def _iterate_local_imports(function: FunctionType) -> Iterator[ModuleType]:
    """Yield the non-library modules that `function` imports in its body."""
    for code in iterate_code_objects(function.__code__):
        for instruction in dis.get_instructions(code):
            if instruction.opname == "IMPORT_NAME" and instruction.argval:
                spec = importlib.util.find_spec(instruction.argval.partition(".")[0])
                if spec and spec.has_location and not str(spec.origin).startswith(LIBRARY_DIRECTORIES):
                    yield importlib.import_module(instruction.argval)
