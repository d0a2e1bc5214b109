"""Sends the units of many jobs to one pool, stores their outputs, and retries the units of failed workers."""

from collections import Counter, deque
from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from itertools import compress
from typing import Any

from framework.core.errors import RegretlabError
from framework.core.work_unit import Arrays, ProgressUpdate, Stage, StageOutputs, WorkUnit
from framework.execution.pool import PendingUnit, Pool, UnitOutcome, WorkerFailure
from framework.execution.unit_store import UnitStore
from framework.execution.verification import Verifier

MAX_WORKER_FAILURES = 3
_BATCH_SECONDS = 0.03
_MAX_BATCH_SIZE = 200
_MAX_OPEN_JOBS = 400  # each holds two files open


class ScheduledJob:
    """One job's progress through its stages. It ends with `result` or `error` set."""

    def __init__(
        self,
        plan: Generator[Stage | ProgressUpdate, StageOutputs, Any],
        store: UnitStore,
        labels: Collection[str] = (),
    ) -> None:
        """`labels` are those of the agents, which the tags of units refer to."""
        self.plan, self.store = plan, store
        self.verifier = Verifier(store, labels)
        self.is_probing = False
        """Whether the units in flight are probes, which verify stored outputs before the stage is sent."""
        self.result: Any = None
        self.on_progress: Callable[[ProgressUpdate], None] = lambda _: None
        self.reported_fraction: float | None = None
        self.error: Exception | None = None
        self.stage: Stage | None = None
        self.unsent: Iterator[PendingUnit] = iter(())
        self.remaining_count = self.unsent_count = self.reused_count = 0
        self.total_seconds = self.remaining_seconds = 0.0
        self.unit_counts_by_node: Counter[str] = Counter()
        self.seconds_by_node: dict[str, float] = {}
        self.time_ratios: dict[Callable[..., Arrays], float] = {}
        """The ratio of measured to estimated seconds, by unit function."""

    @property
    def has_ended(self) -> bool:
        return self.result is not None or self.error is not None

    @property
    def fraction(self) -> float:
        if self.reported_fraction is not None:
            return self.reported_fraction
        return 1 - self.remaining_seconds / self.total_seconds if self.total_seconds else 0.0

    def advance_stage(self) -> None:
        """Advance to the next stage that has a unit with no stored output, or to the result."""
        try:
            while not self.remaining_count:
                if not self.is_probing:
                    self.stage = self._get_next_stage()
                assert self.stage
                probes = [] if self.is_probing else self.verifier.select_probes(self.stage())
                self.is_probing = bool(probes)
                if probes:
                    self._queue_units(probes, len(probes))
                else:
                    self._queue_missing_units(self.stage)
        except StopIteration as stop:
            self.result = stop.value
        except Exception as error:
            self.error = error

    def _get_next_stage(self) -> Stage:
        step = self.plan.send(self._iterate_outputs(self.stage)) if self.stage else next(self.plan)
        while isinstance(step, ProgressUpdate):
            self.reported_fraction = step.fraction
            self.on_progress(step)
            step = next(self.plan)
        return step

    def _queue_missing_units(self, stage: Stage) -> None:
        missing = bytearray()
        for unit in stage():
            missing.append(self.verifier.get_key(unit) not in self.store)
            self.remaining_seconds += unit.estimated_seconds * missing[-1]
        self.reused_count += len(missing) - sum(missing)
        self.total_seconds += self.remaining_seconds
        self._queue_units(compress(stage(), missing), sum(missing))

    def _queue_units(self, units: Iterable[WorkUnit], count: int) -> None:
        self.remaining_count = self.unsent_count = count
        self.unsent = (
            PendingUnit(
                self.verifier.instrument_unit(unit, self.is_probing), self.verifier.get_key(unit), self
            )
            for unit in units
        )

    def take_batch(self, max_size: int) -> list[PendingUnit]:
        """Return the next unit, or up to `max_size` units if they are known to be short."""
        batch: list[PendingUnit] = []
        seconds = 0.0
        while self.unsent_count and len(batch) < max_size and seconds < _BATCH_SECONDS:
            batch.append(next(self.unsent))
            self.unsent_count -= 1
            unit = batch[-1].unit
            seconds += unit.estimated_seconds * self.time_ratios.get(unit.function, float("inf"))
        return batch

    def record_outcome(self, pending: PendingUnit, outcome: UnitOutcome) -> None:
        if not isinstance(outcome.output, bytes):
            self.error = outcome.output  # type: ignore[assignment]
            return
        try:
            self.verifier.record_output(pending.unit, pending.key, outcome.output, self.is_probing)
        except Exception as error:
            self.error = error
            return
        unit, node = pending.unit, outcome.node
        self.remaining_count -= 1
        if self.is_probing:
            return
        self.remaining_seconds = (
            self.remaining_seconds - unit.estimated_seconds if self.remaining_count else 0.0
        )
        self.time_ratios[unit.function] = outcome.seconds / unit.estimated_seconds
        self.unit_counts_by_node[node] += 1
        self.seconds_by_node[node] = self.seconds_by_node.get(node, 0.0) + outcome.seconds

    def _iterate_outputs(self, stage: Stage) -> StageOutputs:
        return ((unit.tag, self.store.get_output(self.verifier.get_key(unit))) for unit in stage())


