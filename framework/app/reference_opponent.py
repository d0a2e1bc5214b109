"""The fixed opponent of a sweep in which `${...}` makes one agent's opponents change with its settings."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from framework.app.request import LaunchRequest
from framework.config.composer import get_override_key, parse_override
from framework.config.instantiation import to_plain_data
from framework.core.errors import ConfigError
from framework.experiments.games.match import Match
from framework.experiments.games.match_base import MatchExperiment

_AGENT_KEY = re.compile(r"(?:agents@)?agents\.([^.]+)")


class ReferenceOpponent(NamedTuple):
    """The agent `label`, with each swept agent key at its value in `overrides`."""

    label: str
    overrides: list[str]

    def add_to_request(self, request: LaunchRequest, job_overrides: Sequence[str]) -> LaunchRequest:
        """Return `request` with this opponent as the `reference` of the job with `job_overrides`."""
        fixed_overrides = {get_override_key(text): text for text in self.overrides}
        experiment = request.create_job(
            [fixed_overrides.get(get_override_key(text), text) for text in job_overrides]
        ).experiment
        objects = {**(request.objects or {}), "reference": experiment.agents[self.label]}
        return request._replace(objects=objects)


def has_interpolation(request: LaunchRequest, overrides: Sequence[str]) -> bool:
    """Return whether the job's config has a `${...}`, which may tie one agent to another."""
    return "${" in repr((overrides, request.objects, request.composer.compose_config(overrides).config))


def choose_reference_opponent(
    request: LaunchRequest, jobs: Sequence[list[str]], swept_keys: list[str]
) -> ReferenceOpponent | None:
    """Return the opponent that `jobs` need to be comparable, or None if their own opponents suffice.

    It is the median setting of the grid, which costs no more than the sweep's own agents and is the
    least likely to win or lose every game.
    """
    agent_keys = [key for key in swept_keys if _AGENT_KEY.match(key)]
    if not agent_keys or not has_interpolation(request, jobs[0]):
        return None
    experiment = request.create_job(jobs[0]).experiment
    if not isinstance(experiment, MatchExperiment):
        return None
    has_reference = isinstance(experiment, Match) and experiment.reference is not None
    coupling = _find_coupling(request, jobs, agent_keys, has_reference)
    if coupling is None:
        return None
    key, opponent_key = coupling
    if has_reference or not isinstance(experiment, Match):
        raise ConfigError(
            opponent_key,
            f"changes with the swept key {key} through ${{...}}, so the jobs' scores would not be "
            "comparable. Give it values of its own.",
        )
    return ReferenceOpponent(_get_label(key), [_get_median_override(jobs, key) for key in agent_keys])


def _find_coupling(
    request: LaunchRequest, jobs: Sequence[list[str]], agent_keys: list[str], has_reference: bool
) -> tuple[str, str] | None:
    """Return a swept key, and the config key of an opponent that differs between two of its values."""
    first_seen: dict[tuple[str, ...], dict[str, Any]] = {}
    for overrides in jobs:
        experiment: Any = request.create_job(overrides).experiment
        players = {f"agents.{label}": agent for label, agent in experiment.agents.items()}
        nodes = to_plain_data({"reference": experiment.reference} if has_reference else players)
        for key in agent_keys:
            other_overrides = [text for text in overrides if get_override_key(text) != key]
            for name, node in first_seen.setdefault((key, *other_overrides), nodes).items():
                if name != f"agents.{_get_label(key)}" and nodes.get(name) != node:
                    return key, name
    return None


def _get_median_override(jobs: Sequence[list[str]], key: str) -> str:
    """Numbers are taken in ascending order, and other values in the order given."""
    overrides = list(dict.fromkeys(text for job in jobs for text in job if get_override_key(text) == key))
    values: dict[str, Any] = {text: parse_override(text).value() for text in overrides}
    if all(isinstance(value, int | float) for value in values.values()):
        overrides.sort(key=values.__getitem__)
    return overrides[(len(overrides) - 1) // 2]


def _get_label(agent_key: str) -> str:
    return _AGENT_KEY.findall(agent_key)[0]
