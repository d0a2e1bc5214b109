"""Each group has `run_benchmarks()`, which yields a `BenchmarkRow` for each comparison with a baseline.

A group without a baseline yields tuples of cells, and defines `COLUMN_NAMES`.
"""

import time
from collections.abc import Callable
from typing import NamedTuple

INLINE_OVERRIDES = "cluster=inline", "tracking=none", "figures=false"


class BenchmarkRow(NamedTuple):
    workload: str
    measured: str
    baseline: str
    ratio: float
    required: float | None = None
    is_upper_limit: bool = False
    """Whether `required` is an upper limit on `ratio`, instead of a lower one."""


def measure_seconds(function: Callable[[], object]) -> float:
    started = time.perf_counter()
    function()
    return time.perf_counter() - started
