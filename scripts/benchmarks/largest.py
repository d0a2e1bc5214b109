"""The slow experiments at their default size and at ten times that, through the command line.

The group `experiments` runs these below their default. Ten default trainings on Connect4 would take an hour,
and `contextual_data` plays its whole table by default, so those two are omitted.
"""

from collections.abc import Iterator

from benchmarks.experiments import CASES, build_overrides
from benchmarks.inputs import write_inputs
from benchmarks.memory import monitor_memory
from benchmarks.processes import time_launch
from framework.config.composer import Composer
from framework.config.job import make_job
from framework.core.dotted_keys import flatten_config

COLUMN_NAMES = "Experiment", "Default size", "Seconds", "Peak MB", "Tenfold: seconds", "Peak MB"


def iterate_default_sizes() -> Iterator[tuple[str, str]]:
    composer = Composer([])
    for name, case in CASES.items():
        key, usual = case.usual.split("=")
        default = flatten_config(
            make_job(composer, [f"+exp={name}", *build_overrides(name, "")]).to_stored_config()
        )[key]
        if default > int(usual) and name not in ("selfplay_connect4", "contextual_data"):
            yield name, f"{key}={default}"


def run_benchmarks() -> Iterator[tuple[str, ...]]:
    write_inputs()
    for name, size in iterate_default_sizes():
        time_launch(f"+exp={name}", *build_overrides(name, CASES[name].small))  # compiles
        cells = [f"`{name}`", size]
        for override in (size, f"{size}0"):
            with monitor_memory(include_children=True) as format_peak:
                elapsed = time_launch(f"+exp={name}", *build_overrides(name, override))[0]
            cells += [f"{elapsed:.0f}", format_peak()]
        yield tuple(cells)
