"""A pool with one more worker: a thread of the driver, for the units with `in_driver` set."""

from concurrent.futures import Future, ThreadPoolExecutor

from framework.execution.pool import PendingUnit, Pool, UnitOutcome, run_unit

_POLL_SECONDS = 0.02


class DriverThreadPool:
    def __init__(self, pool: Pool) -> None:
        self.pool, self.executor = pool, ThreadPoolExecutor(1)
        self.running: list[tuple[PendingUnit, Future[UnitOutcome]]] = []

    @property
    def worker_count(self) -> int:
        return self.pool.worker_count

    @property
    def wait_reason(self) -> str:
        return self.pool.wait_reason

    def has_capacity(self, depth: int) -> bool:
        return self.pool.has_capacity(depth)

    def submit_batch(self, batch: list[PendingUnit]) -> None:
        for pending in batch:
            if pending.unit.in_driver:
                self.running.append(
                    (
                        pending,
                        self.executor.submit(run_unit, pending.unit.function, pending.unit.args, "driver"),
                    )
                )
        if worker_units := [pending for pending in batch if not pending.unit.in_driver]:
            self.pool.submit_batch(worker_units)

    def collect_outcomes(self, timeout: float) -> list[tuple[PendingUnit, UnitOutcome]]:
        outcomes = self.pool.collect_outcomes(min(timeout, _POLL_SECONDS) if self.running else timeout)
        while self.running and self.running[0][1].done():
            pending, future = self.running.pop(0)
            outcomes.append((pending, future.result()))
        return outcomes

    def close(self) -> None:
        self.executor.shutdown(wait=False, cancel_futures=True)
