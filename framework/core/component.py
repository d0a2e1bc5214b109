"""Components: immutable classes whose fields are parameters and whose methods can be compiled."""

import dataclasses
import inspect
import re
import typing
from collections.abc import Callable, Iterator, Mapping
from functools import cache, cached_property
from types import FunctionType, NoneType, UnionType
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple, TypeVar, dataclass_transform

import numpy as np
from annotated_types import Ge, Gt, Le

from framework.core.code_digest import CodeDigest, component_packages, digest_values, is_builtin
from framework.core.errors import ComponentError, ConfigError
from framework.core.hook_names import check_hook_names
from framework.core.system.file_tracking import start_file_tracking
from framework.core.type_hints import TypeHint, get_field_types

if TYPE_CHECKING:
    from pydantic import TypeAdapter

    from framework.core.jit.struct_type import StructType

T = TypeVar("T")
_CONSTANT_MARKER = "constant"

# Plain aliases, not `type` statements: their metadata is read at run time.
Constant = Annotated[T, _CONSTANT_MARKER]
"""A field that is a compile-time constant, as every `bool` is. Each new value costs a compilation."""
Count = Annotated[int, Ge(1), Le(2**62)]
Positive = Annotated[float, Gt(0)]
NonNegative = Annotated[float, Ge(0)]
Probability = Annotated[float, Ge(0), Le(1)]


class constant[V](cached_property[V]):
    """A derived value that is computed in Python and becomes a compile-time constant.

    A plain `cached_property` is also computed in Python, but is passed to compiled code as run-time data.
    """


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(dataclasses.field,))
class Struct:
    """A frozen dataclass that can be passed to compiled code, such as a search tree or a random stream.

    Compiled code can use its numbers, arrays, tuples, nested structs, class attributes, properties and
    methods. Mutable state is stored in its arrays.
    """

    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]
    _is_keyword_only: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        if "__init__" in vars(cls):
            raise ComponentError(
                f"{cls.__name__} defines __init__. Declare each parameter as a field, like `c: float = 1.0`."
            )
        dataclasses.dataclass(frozen=True, eq=False, kw_only=cls._is_keyword_only)(cls)

    @cached_property
    def _numba_type_(self) -> StructType:
        from framework.core.jit.struct_type import get_struct_type

        cls: type = type(self)
        layout = _get_builtin_layout(cls) if is_builtin(cls) else _compute_layout(cls)
        data: dict[str, object] = {}
        constants: dict[str, object] = {}
        for name, is_constant in layout.attributes:
            if _is_compilable(value := getattr(self, name)):
                is_inlined = isinstance(value, bool) or (is_constant and not isinstance(value, Struct))
                (constants if is_inlined else data)[name] = value
        return get_struct_type(cls, data, constants, layout.method_names)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_numba_type_"}

    def get_field_values(self) -> dict[str, Any]:
        """Return the value of each dataclass field, by name."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}


@dataclass_transform(
    frozen_default=True, eq_default=False, kw_only_default=True, field_specifiers=(dataclasses.field,)
)
class Component(Struct):
    """A struct whose fields are keyword parameters, converted and validated against their annotations.

    The constructor raises `ConfigError` for an invalid value. `class UCB1(Rule, name="ucb1")` gives a built-in
    class its name in configs.
    """

    _is_keyword_only: ClassVar[bool] = True
    config_name: ClassVar[str | None] = None
    is_interpreted: ClassVar[bool] = False
    """True for a built-in class that calls a Python library and so cannot be compiled."""
    exclusive_parameters: ClassVar[tuple[str, ...]] = ()
    """Mutually exclusive parameters: a command line may set only one of them."""

    def __init_subclass__(cls, name: str | None = None) -> None:
        super().__init_subclass__()
        cls.config_name = name
        if cls.__module__ != "types":  # the module of the skeleton class that cloudpickle creates
            component_packages.add(cls.__module__.partition(".")[0])
        if not is_builtin(cls):
            start_file_tracking()

    def __post_init__(self) -> None:
        cls: type = type(self)
        if not is_builtin(cls):
            check_hook_names(cls)
        for name, value in self.get_field_values().items():
            object.__setattr__(self, name, _convert_field(cls, name, value))
        self.validate()

    def validate(self) -> None:
        """Raise `ConfigError` for invalid parameters that the annotations cannot exclude."""

    def iterate_children(self) -> Iterator[Component]:
        """Yield the components among the parameters."""
        for value in self.get_field_values().values():
            items = tuple(value.values()) if isinstance(value, dict) else value
            for item in items if isinstance(items, tuple | list) else (items,):
                if isinstance(item, Component):
                    yield item

    def iterate_parts(self) -> Iterator[Component]:
        """Yield this component and all its descendants, in preorder."""
        yield self
        for child in self.iterate_children():
            yield from child.iterate_parts()

    def iterate_code(self) -> Iterator[Callable[..., object]]:
        """Yield the classes of this component and its descendants, and the callables among their parameters."""
        yield type(self)
        yield from (
            value
            for value in self.get_field_values().values()
            if callable(value) and not isinstance(value, Component)
        )
        for child in self.iterate_children():
            yield from child.iterate_code()

    def get_input_data(self) -> object:
        """Return data from outside the parameters, such as a file's contents, that `digest` must cover."""
        return None

    @cached_property
    def is_compiled(self) -> bool:
        """Whether this component and all its descendants run as compiled code."""
        return all(_is_class_compiled(type(part)) for part in self.iterate_parts())

    def has_user_classes(self) -> bool:
        return not all(is_builtin(type(part)) for part in self.iterate_parts())

    @cached_property
    def code_dependencies(self) -> CodeDigest:
        """The digest of the parameters, the input data and the user's code, with the modules of that code."""
        cls = type(self)
        code = CodeDigest(f"{cls.__module__}.{cls.__qualname__}") if is_builtin(cls) else digest_values(cls)
        return code.merge(digest_values(self.get_field_values(), self.get_input_data()))

    @property
    def digest(self) -> str:
        return self.code_dependencies.digest


