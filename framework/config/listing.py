"""`regretlab list`: the names that a config can use, derived from the classes and the config files."""

import inspect
import itertools
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import yaml

from framework.config.composer import CONFIG_DIRECTORY
from framework.config.instantiation import TARGET, get_part_classes, get_plain_defaults
from framework.config.registry import get_builtin_classes
from framework.core.component import Agent, Component, Environment
from framework.experiments.experiment import Experiment

_FAMILY_NAMES = {
    "core": "bandits",
    "bandits": "bandits",
    "contextual": "contextual bandits",
    "games": "games",
    "search": "games",
    "learned": "games",
    "mdp": "MDPs",
}
"""The family of each top-level package, in the order of the listing."""


class ListingEntry(NamedTuple):
    name: str
    description: str
    parameters: str


def build_listing(full_descriptions: bool = False) -> dict[str, list[ListingEntry]]:
    """Return the entries by section title. A class has its docstring, or by default its first paragraph."""
    sections = {"Experiments (+exp=NAME)": list(_describe_config_files("exp"))}

    for title, base, usage in (
        ("Environments", Environment, "env=NAME"),
        ("Agents", Agent, "agents=[NAME,...]"),
    ):
        for name, cls in _get_sorted_classes(base):
            family = _FAMILY_NAMES[cls.__module__.split(".")[1]]
            entry = _describe_class(name, cls, full_descriptions)
            sections.setdefault(f"{title} for {family} ({usage})", []).append(entry)

    sections["Named settings of agents (agents=[NAME,...])"] = list(_describe_config_files("agents"))
    owners = [cls for base in (Environment, Agent) for _, cls in _get_sorted_classes(base)]
    owners += [cls for _, cls in sorted(get_builtin_classes(Experiment).items())]
    part_keys: dict[type, str] = {}
    for owner in owners:
        for key, part_class in get_part_classes(owner).items():
            part_keys.setdefault(part_class, key)
    for part_class, key in part_keys.items():
        if get_builtin_classes(part_class) and not issubclass(part_class, Agent | Environment):
            sections[f"Parts: {key} (...{key}=NAME)"] = [
                _describe_class(name, cls, full_descriptions) for name, cls in _get_sorted_classes(part_class)
            ]
    return sections


def _get_sorted_classes(base: type) -> list[tuple[str, type[Component]]]:
    """Sort by family, then by subpackage, which keeps learners, planners and solvers apart, then by name."""

    def get_sort_key(item: tuple[str, type[Component]]) -> tuple[int, list[str], str]:
        _, package, *subpackages, _ = item[1].__module__.split(".")
        return list(_FAMILY_NAMES).index(package), subpackages[:1], item[0]

    return sorted(get_builtin_classes(base).items(), key=get_sort_key)


def _describe_class(name: str, cls: type[Component], is_full: bool) -> ListingEntry:
    text = inspect.getdoc(cls) or ""
    description = " ".join((text if is_full else text.split("\n\n")[0]).split())
    return ListingEntry(name, description, _format_parameters(get_plain_defaults(cls)))


def _describe_config_files(group: str) -> Iterator[ListingEntry]:
    """A file describes itself in the comment under its package line. Indented lines there are examples."""
    for path in sorted((CONFIG_DIRECTORY / group).glob("*.yaml")):
        text = path.read_text("utf-8")
        comment = itertools.takewhile(lambda line: line.startswith("#"), text.splitlines()[1:])
        description = " ".join(line[2:] for line in comment if not line.startswith("#  "))
        values = {key: value for key, value in yaml.safe_load(text).items() if isinstance(value, int | float)}
        yield ListingEntry(path.stem, description, _format_parameters(values))


def _format_parameters(values: Mapping[str, object]) -> str:
    return "  ".join(f"{key}={_format_value(value)}" for key, value in values.items())


def _format_value(value: object) -> str:
    if isinstance(value, dict) and TARGET in value:
        inner = _format_parameters({key: item for key, item in value.items() if key != TARGET})
        return f"{value[TARGET]}({inner})" if inner else str(value[TARGET])
    if isinstance(value, list):
        return f"[{','.join(map(_format_value, value))}]"
    return (
        f"{value:g}"
        if isinstance(value, float)
        else {"None": "null", "True": "true", "False": "false"}.get(str(value), str(value))
    )
