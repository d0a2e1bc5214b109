"""Hydra's own flags: `--cfg`, `--help`, `--info`, `--config-dir` and the rest."""

import argparse
from collections.abc import Sequence
from functools import partial

from hydra import __version__ as hydra_version
from omegaconf import DictConfig, OmegaConf

from framework.config.composer import Composer
from framework.config.hydra_adapter import HydraPrinter
from framework.config.job import make_job


def parse_arguments(arguments: Sequence[str]) -> tuple[argparse.Namespace, Composer]:
    flags = _create_parser().parse_intermixed_args(arguments)
    directories = [directory for directory in (flags.config_path, flags.config_dir) if directory]
    return flags, Composer(directories, flags.config_name or "config", flags.overrides)


def print_requested_info(flags: argparse.Namespace, composer: Composer) -> bool:
    """Print the output of `--help`, `--hydra-help`, `--cfg` or `--info`. Return False if none is set."""
    printer = HydraPrinter(
        composer.loader,
        composer.config_name,
        partial(_load_job_config, composer),
        lambda overrides: composer.classify_overrides(overrides).hydra_overrides,
    )
    if flags.help or flags.hydra_help:
        printer.print_help(_create_parser(), flags)
    elif flags.cfg:
        printer.print_config(flags)
    elif flags.info:
        printer.print_info(flags.info, flags.overrides)
    else:
        return False
    return True


def _load_job_config(composer: Composer, overrides: list[str]) -> DictConfig:
    """Return the config that would run, or only the composed files if they select no experiment."""
    files = composer.load_files(tuple(composer.classify_overrides(overrides).hydra_overrides))
    config = files.config
    if config.get("study"):
        job = make_job(composer, overrides)
        config = job.to_stored_config() | {"output": job.settings.output, "tune": job.settings.tune}
    return OmegaConf.create(config | {"hydra": files.hydra_config})


def _create_parser() -> argparse.ArgumentParser:
    """Declare Hydra's flags, since Hydra 1.3 cannot build its own parser on Python 3.14."""
    parser = argparse.ArgumentParser("regretlab launch", add_help=False, suggest_on_error=True)
    add_argument = parser.add_argument
    add_argument("overrides", nargs="*", help="key=value overrides of the config")
    add_argument("--help", "-h", action="store_true", help="show the config groups and the config")
    add_argument("--hydra-help", action="store_true", help="show these flags")
    add_argument("--version", action="version", version=f"Hydra {hydra_version}")
    add_argument("--cfg", "-c", choices=["job", "hydra", "all"], help="show the config instead of running it")
    add_argument("--resolve", action="store_true", help="with --cfg, resolve interpolations")
    add_argument("--package", "-p", help="with --cfg, the config package to show")
    add_argument("--run", "-r", action="store_true", help="run one job (the default)")
    add_argument("--multirun", "-m", action="store_true", help="run a sweep")
    add_argument(
        "--config-path", "-cp", help="a directory with the primary config, such as a result to rerun"
    )
    add_argument("--config-name", "-cn", help="the name of the primary config")
    add_argument("--config-dir", "-cd", help="a directory of additional config files")
    topics = ["all", "config", "defaults", "defaults-tree", "plugins", "searchpath"]
    add_argument(
        "--info", "-i", nargs="?", const="all", choices=topics, help="show how the config is composed"
    )
    return parser
