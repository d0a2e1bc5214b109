"""The scheduler against a pool that finishes units in random order and loses some."""

import random
import tracemalloc
from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from framework.core.work_unit import WorkUnit
from framework.execution.pool import InlinePool, UnitOutcome, WorkerFailure, run_unit
from framework.execution.scheduler import ScheduledJob, Scheduler
from framework.execution.unit_store import UnitStore


def compute_square(number):
    return {"square": np.array([number**2])}


compute_square.__module__ = "framework.tests"  # keyed by name, as a built-in unit is


def run_two_stages(count):
    first = [
        int(output["square"][0])
        for _, output in (yield lambda: (WorkUnit(compute_square, (n,), 1e-6) for n in range(count)))
    ]
    second = yield lambda: [WorkUnit(compute_square, (sum(first),), 1.0)]
    return first, int(next(second)[1]["square"][0])


class UnreliablePool:
    wait_reason = ""

    def __init__(self, worker_count, seed):
        self.worker_count, self.rng, self.batches, self.max_concurrent_jobs = (
            worker_count,
            random.Random(seed),
            [],
            0,
        )

    def has_capacity(self, depth):
        return len(self.batches) < depth * self.worker_count

    def submit_batch(self, batch):
        self.batches.append(batch)
        self.max_concurrent_jobs = max(
            self.max_concurrent_jobs, len({batch[0].owner for batch in self.batches})
        )

    def collect_outcomes(self, timeout):
        batch = self.batches.pop(self.rng.randrange(len(self.batches)))
        if self.rng.random() < 0.3 and not any(pending.failure_count for pending in batch):
            return [(pending, UnitOutcome(WorkerFailure("lost", len(batch) == 1))) for pending in batch]
        return [(pending, run_unit(pending.unit.function, pending.unit.args, "node")) for pending in batch]


def run_to_completion(pool, jobs, count):
    ended = []
    for _ in Scheduler(lambda: pool, ended.append).run_jobs(iter(jobs), count):
        pass
    for job in ended:
        job.store.close()
    return ended


@given(st.lists(st.integers(0, 60), min_size=1, max_size=5), st.integers(1, 6), st.integers())
def test_outputs_are_ordered_despite_reordering_and_failures(tmp_path_factory, counts, worker_count, seed):
    directory = tmp_path_factory.mktemp("stores")
    jobs = [
        ScheduledJob(run_two_stages(count), UnitStore(directory / f"{index}.sqlite"))
        for index, count in enumerate(counts)
    ]
    assert len(run_to_completion(UnreliablePool(worker_count, seed), jobs, len(jobs))) == len(jobs)
    for job, count in zip(jobs, counts, strict=True):
        assert job.result == (
            [n**2 for n in range(count)],
            ((count - 1) * count * (2 * count - 1) // 6) ** 2,
        )


def test_small_jobs_fill_a_large_pool():
    pool = UnreliablePool(20, seed=0)
    run_to_completion(
        pool, (ScheduledJob(run_two_stages(1), UnitStore(Path(f"{index}.sqlite"))) for index in range(30)), 30
    )
    assert pool.max_concurrent_jobs >= 20


def test_memory_is_independent_of_unit_count():
    def sum_squares(count):
        return sum(
            int(output["square"][0])
            for _, output in (yield lambda: (WorkUnit(compute_square, (n,), 1e-6) for n in range(count)))
        )

    peaks = []
    for count in (2_000, 20_000):
        tracemalloc.start()
        run_to_completion(
            InlinePool(), [ScheduledJob(sum_squares(count), UnitStore(Path(f"{count}.sqlite")))], 1
        )
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 18_000 * 8
