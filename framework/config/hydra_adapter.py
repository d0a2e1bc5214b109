"""Every use of a private name of Hydra. Its public API offers neither a reusable loader nor its reports."""

import argparse
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import IConfigRepository
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.default_element import ResultDefault
from hydra.errors import HydraException
from hydra.plugins.config_source import ConfigResult
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from framework.core.dotted_keys import flatten_config
from framework.core.errors import ConfigError

_SUPPORTED_KEYS = ("hydra.searchpath", "hydra.sweeper.params", "hydra.mode", "hydra.help")


class HydraLoader(ConfigLoaderImpl):
    """Rejects settings of Hydra's runtime in config files, since none of them would take effect."""

    def __init__(self, builtin_directory: Path, user_directories: Sequence[str]) -> None:
        """A file in `user_directories` takes precedence over a built-in file of the same name."""
        search_path = create_config_search_path(f"file://{builtin_directory}")
        for directory in user_directories:
            search_path.prepend(
                "command-line", f"file://{os.path.abspath(directory)}", SearchPathQuery("main")
            )
        super().__init__(search_path)

    def load_files(self, config_name: str, overrides: Sequence[str]) -> DictConfig:
        with _convert_hydra_errors():
            return self.load_configuration(config_name, list(overrides), RunMode.RUN)

    def create_option_lister(self, config_name: str, overrides: list[str]) -> Callable[[str], list[str]]:
        """Return a function from a config group to its options, including those of `hydra.searchpath`."""
        with _convert_hydra_errors():
            return self._parse_overrides_and_create_caching_repo(config_name, overrides)[1].get_group_options

    def list_builtin_options(self, group: str) -> list[str]:
        """Unlike `get_group_options`, this does not copy the config store."""
        return self.repository.get_group_options(group)

    def _load_single_config(self, default: ResultDefault, repo: IConfigRepository) -> ConfigResult:
        loaded = super()._load_single_config(default, repo)
        path = str(default.config_path)
        if loaded.provider != "hydra":
            config = OmegaConf.to_container(loaded.config)
            if isinstance(config, dict) and config.get("hydra"):
                for key in flatten_config({"hydra": config["hydra"]}):
                    check_hydra_key(key, f" (in {path})")
        elif path.count("/") > 1 and path.rpartition("/")[2] not in ("default", "basic"):
            check_hydra_key(path.rpartition("/")[0], " (in a defaults list)")
        return loaded


class HydraPrinter:
    """Prints Hydra's own reports, with the config that the job would run in place of the composed files.

    `load_config` maps the command line's overrides to that config. `select_overrides` maps them to those
    that Hydra composes.
    """

    def __init__(
        self,
        loader: HydraLoader,
        config_name: str,
        load_config: Callable[[list[str]], DictConfig],
        select_overrides: Callable[[list[str]], list[str]],
    ) -> None:
        self.loader, self.config_name = loader, config_name
        self.load_config, self.select_overrides = load_config, select_overrides
        self.hydra = Hydra("regretlab", self)  # type: ignore[arg-type]

    def print_help(self, parser: argparse.ArgumentParser, flags: argparse.Namespace) -> None:
        (self.hydra.app_help if flags.help else self.hydra.hydra_help)(self.config_name, parser, flags)

    def print_config(self, flags: argparse.Namespace) -> None:
        # The job's config is resolved already, except for its credentials, which must stay hidden.
        resolve = flags.resolve and flags.cfg == "hydra"
        self.hydra.show_cfg(self.config_name, flags.overrides, flags.cfg, flags.package, resolve)

    def print_info(self, topic: str, overrides: list[str]) -> None:
        if topic in ("config", "all"):
            self.load_config(overrides)  # raises a config error before anything is printed
            self.hydra.show_info(topic, self.config_name, overrides)
        else:
            Hydra("regretlab", self.loader).show_info(
                topic, self.config_name, self.select_overrides(overrides)
            )

    # The remaining methods are the loader interface that `self.hydra` calls.

    def load_configuration(
        self, config_name: str | None, overrides: list[str], *args: object, **options: object
    ) -> DictConfig:
        return self.load_config(overrides)

    def compute_defaults_list(
        self, config_name: str | None, overrides: list[str], run_mode: RunMode
    ) -> object:
        return self.loader.compute_defaults_list(config_name, self.select_overrides(overrides), run_mode)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.loader, name)


def check_hydra_key(key: str, location: str = "") -> None:
    if not key.startswith(_SUPPORTED_KEYS):
        advice = "output= sets the result directory, and cluster= where jobs run"
        raise ConfigError(key, f"is not supported{location}: {advice}. The working directory never changes.")


@contextmanager
def _convert_hydra_errors() -> Iterator[None]:
    try:
        yield
    except ConfigError:
        raise
    except (HydraException, yaml.YAMLError, OSError, ValueError) as error:
        message = str(error) or str(error.__cause__)
        raise ConfigError("", message.split("\nConfig search path:")[0].strip()) from None
