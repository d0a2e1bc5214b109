"""Parses overrides, expands sweeps and composes the config files with Hydra."""

import itertools
import math
from collections.abc import Sequence
from copy import deepcopy
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple, get_args

from hydra import version
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, Override
from hydra.errors import HydraException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from framework.config.hydra_adapter import HydraLoader, check_hydra_key
from framework.config.instantiation import MISSING, TARGET, ConfigNode
from framework.config.interpolation import register_resolvers, restore_interpolations
from framework.config.overrides import DELETE, ValueOverride, merge_nodes
from framework.config.registry import get_builtin_classes
from framework.core.code_digest import PACKAGE_DIRECTORY
from framework.core.component import Agent, Component, Environment
from framework.core.errors import ConfigError, format_suggestions
from framework.core.type_hints import get_field_types
from framework.experiments.experiment import Experiment
from framework.results.serialization import read_summary

CONFIG_DIRECTORY = (
    PACKAGE_DIRECTORY / "conf" if (PACKAGE_DIRECTORY / "conf").is_dir() else PACKAGE_DIRECTORY.parent / "conf"
)
MAX_JOBS = 100_000
_REPLACED_GROUPS = ("env", "cluster", "tracking")
_OVERRIDE_PACKAGE = "_chosen"  # holds the command line's options, apart from those of the experiment


@lru_cache(maxsize=4096)
def parse_override(override: str) -> Override:
    try:
        return OverridesParser.create().parse_override(override)
    except (OverrideParseException, HydraException) as error:
        reason = str(error).splitlines()[0]
        hint = "Write key=value, with no spaces, and put quotes around a value with special characters"
        raise ConfigError("", f"{override!r} cannot be read ({reason}). {hint}: \"key='a b'\".") from None


def get_override_key(override: str) -> str:
    return parse_override(override).get_key_element().lstrip("+")


class ClassifiedOverrides(NamedTuple):
    hydra_overrides: list[str]
    """The choices of config files, which Hydra composes."""
    listed_agents: list[str] | None
    """The labels in `agents=[...]`, if that is given."""
    value_overrides: list[ValueOverride]
    """The values, which are set after composition."""


class LoadedFiles(NamedTuple):
    hydra_config: DictConfig
    config: ConfigNode
    choices: dict[str, str | None]
    """The selected option of each config group."""


class ComposedConfig(NamedTuple):
    config: ConfigNode
    """It includes the experiment's inactive agents, since an interpolation may refer to them."""
    active_labels: list[str]
    value_overrides: list[ValueOverride]
    """The overrides that remain to be applied."""


class ConfiguredSweep(NamedTuple):
    is_multirun: bool
    """Whether `hydra.mode` is MULTIRUN."""
    overrides: list[str]
    """The entries of `hydra.sweeper.params`."""