class Scheduler:
    """Opens a further job whenever the open ones cannot fill the pool."""

    def __init__(self, get_pool: Callable[[], Pool], on_end: Callable[[ScheduledJob], None]) -> None:
        self.get_pool, self.on_end = get_pool, on_end
        self.open_jobs: list[ScheduledJob] = []
        self.retries: deque[PendingUnit] = deque()
        self.pool: Pool | None = None

    def run_jobs(self, jobs: Iterator[ScheduledJob], count: int) -> Iterator[None]:
        """Run `count` jobs to completion, yielding several times a second so that progress can be shown."""
        self.jobs, self.unopened_count = jobs, count
        while self.open_jobs or self.unopened_count:
            if self.pool:
                self._fill_pool(self.pool)
                for pending, outcome in self.pool.collect_outcomes(0.2) if self.open_jobs else ():
                    self._handle_outcome(pending, outcome)
                self._fill_pool(self.pool)  # so that the workers are busy while results are written
            elif self.open_jobs:  # a launch whose units are all stored starts no pool
                self.pool = self.get_pool()
            else:
                self._open_next_job()
            for job in [job for job in self.open_jobs if job.error or not job.remaining_count]:
                self._advance_job(job)
            yield

    def _open_next_job(self) -> None:
        job = next(self.jobs, None)
        self.unopened_count = self.unopened_count - 1 if job else 0
        if job:
            self.open_jobs.append(job)
            self._advance_job(job)

    def _advance_job(self, job: ScheduledJob) -> None:
        if not job.error:
            job.advance_stage()
        if job.has_ended:
            self.open_jobs.remove(job)
            self.on_end(job)

    def _fill_pool(self, pool: Pool) -> None:
        if not self.open_jobs and self.unopened_count:
            self._open_next_job()
        while True:
            backlog = self.unopened_count + sum(job.unsent_count for job in self.open_jobs)
            # A second batch keeps a worker from waiting for the driver, but would unbalance the last few.
            if not pool.has_capacity(2 if backlog > 2 * pool.worker_count else 1):
                return
            job = next((job for job in self.open_jobs if job.unsent_count and not job.has_ended), None)
            if self.retries:
                pending = self.retries.popleft()
                if not pending.owner.has_ended:
                    pool.submit_batch([pending])
            elif job:
                pool.submit_batch(
                    job.take_batch(max(1, min(_MAX_BATCH_SIZE, backlog // (4 * pool.worker_count))))
                )
            elif self.unopened_count and len(self.open_jobs) < _MAX_OPEN_JOBS:
                self._open_next_job()
            else:
                return

    def _handle_outcome(self, pending: PendingUnit, outcome: UnitOutcome) -> None:
        job = pending.owner
        if job.has_ended:
            return
        if not isinstance(outcome.output, WorkerFailure):
            job.record_outcome(pending, outcome)
            return
        pending.failure_count += outcome.output.was_running
        if pending.failure_count < MAX_WORKER_FAILURES:
            self.retries.append(pending)
        else:
            job.error = RegretlabError(
                f"The work unit {pending.unit.tag} killed its worker {MAX_WORKER_FAILURES} times, or was running "
                f"when it died. The last cause: {outcome.output.reason}"
            )
