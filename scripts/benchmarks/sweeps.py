"""Sweeps: many tiny jobs, a heavy one on two workers, and what each unit and job costs the driver."""

import json
import sqlite3
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import psutil

from benchmarks import BenchmarkRow
from benchmarks.processes import BENCHMARK_DIRECTORY, time_launch, time_one_and_two_workers, time_python

TINY = ("-m", "+exp=bandit_bernoulli", "agents=[epsilon_greedy]", "runs=10", "horizon=100")


def run_benchmarks() -> Iterator[BenchmarkRow]:
    time_launch(*TINY, "seed=0,1")
    record_one_run()
    time_python(BENCHMARK_DIRECTORY / "bare_sweep.py", "-m", "+source=.", "+seed=0,1")
    elapsed = time_launch(*TINY, "seed=range(200)")[0]
    baseline_seconds = time_python(
        BENCHMARK_DIRECTORY / "bare_sweep.py", "-m", "+source=.", "+seed=range(200)"
    )
    yield BenchmarkRow(
        "200 tiny jobs, logged",
        f"{elapsed:.1f} s",
        f"Hydra's basic launcher {baseline_seconds:.1f} s",
        baseline_seconds / elapsed,
        2,
    )

    heavy = "-m", "+exp=mcts_connect4", "runs=100", "seed=range(6)"
    one_worker_seconds, two_worker_seconds = time_one_and_two_workers(
        *heavy, idle_overrides="runs=2 agents.parallel.simulations=1"
    )
    yield BenchmarkRow(
        "a sweep of six matches on two workers",
        f"{two_worker_seconds:.1f} s",
        f"one worker {one_worker_seconds:.1f} s",
        one_worker_seconds / two_worker_seconds,
        1.8,
    )

    cost = json.loads(subprocess.check_output([sys.executable, BENCHMARK_DIRECTORY / "driver_cost.py"]))
    baseline = f"a bare actor call {cost['bare'] * 1e3:.3f} ms"
    for description, key in (("sent alone", "alone"), ("short ones sent together", "together")):
        workload = f"driver CPU per unit, stored and read back, {description}"
        yield BenchmarkRow(workload, f"{cost[key] * 1e3:.3f} ms", baseline, cost[key] / cost["bare"], 3, True)
    early, late = cost["memory"]
    yield BenchmarkRow(
        "driver memory at 100,000 units",
        f"{late / 1e6:.0f} MB",
        f"at 10,000: {early / 1e6:.0f} MB",
        late / early,
    )

    (small_peak, small_cpu), (large_peak, large_cpu) = (
        measure_driver(job_count) for job_count in (200, 2000)
    )
    yield BenchmarkRow(
        "driver memory, 2,000 jobs",
        f"{large_peak / 1e6:.0f} MB",
        f"200 jobs: {small_peak / 1e6:.0f} MB",
        large_peak / small_peak,
    )
    cpu_per_job = (large_cpu - small_cpu) / 1800
    yield BenchmarkRow(
        "driver CPU per job, files included",
        f"{cpu_per_job * 1e3:.1f} ms",
        baseline,
        cpu_per_job / cost["bare"],
    )


def record_one_run() -> None:
    """Save what one job logged to `logged.json`, for the baseline to log too."""
    with closing(sqlite3.connect("mlflow.db")) as database:
        run, files = database.execute(
            "SELECT run_uuid, artifact_uri FROM runs WHERE name LIKE 'epsilon%'"
        ).fetchone()

        def select_rows(columns: str, table: str) -> list[tuple]:
            return database.execute(f"SELECT {columns} FROM {table} WHERE run_uuid = ?", (run,)).fetchall()

        logged = {name: dict(select_rows("key, value", name)) for name in ("params", "tags")}
        points = select_rows("key, value, step", "metrics")
    Path("logged.json").write_text(
        json.dumps(logged | {"points": points, "files": files.removeprefix("file://")})
    )


def measure_driver(job_count: int) -> tuple[int, float]:
    """Return the driver's peak resident bytes and its CPU seconds for a sweep of `job_count` jobs."""
    command = [
        sys.executable,
        BENCHMARK_DIRECTORY.parent / "launch.py",
        *TINY,
        f"seed=range({job_count})",
        "tracking=none",
        "figures=false",
    ]
    driver, peak, cpu = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL), 0, 0.0
    while driver.status() != psutil.STATUS_ZOMBIE:
        peak, cpu = max(peak, driver.memory_info().rss), sum(driver.cpu_times()[:2])
        time.sleep(0.05)
    if driver.wait():
        raise RuntimeError("the sweep failed")
    return peak, cpu
