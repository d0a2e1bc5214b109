"""The interface of a worker pool, and the pool that runs units in the calling process."""

import time
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from framework.core.component_errors import wrap_system_exit
from framework.core.errors import RegretlabError
from framework.core.work_unit import Arrays, WorkUnit
from framework.execution.unit_store import encode_arrays


@dataclass(slots=True)
class PendingUnit:
    """A unit that has been scheduled and has no output yet."""

    unit: WorkUnit
    key: bytes
    owner: Any
    """The scheduler's job, which a pool does not inspect."""
    failure_count: int = 0
    """The number of workers that died while running it."""


class WorkerFailure(NamedTuple):
    reason: str
    was_running: bool
    """Whether this unit was certainly the one running."""


class UnitOutcome(NamedTuple):
    output: bytes | Exception | WorkerFailure
    seconds: float = 0.0
    node: str = ""


class Pool(Protocol):
    @property
    def worker_count(self) -> int:
        """The number of workers that are ready."""

    @property
    def wait_reason(self) -> str:
        """A message that explains why no worker is ready, or an empty string."""

    def has_capacity(self, depth: int) -> bool:
        """Return whether some worker has fewer than `depth` batches."""

    def submit_batch(self, batch: list[PendingUnit]) -> None:
        """Send `batch` to the worker with the fewest batches."""

    def collect_outcomes(self, timeout: float) -> list[tuple[PendingUnit, UnitOutcome]]:
        """Return the units that have ended, after waiting up to `timeout` seconds for one."""


def run_unit(function: Callable[..., Arrays], args: Sequence[object], node: str) -> UnitOutcome:
    start_time = time.perf_counter()
    try:
        output: bytes | Exception = encode_arrays(function(*args))
    except RegretlabError as error:
        output = error
    except SystemExit as error:
        *_, (innermost, _) = traceback.walk_tb(error.__traceback__)
        if innermost.f_globals.get("__name__", "").startswith("ray."):  # the worker is being shut down
            raise
        output = wrap_system_exit(error)
    except Exception as error:
        output = RuntimeError(f"A work unit failed:\n{traceback.format_exc()}").with_traceback(
            error.__traceback__
        )
    return UnitOutcome(output, time.perf_counter() - start_time, node)


class InlinePool:
    """Runs each unit in the calling process, where a debugger can follow it."""

    worker_count = 1
    wait_reason = ""

    def __init__(self) -> None:
        self.queue: list[PendingUnit] = []

    def has_capacity(self, depth: int) -> bool:
        return not self.queue

    def submit_batch(self, batch: list[PendingUnit]) -> None:
        self.queue += batch

    def collect_outcomes(self, timeout: float) -> list[tuple[PendingUnit, UnitOutcome]]:
        if not self.queue:
            return []
        pending = self.queue.pop(0)
        return [(pending, run_unit(pending.unit.function, pending.unit.args, "inline"))]
