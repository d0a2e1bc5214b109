"""A Gymnasium id resolved to its classes, so that another process can make it without the registry."""

import dataclasses
import importlib
import importlib.util
import sys
import warnings
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple, cast

if TYPE_CHECKING:
    import gymnasium
    from gymnasium.envs.registration import EnvSpec

type Factory = Any
"""A class or function that creates an environment or a wrapper."""


class Registration(NamedTuple):
    spec: EnvSpec
    """An `EnvSpec` whose entry point is a callable, and which lists no wrappers."""
    wrappers: tuple[tuple[Factory, dict[str, Any] | None], ...]
    """The class and keyword arguments of each registered wrapper, innermost first."""

    @staticmethod
    def from_id(env_id: str) -> Registration:
        """`env_id` has any form that `gymnasium.make` takes: `Name-v0`, `Name` or `module:Name-v0`."""
        from gymnasium.envs.registration import load_env_creator

        loaded_modules = set(sys.modules)
        module_name, _, name = env_id.rpartition(":")
        if module_name:
            _import_module(module_name)
        entry_point: Factory = _get_spec(name).entry_point
        if _is_reloadable(entry_point) and entry_point.__module__ not in loaded_modules:
            # Users' modules are unloaded between launches, while the registry keeps their old classes.
            module = _import_module(entry_point.__module__)
            if _get_spec(name).entry_point is entry_point and not _is_defined_in(entry_point, module):
                entry_point = getattr(module, cast(Factory, entry_point).__name__)
            else:
                entry_point = _get_spec(name).entry_point
        spec = _get_spec(name)
        if isinstance(entry_point, str):
            entry_point = load_env_creator(entry_point)
        wrappers = tuple(
            (load_env_creator(wrapper.entry_point), wrapper.kwargs) for wrapper in spec.additional_wrappers
        )
        return Registration(
            dataclasses.replace(spec, entry_point=entry_point, additional_wrappers=()), wrappers
        )

    def make_env(self, options: dict[str, Any]) -> gymnasium.Env:
        import gymnasium

        env = gymnasium.make(self.spec, **options)
        applied_count = len(env.spec.additional_wrappers) if self.wrappers and env.spec else 0
        for wrapper, arguments in self.wrappers[applied_count:]:
            if arguments is None:
                raise TypeError(f"{wrapper.__name__} must inherit gymnasium.utils.RecordConstructorArgs")
            env = wrapper(env=env, **arguments)
        return env

    def iterate_callables(self) -> Iterator[Callable[..., object]]:
        """Yield the entry point, the wrappers, and the callables among their arguments."""
        for factory, arguments in ((self.spec.entry_point, self.spec.kwargs), *self.wrappers):
            yield from filter(callable, (factory, *(arguments or {}).values()))


def _get_spec(name: str) -> EnvSpec:
    import gymnasium
    from gymnasium.envs.registration import find_highest_version, get_env_id, parse_env_id

    namespace, base_name, version = parse_env_id(name)
    if version is None:
        version = find_highest_version(namespace, base_name)
    return gymnasium.spec(get_env_id(namespace, base_name, version))


def _is_reloadable(entry_point: Factory) -> bool:
    """Whether `entry_point` is a top-level class or function of a module that can be imported by name."""
    if not (callable(entry_point) and getattr(entry_point, "__qualname__", "").isidentifier()):
        return False
    package = entry_point.__module__.partition(".")[0]
    return package in sys.modules or importlib.util.find_spec(package) is not None


def _is_defined_in(entry_point: Factory, module: ModuleType) -> bool:
    """Whether this execution of `module` defined `entry_point`, which its name may no longer refer to."""
    members = entry_point, *vars(entry_point).values()
    return getattr(module, entry_point.__name__, None) is entry_point or any(
        getattr(member, "__globals__", None) is vars(module) for member in members
    )


def _import_module(name: str) -> ModuleType:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*Overriding environment")
        return importlib.import_module(name)
