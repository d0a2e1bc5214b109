"""Times commands in subprocesses."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any

BENCHMARK_DIRECTORY = Path(__file__).parent


def time_python(script: Path | str, *arguments: str, **environment: str) -> float:
    """Return the seconds from the start of a Python process to its exit."""
    command = [sys.executable, str(script), *arguments]
    started = time.perf_counter()
    process = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    if process.returncode:
        raise RuntimeError(f"{' '.join(command)} failed:\n{process.stderr}")
    return time.perf_counter() - started


def time_launch(*arguments: str, **environment: str) -> tuple[float, Path]:
    """Return the seconds from the start of a launch to its exit, and its result directory."""
    directory = Path(tempfile.mkdtemp(dir="."))
    return time_python(
        BENCHMARK_DIRECTORY.parent / "launch.py", *arguments, f"output={directory}", **environment
    ), directory


def read_summary(directory: Path) -> dict[str, Any]:
    return json.loads((directory / "summary.json").read_text())


def time_one_and_two_workers(*arguments: str, idle_overrides: str) -> tuple[float, float]:
    """Return the seconds on one worker and on two, minus those of a launch with `idle_overrides`.

    They are medians of three interleaved timings, since the machine's speed drifts.
    """

    def time_work(workers: int) -> float:
        command = [*arguments, f"cluster.workers={workers}", "tracking=none", "figures=false"]
        return time_launch(*command)[0] - time_launch(*command, *idle_overrides.split())[0]

    time_launch(*arguments, *idle_overrides.split())  # compiles
    one_worker_seconds, two_worker_seconds = map(
        median, zip(*[(time_work(1), time_work(2)) for _ in range(3)], strict=True)
    )
    return one_worker_seconds, two_worker_seconds