class Composer:
    """Composes each distinct choice of config files once, however many jobs use it."""

    def __init__(
        self, config_dirs: Sequence[str] = (), config_name: str = "config", overrides: Sequence[str] = ()
    ) -> None:
        """Of `overrides`, only `hydra.searchpath` is used here: it adds options to the config groups."""
        _register_builtin_options()
        self.config_name = config_name
        for directory in config_dirs:
            if not Path(directory).is_dir():
                raise ConfigError("--config-dir", f"{directory} is not a directory.")
        self.loader = HydraLoader(CONFIG_DIRECTORY, config_dirs)
        self.load_files = cache(self._load_files)
        self.resolver_cache: dict[str, Any] = {}
        results = [Path(directory) for directory in config_dirs if Path(directory, "summary.json").is_file()]
        self.result_directory = results[0] if results and config_name == "config" else None
        """The result that is rerun, if any."""
        searchpath = [text for text in overrides if parse_override(text).key_or_group == "hydra.searchpath"]
        self.list_options = cache(
            self.loader.create_option_lister(config_name, searchpath[-1:])
            if searchpath or config_dirs
            else self.loader.list_builtin_options
        )

    def expand_sweep(self, overrides: Sequence[str]) -> tuple[list[list[str]], list[str]]:
        """Return the overrides of each job of a sweep, and the swept keys. A key's last override is used."""
        axes, swept_keys = {}, []
        for text in overrides:
            override = parse_override(text)
            key, axis = override.get_key_element(), [text]
            if override.is_sweep_override():
                axis = [f"{key}={value}" for value in dict.fromkeys(self._list_values(override))]
                swept_keys.append(key.lstrip("+"))
            axes[key.lstrip("+")] = axis
        if not 0 < math.prod(map(len, axes.values())) <= MAX_JOBS:
            raise ConfigError(", ".join(swept_keys), f"a sweep has from 1 to {MAX_JOBS:,} jobs.")
        return [list(job) for job in itertools.product(*axes.values())], list(dict.fromkeys(swept_keys))

    def _list_values(self, override: Override) -> list[str]:
        if not override.is_discrete_sweep():
            message = "an interval cannot be swept. List its values, or use range()."
            raise ConfigError(override.get_key_element(), message)
        if isinstance(glob := override.value(), Glob):
            return glob.filter(self.list_options(override.key_or_group))
        return list(itertools.islice(override.sweep_string_iterator(), MAX_JOBS + 1))

    def compose_config(self, overrides: Sequence[str]) -> ComposedConfig:
        hydra_overrides, listed_agents, value_overrides = self.classify_overrides(overrides)
        config, choices = deepcopy(self.load_files(tuple(hydra_overrides))[1:])
        overridden = config.pop(_OVERRIDE_PACKAGE, {})
        for group in _REPLACED_GROUPS:
            if group in overridden and choices[f"{group}@{_OVERRIDE_PACKAGE}.{group}"] != choices.get(group):
                config[group] = overridden[group]
        agents = config["agents"] = config.get("agents") or {}
        if not isinstance(agents, dict) or TARGET in agents:
            raise ConfigError(
                "agents", "needs a node per label. Start an agent's file with `# @package agents.NAME`."
            )
        for label, node in overridden.get("listed", {}).items():
            agents[label] = merge_nodes(node, agents.get(label, {}))
        for label in listed_agents or ():
            if label not in agents:
                allowed = {*self.list_compatible_options("agents", overrides), *agents}
                raise ConfigError("agents", f"{label!r} is unknown. {format_suggestions(label, allowed)}")
        labels = list(agents) if listed_agents is None else listed_agents
        agents.update(overridden.get("added", {}))
        if "name" not in config and choices.get("exp"):
            config["name"] = choices["exp"]
        return ComposedConfig(
            config, list(dict.fromkeys([*labels, *overridden.get("added", {})])), value_overrides
        )

    def classify_overrides(self, overrides: Sequence[str]) -> ClassifiedOverrides:
        hydra_overrides: dict[str, str] = {}
        listed_agents, value_overrides = None, []
        for override in map(parse_override, overrides):
            key = override.key_or_group
            if override.is_sweep_override():
                raise ConfigError(key, "has several values. Add -m for a sweep, or write a list as [a,b].")
            value = DELETE if override.is_delete() else override.value()
            if key.startswith(("hydra.", "hydra/")):
                check_hydra_key(key)
                hydra_overrides[key] = str(override.input_line)
            elif key == "tracking" and value is DELETE:
                hydra_overrides[key] = f"+tracking@{_OVERRIDE_PACKAGE}.tracking=none"
            elif "." in key or value is DELETE or isinstance(value, dict) or not self.list_options(key):
                value_overrides.append(ValueOverride(tuple(key.split(".")), value))
            elif key == "agents" and override.package is None:
                listed_agents = [str(name) for name in (value if isinstance(value, list) else [value])]
                if len(set(listed_agents)) < len(listed_agents):
                    raise ConfigError(
                        key, f"{value} repeats a name. Add +agents@agents.LABEL=NAME for a second one."
                    )
            elif not isinstance(value, list) and str(value) not in self.list_options(key):
                raise ConfigError(
                    key,
                    f"{value!r} is unknown. {format_suggestions(value, self.list_compatible_options(key, overrides))}",
                )
            elif key == "agents":
                label = str(override.package).removeprefix("agents.")
                hydra_overrides[f"agents.{label}"] = f"+agents@{_OVERRIDE_PACKAGE}.added.{label}={value}"
            elif key in _REPLACED_GROUPS:
                hydra_overrides[key] = f"+{key}@{_OVERRIDE_PACKAGE}.{key}={value}"
            else:
                hydra_overrides[override.get_key_element()] = (
                    f"+exp={value}" if key == "exp" else str(override.input_line)
                )
        options = [name for name in listed_agents or () if name in self.list_options("agents")]
        return ClassifiedOverrides(
            [
                *hydra_overrides.values(),
                *(f"+agents@{_OVERRIDE_PACKAGE}.listed.{name}={name}" for name in options),
            ],
            listed_agents,
            value_overrides,
        )

    def list_compatible_options(self, group: str, overrides: Sequence[str]) -> set[str]:
        """Return the options of `group`, except built-in components that the selected study does not accept."""
        incompatible: set[str] = set()
        if group in ("agents", "env"):
            files, _, values = self.classify_overrides(
                [
                    text
                    for text in overrides
                    if parse_override(text).key_or_group in ("exp", "study", "hydra.searchpath")
                ]
            )
            name = values[-1].value if values else self.load_files(tuple(files)).config.get("study")
            study = get_builtin_classes(Experiment).get(str(name), Experiment)
            hint = get_field_types(study)[group]
            incompatible = set(get_builtin_classes(Component)) - set(
                get_builtin_classes(get_args(hint)[1] if group == "agents" else hint)
            )
        return set(self.list_options(group)) - incompatible

    def get_configured_sweep(self, overrides: Sequence[str]) -> ConfiguredSweep:
        first_job = self.expand_sweep(overrides)[0][0]
        hydra = self.load_files(tuple(self.classify_overrides(first_job).hydra_overrides)).hydra_config
        params = hydra.sweeper.get("params") or {}
        return ConfiguredSweep(
            hydra.mode == RunMode.MULTIRUN, [f"{key}={value}" for key, value in params.items()]
        )

    def _load_files(self, overrides: tuple[str, ...]) -> LoadedFiles:
        composed = self.loader.load_files(self.config_name, overrides)
        plain: Any = OmegaConf.to_container(composed)
        choices = plain.pop("hydra")["runtime"]["choices"]
        if self.result_directory:
            plain = _prepare_rerun(plain, self.result_directory)
        return LoadedFiles(composed.hydra, plain, choices)


def _prepare_rerun(config: ConfigNode, directory: Path) -> ConfigNode:
    """Restore the interpolations. Drop the output path and the servers, which would receive the user's token."""
    interpolations = read_summary(directory)["provenance"].get("interpolations", {})
    config = restore_interpolations(config, interpolations)
    config.pop("output", None)
    for group, key in (("tracking", "uri"), ("cluster", "address")):
        if isinstance(config.get(group), dict):
            config[group].pop(key, None)
        else:
            config.pop(group, None)
    return config


@cache
def _register_builtin_options() -> None:
    if not version.VersionBase.instance() or version.getbase() is None:
        version.setbase("1.3")
    register_resolvers()
    store = ConfigStore.instance()
    for name in get_builtin_classes(Agent):
        store.store(name, {TARGET: name}, group="agents", package=f"agents.{name}", provider="regretlab")
    for name, target in {
        **{name: name for name in get_builtin_classes(Environment)},
        "custom": MISSING,
    }.items():
        store.store(name, {TARGET: target}, group="env", provider="regretlab")