class Agent(Component):
    """An algorithm under comparison: an option of the `agents` config group."""

    @property
    def is_repeatable(self) -> bool:
        """False if its actions depend on the wall clock or the hardware."""
        return True


class Environment(Component):
    """The problem on which agents are evaluated: an option of the `env` config group."""


def compiled[C](cls: type[C]) -> type[C]:
    """Class decorator: compile a component's methods, and the functions that they call, with Numba.

    Compilation happens on first use and is cached on disk. A subclass does not inherit the decorator.

    Args:
        cls: A subclass of a framework class, such as `Policy`, `Rule` or `Game`.

    Returns:
        `cls` itself.

    Raises:
        RegretlabError: If `cls` is not such a subclass.
    """
    if not (isinstance(cls, type) and issubclass(cls, Component)):
        raise ComponentError(f"@compiled requires a subclass of a framework class, and {cls!r} is not one.")
    setattr(cls, "_has_compiled_decorator", True)  # noqa: B010
    return cls


def get_display_name(component: Component | type[Component]) -> str:
    """Return the name of a component in messages: its config name, or else its class name."""
    cls = component if isinstance(component, type) else type(component)
    return cls.config_name or cls.__name__


def digest_user_code(*components: Component) -> CodeDigest:
    """Digest the code reachable from those classes and functions of `components` that are not built in."""
    return digest_values(
        *(code for component in components for code in component.iterate_code() if not is_builtin(code))
    )


def _is_class_compiled(cls: type[Component]) -> bool:
    return not cls.is_interpreted if is_builtin(cls) else "_has_compiled_decorator" in vars(cls)


class _StructLayout(NamedTuple):
    """The members of a struct class that compiled code can use. Those of `Struct` and `Component` it cannot."""

    attributes: list[tuple[str, bool]]
    """Each name that may hold a value, and whether that value is a compile-time constant."""
    method_names: list[str]
    """The names of the methods and properties."""


def _compute_layout(cls: type) -> _StructLayout:
    hints = get_field_types(cls)
    attributes = [
        (name, _CONSTANT_MARKER in getattr(hint, "__metadata__", ())) for name, hint in hints.items()
    ]
    bases = [base for base in reversed(cls.__mro__) if base not in (object, Struct, Component)]
    members = {
        name: value for base in bases for name, value in vars(base).items() if not name.startswith("__")
    }
    method_names = []
    for name, member in members.items():
        if isinstance(member, FunctionType | property):
            method_names.append(name)
        elif name not in hints and not isinstance(member, classmethod | staticmethod):
            attributes.append((name, isinstance(member, constant) or not isinstance(member, cached_property)))
    return _StructLayout(attributes, method_names)


_get_builtin_layout = cache(_compute_layout)


def _is_compilable(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_compilable, value))
    return isinstance(value, int | float | np.number | np.ndarray | Struct)


def _convert_field(cls: type, name: str, value: object) -> object:
    from pydantic import ValidationError

    _check_component_class(get_field_types(cls)[name], name, value)
    try:
        converted = _get_type_adapter(cls, name).validate_python(
            value.item() if isinstance(value, np.generic) else value
        )
    except ValidationError as error:
        first_error = error.errors()[0]
        reason = re.sub(r"^(Input|Value error,) ", "it ", first_error["msg"])
        location = f" (see {first_error['input']!r})" if first_error["input"] is not value else ""
        raise ConfigError(name, f"{value!r} is not allowed: {reason}{location}.") from None
    if isinstance(value, bool) and not isinstance(converted, bool):
        raise ConfigError(name, f"{value!r} is not allowed: this parameter is not a boolean.")
    return converted


@cache
def _get_type_adapter(cls: type, name: str) -> TypeAdapter[object]:
    from pydantic import ConfigDict, TypeAdapter

    hint = get_field_types(cls)[name]
    if _find_component_classes(hint):
        hint = Any  # nested components have validated themselves
    config = ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True, coerce_numbers_to_str=True)
    return TypeAdapter(hint, config=config)


def _find_component_classes(hint: TypeHint) -> tuple[type[Component], ...]:
    candidates = hint, *typing.get_args(hint)
    return tuple(cls for cls in candidates if inspect.isclass(cls) and issubclass(cls, Component))


def _check_component_class(hint: TypeHint, key: str, value: object) -> None:
    """Validate a field whose type is a component, an optional component, or a mapping of components."""
    classes, type_args = _find_component_classes(hint), typing.get_args(hint)
    if typing.get_origin(hint) in (dict, Mapping) and isinstance(value, Mapping):
        for label, item in value.items():
            _check_component_class(type_args[1], f"{key}.{label}", item)
    elif classes and typing.get_origin(hint) in (None, typing.Union, UnionType):
        allows_other = NoneType in type_args if value is None else bool(set(type_args) - {*classes, NoneType})
        if isinstance(value, classes) or allows_other:
            return
        description = get_display_name(value) if isinstance(value, Component) else repr(value)
        raise ConfigError(key, f"{description} is not a {' or '.join(cls.__name__ for cls in classes)}.")
