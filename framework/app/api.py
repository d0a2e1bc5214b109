"""The Python entry points `framework.run` and `framework.sweep`."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from framework.app.request import LaunchRequest, run_single
from framework.app.sweep import run_sweep
from framework.config.composer import Composer
from framework.core.component import Component, get_display_name
from framework.core.errors import ConfigError, RegretlabError
from framework.core.system.redaction import redact_secrets
from framework.results.comparison import Comparison
from framework.results.result import Result

_CONFIG_GROUPS = ("env", "cluster", "tracking")


def run(
    name: str, *overrides: str, quiet: bool = False, config_dir: str | None = None, **values: object
) -> Result:
    """Run one experiment, as `regretlab launch +exp=NAME` does.

    Args:
        name: The experiment, one of those that `regretlab list` shows.
        *overrides: Overrides in command-line syntax, such as `"agents.ucb1.c=2"`.
        quiet: Whether to suppress the tables and, in a notebook, the figures.
        config_dir: A directory of additional config files, as `--config-dir` takes.
        **values: Python values for top-level keys. `env` takes a name, a class or an instance. `agents`
            takes a list of those, or a dict of them by label, and replaces the experiment's own agents.

    Returns:
        The result, which is also stored in the directory `Result.folder`.

    Raises:
        RegretlabError: If the config is invalid, a component fails or the cluster cannot be used.
    """
    return _call_without_traceback(
        lambda: run_single(_create_request("run", name, overrides, quiet, config_dir, values))
    )


def sweep(
    name: str, *overrides: str, quiet: bool = False, config_dir: str | None = None, **values: object
) -> Comparison:
    """Run a sweep, as `-m` does: `sweep("mcts_connect4", "agents.parallel.trees=2,4,8")`.

    The parameters are those of `run`. Each combination of the values in `overrides` is one job.

    Returns:
        The comparison of the jobs' results, which is also stored in the directory `Comparison.folder`.

    Raises:
        RegretlabError: If a config is invalid, before any job starts; or if a job failed, after the others
            have finished. In that case the error's `comparison` holds their results.
    """
    return _call_without_traceback(
        lambda: run_sweep(_create_request("sweep", name, overrides, quiet, config_dir, values))
    )


def _call_without_traceback[T](launch: Callable[[], T]) -> T:
    """Raise a `RegretlabError` without the framework's stack frames, unless HYDRA_FULL_ERROR=1."""
    try:
        return launch()
    except RegretlabError as error:
        if os.environ.get("HYDRA_FULL_ERROR") != "1":
            error.with_traceback(None)
        raise


def _create_request(
    function_name: str,
    name: str,
    overrides: tuple[str, ...],
    quiet: bool,
    config_dir: str | None,
    values: dict[str, Any],
) -> LaunchRequest:
    arguments = [
        *map(repr, (name, *overrides)),
        *(f"{key}={redact_secrets(repr(value)):.200}" for key, value in values.items()),
    ]
    values = {
        key: os.fspath(value) if isinstance(value, os.PathLike) else value for key, value in values.items()
    }
    if hasattr(values.get("env"), "observation_space"):
        advice = '"env=gymnasium", "env.id=FrozenLake-v1", "+env.options.is_slippery=false"'
        raise ConfigError(
            "env", f"each worker creates its own Gymnasium environment, so give its id: {advice}."
        )
    generated = [f"+exp={name}"]
    generated += [
        f"{group}={values.pop(group)}" for group in _CONFIG_GROUPS if isinstance(values.get(group), str)
    ]
    # Numbers are passed as overrides so that they appear in the names of MLflow runs.
    generated += [f"{key}={values.pop(key)}" for key in list(values) if type(values[key]) in (int, float)]
    if "agents" in values:
        agents = _label_agents(values["agents"])
        agent_names = {label: agent for label, agent in agents.items() if isinstance(agent, str)}
        generated.append(
            f"agents=[{','.join(label for label, agent in agent_names.items() if label == agent)}]"
        )
        generated += [
            f"+agents@agents.{label}={agent}" for label, agent in agent_names.items() if label != agent
        ]
        values["agents"] = agents
    composer = Composer([config_dir] if config_dir else [], overrides=overrides)
    return LaunchRequest(
        composer,
        [*generated, *overrides],
        f"framework.{function_name}({', '.join(arguments)})",
        values,
        quiet,
    )


def _label_agents(agents: Any) -> dict[str, Any]:
    if isinstance(agents, Mapping):
        return dict(agents)
    agents = [agents] if isinstance(agents, str | type | Component) else list(agents)
    by_label = {agent if isinstance(agent, str) else get_display_name(agent): agent for agent in agents}
    if len(by_label) < len(agents):
        raise ConfigError("agents", "two agents have the same name. Pass a dict, which gives each a label.")
    return by_label
