"""A job: one validated experiment, with the settings that it runs under."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from framework.config.composer import Composer
from framework.config.instantiation import (
    TARGET,
    ConfigNode,
    build_component,
    complete_node,
    escape_interpolations,
    to_config_node,
    to_plain_data,
)
from framework.config.interpolation import (
    find_interpolations,
    get_storable_interpolations,
    make_storable,
    register_config_secrets,
    resolve_interpolations,
)
from framework.config.overrides import ValueOverride, apply_overrides
from framework.config.registry import allow_user_imports, find_class
from framework.config.settings import Settings
from framework.core.component import Agent, Component
from framework.core.errors import ConfigError, format_suggestions, prefix_config_key
from framework.core.system.redaction import redact_secrets
from framework.core.type_hints import get_field_types
from framework.experiments.experiment import Experiment
from framework.results.serialization import RESULT_NEUTRAL_KEYS

SETTINGS_KEYS = tuple(get_field_types(Settings))


class Job(NamedTuple):
    experiment: Experiment
    settings: Settings
    interpolations: dict[str, str]
    """The `${...}` that refer to other keys, which a rerun restores."""
    variables: dict[str, str]
    """The names of the environment variables that the config read, by value."""

    def describe_evaluated_agents(self) -> ConfigNode:
        return make_storable(
            {"agents": to_plain_data(dict(self.experiment.evaluated_agents))}, self.variables
        )["agents"]

    def to_stored_config(self) -> ConfigNode:
        """Return the resolved config, which reruns the job: plain data, with no credentials and no `output`."""
        experiment = to_plain_data(self.experiment)
        settings = {key: _remove_target(value) for key, value in to_plain_data(self.settings).items()}
        uri = self.settings.tracking.uri
        settings["tracking"]["uri"] = uri and redact_secrets(uri)
        study = {"name": settings.pop("name"), "study": experiment.pop(TARGET)}
        return make_storable(study | experiment, self.variables) | {
            key: settings[key] for key in RESULT_NEUTRAL_KEYS
        }


@allow_user_imports()
def make_job(composer: Composer, overrides: Sequence[str], objects: Mapping[str, Any] | None = None) -> Job:
    """Compose, resolve and validate one job, or raise a `ConfigError`.

    `objects` are values from Python by top-level key; `agents` among them maps labels to agents. An agent
    given by name there only sets the order of the labels: an override must add it.
    """
    config, labels, value_overrides = composer.compose_config(overrides)
    objects = dict(objects or {})
    if "agents" in objects:
        agents = objects.pop("agents")
        nodes = {label: _to_node(agent) for label, agent in agents.items() if not isinstance(agent, str)}
        config["agents"] |= nodes
        labels = [label for label in dict.fromkeys([*agents, *labels]) if label in nodes or label in labels]
    config |= {key: _to_node(value) if key == "env" else value for key, value in objects.items()}
    labels = _get_active_labels(labels, value_overrides)
    deferred = apply_overrides(config, value_overrides)
    if not config.get("study"):
        raise ConfigError(
            "+exp", f"choose an experiment. {format_suggestions('', composer.list_options('exp'))}"
        )
    labels = [label for label in labels if label in config.get("agents", {})]
    with prefix_config_key("study"):
        study = find_class(config.pop("study"), Experiment)
    for key in config:
        if key not in SETTINGS_KEYS and key not in get_field_types(study):
            suggestions = format_suggestions(key, [*get_field_types(study), *SETTINGS_KEYS])
            raise ConfigError(key, f"is not a key of this experiment. {suggestions}")
    launch_config = {key: config.pop(key) for key in SETTINGS_KEYS if key in config}
    config = complete_node({TARGET: study, **config}, Experiment) | launch_config
    interpolations = find_interpolations(config)
    config = resolve_interpolations(config, composer.resolver_cache)
    apply_overrides(config, deferred)
    variables = register_config_secrets(config, interpolations)
    launch_config = {key: config.pop(key) for key in launch_config}
    config["agents"] = {label: config["agents"][label] for label in labels}
    experiment = build_component(config, Experiment)
    _check_exclusive_parameters(experiment.agents, value_overrides)
    experiment_interpolations = {
        key: text for key, text in interpolations.items() if key.partition(".")[0] not in SETTINGS_KEYS
    }
    return Job(
        experiment,
        build_component({TARGET: Settings, **launch_config}, Settings),
        get_storable_interpolations(experiment_interpolations),
        variables,
    )


def _get_active_labels(labels: list[str], overrides: list[ValueOverride]) -> list[str]:
    """Return `labels` plus those that an override adds by `_target_`. Reject overrides of any other label."""
    labels = list(labels)
    for path, value in overrides:
        if path == ("agents",) and isinstance(value, dict):
            labels += value
        elif path[0] == "agents" and len(path) > 1 and path[2:] in ((), (TARGET,)):
            labels.append(path[1])
    for override in overrides:
        if override.path[0] == "agents" and len(override.path) > 1 and override.path[1] not in labels:
            label = override.path[1]
            raise ConfigError(
                override.key,
                f"no agent is labelled {label!r} in this launch. {format_suggestions(label, set(labels))}",
            )
    return list(dict.fromkeys(labels))


def _check_exclusive_parameters(agents: Mapping[str, Agent], overrides: list[ValueOverride]) -> None:
    overridden_paths = {override.path for override in overrides if override.value is not None}
    for label, agent in agents.items():
        names = [name for name in agent.exclusive_parameters if ("agents", label, name) in overridden_paths]
        if len(names) > 1:
            raise ConfigError(f"agents.{label}", f"set {' or '.join(names)}, not both.")


def _to_node(component: object) -> ConfigNode:
    """Convert a class or an instance to a node, so that overrides can set its parameters."""
    if isinstance(component, Component):
        return escape_interpolations(to_config_node(component))
    return component if isinstance(component, dict) else {TARGET: component}


def _remove_target(value: object) -> Any:
    return {key: item for key, item in value.items() if key != TARGET} if isinstance(value, dict) else value
