"""A launch request from the command line or from Python, and the launch of a single job."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from framework.app.launcher import JobRequest, Launch, check_job
from framework.config.composer import Composer, parse_override
from framework.config.job import SETTINGS_KEYS, Job, make_job
from framework.config.registry import reload_user_modules
from framework.core.errors import ConfigError
from framework.core.system.redaction import clear_registered_secrets, redact_secrets
from framework.reporting.terminal import get_console, show_result
from framework.results.directory import create_output_directory
from framework.results.result import Result


class LaunchRequest(NamedTuple):
    composer: Composer
    overrides: Sequence[str]
    command: str
    objects: Mapping[str, Any] | None = None
    """Values from Python, by top-level key."""
    quiet: bool = False

    def create_job(self, overrides: Sequence[str]) -> Job:
        return make_job(self.composer, overrides, self.objects)


@contextmanager
def isolate_launch() -> Iterator[None]:
    """Keep the modules and secrets of an earlier launch in this process out of this one."""
    clear_registered_secrets()
    with reload_user_modules():
        yield


@isolate_launch()
def run_single(request: LaunchRequest) -> Result:
    job = request.create_job(request.overrides)
    settings = job.settings
    if settings.tune:
        raise ConfigError(
            "tune", "needs a sweep to choose from: add -m, and several values of an agents.* key."
        )
    output = settings.output_path
    modules = check_job(job, output)
    job_request = JobRequest(
        job,
        output or create_output_directory(settings.name),
        settings.has_figures,
        format_variant(request.overrides),
    )
    outcomes: list[Result | Exception] = []
    with (
        show_resume_hint_on_interrupt(job_request.directory),
        Launch(settings, request.command, modules).open_services() as launch,
    ):
        launch.run_jobs([job_request], 1, lambda _, outcome: outcomes.append(outcome))
    [result] = outcomes
    if isinstance(result, Exception):
        raise result
    if not request.quiet:
        show_result(result)
        show_output_locations(job_request.directory, launch)
    return result


def format_variant(overrides: Sequence[str], include_all: bool = False) -> str:
    """Abbreviate the overrides that affect the results, or with `include_all` all, for the name of a run."""
    keys = [(parse_override(text).key_or_group, text) for text in overrides]
    selected = [
        text
        for key, text in keys
        if include_all or (key not in ("exp", "agents") and key.partition(".")[0] not in SETTINGS_KEYS)
    ]
    return redact_secrets(" ".join(text.lstrip("+").removeprefix("agents.") for text in selected))


def show_output_locations(directory: Path, launch: Launch) -> None:
    get_console().print(
        f"\nResults: {directory}" + (f"\n{launch.tracker.usage_hint}" if launch.tracker else "")
    )


@contextmanager
def show_resume_hint_on_interrupt(directory: Path) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        get_console(stderr=True).print(
            f"Interrupted. To resume, run the same command with output={shlex.quote(str(directory))}"
        )
        raise
