"""Finds the class that a `_target_` names: a built-in by its name, or a user's by `module.Class`."""

import importlib
import importlib.util
import inspect
import os
import pkgutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import framework
from framework.core.code_digest import is_builtin, is_user_module
from framework.core.component import Component
from framework.core.component_errors import format_user_line, wrap_system_exit
from framework.core.errors import ConfigError, RegretlabError, format_suggestions

_COMPONENT_PACKAGES = (
    "core.index_policies",
    "bandits",
    "contextual",
    "mdp",
    "games",
    "search",
    "learned",
    "experiments",
)
_user_modules: set[str] = set()
_working_directories: set[str] = set()


@cache
def get_builtin_classes(base: type) -> dict[str, Any]:
    """Return the built-in subclasses of `base`, by config name."""
    _import_component_packages()
    name = getattr(base, "config_name", None)
    classes = {name: base} if name and is_builtin(base) else {}
    subclasses: list[Any] = base.__subclasses__()
    for subclass in subclasses:
        classes |= get_builtin_classes(subclass)
    return {
        name: cls for name, cls in classes.items() if issubclass(base, getattr(cls, "config_base", object))
    }


@cache
def _import_component_packages() -> None:
    for package_name in _COMPONENT_PACKAGES:
        package = importlib.import_module(f"framework.{package_name}")
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)


def find_class(target: object, base: type) -> Any:
    if isinstance(target, str) and "." in target:
        cls = import_name(_to_public_target(target))
    elif isinstance(target, str) and target in get_builtin_classes(base):
        return get_builtin_classes(base)[target]
    elif inspect.isclass(target):
        cls = target
    elif target == "???":
        raise ConfigError("_target_", "is missing. Name your class with _target_=module.Class.")
    else:
        message = "does not fit here" if str(target) in get_builtin_classes(Component) else "is unknown"
        raise ConfigError(
            "",
            f"{target!r} {message}. {format_suggestions(target, get_builtin_classes(base))} Or name a module.Class.",
        )
    if not (inspect.isclass(cls) and issubclass(cls, base)):
        raise ConfigError(
            "_target_", f"{target} must be a subclass of {base.__name__}; see docs/extending.md."
        )
    return cls


def get_target_name(cls: type[Component]) -> str:
    """Return the `_target_` that a stored config names `cls` by."""
    if is_builtin(cls):
        if cls.config_name:
            return cls.config_name
        if cls.__name__ in framework.__all__ and getattr(framework, cls.__name__) is cls:
            return f"framework.{cls.__name__}"  # unlike its module, the public name is stable
    return f"{cls.__module__}.{cls.__qualname__}"


def _to_public_target(target: str) -> str:
    """A stored config may name a public class by a module that it has left: `framework.mdp.given.ArrayMDP`."""
    name = target.rpartition(".")[2]
    return f"framework.{name}" if target.startswith("framework.") and name in framework.__all__ else target


@contextmanager
def reload_user_modules() -> Iterator[None]:
    """Scope a launch: users' modules that the previous one imported are imported again, edited or not."""
    for name in _user_modules:
        sys.modules.pop(name, None)
    sys.path[:] = [
        directory for directory in sys.path if directory not in _working_directories - {os.getcwd()}
    ]
    _user_modules.clear()
    importlib.invalidate_caches()
    with allow_user_imports():
        yield


@contextmanager
def allow_user_imports() -> Iterator[None]:
    """Make the working directory importable, and record the users' modules that are imported."""
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
        _working_directories.add(os.getcwd())
    before = set(sys.modules)
    try:
        yield
    except SystemExit as error:
        raise wrap_system_exit(error) from error
    finally:
        for name in sys.modules.keys() - before:
            if is_user_module(module := sys.modules.get(name)):
                _user_modules.add(name)
                _remove_racy_bytecode(module.__file__)


def _remove_racy_bytecode(source: str) -> None:
    """Bytecode counts as current by the source's size and whole second, which a quick edit can keep."""
    with suppress(OSError):
        bytecode = importlib.util.cache_from_source(source)
        if os.path.getmtime(bytecode) - os.path.getmtime(source) < 2:
            os.remove(bytecode)


def import_name(target: str) -> Any:
    """Return the object `module.name`. The module may be a file in the working directory."""
    module_name, _, name = target.rpartition(".")
    try:
        module = importlib.import_module(module_name)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(f"{error.name}."):
            message = f"no module {module_name!r} is installed or in {os.getcwd()}. Write module.Class, with no .py."
        else:
            cause = error if isinstance(error, RegretlabError) else f"{type(error).__name__}: {error}"
            message = f"importing {module_name} failed: {cause}{format_user_line(error)}"
        raise ConfigError("_target_", message) from error
    if not hasattr(module, name):
        defined_names = [
            name for name, value in vars(module).items() if getattr(value, "__module__", "") == module_name
        ]
        raise ConfigError(
            "_target_", f"{module.__file__} has no {name!r}. {format_suggestions(name, defined_names)}"
        )
    return getattr(module, name)
