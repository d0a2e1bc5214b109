"""Prints the driver's CPU seconds per unit and per bare actor call, and its memory over many units."""

import json
import time
from pathlib import Path
from typing import Any

import psutil

from framework.core.work_unit import WorkUnit
from framework.execution.ray.local_cluster import start_local_cluster
from framework.execution.scheduler import ScheduledJob, Scheduler
from framework.execution.unit_store import UnitStore
from framework.games.connect4 import Connect4
from framework.search.mcts.agent import UCT
from framework.search.runners.timing import time_trees


def measure_units(pool: Any, count: int, is_batched: bool) -> tuple[float, list[int]]:
    agent, game = UCT(simulations=1), Connect4()

    def generate_stages() -> Any:
        outputs = yield lambda: (
            WorkUnit(time_trees, (agent, game, "", key, range(1), ""), 1e-4) for key in range(count)
        )
        return sum(int(arrays["simulations"][0]) for _, arrays in outputs)

    task = ScheduledJob(generate_stages(), UnitStore(Path(f"{count}-{is_batched}.sqlite")))
    if not is_batched:  # one actor call per unit, as for units of typical duration
        take_batch = task.take_batch
        task.take_batch = lambda _: take_batch(1)  # type: ignore[method-assign]
    started, memory, process = time.process_time(), {}, psutil.Process()
    for _ in Scheduler(lambda: pool, lambda _: None).run_jobs(iter([task]), 1):
        if (tenth := int(task.fraction * 10)) not in memory:
            memory[tenth] = process.memory_info().rss
    assert task.result == count, task.error
    return (time.process_time() - started) / count, list(memory.values())


def measure_actor_calls(count: int) -> float:
    import ray

    @ray.remote(num_cpus=0)
    class Actor:
        def echo(self, number: int) -> int:
            return number

    actor = Actor.remote()  # type: ignore[attr-defined]
    ray.get(actor.echo.remote(0))
    started = time.process_time()
    for number in range(count):
        ray.get(actor.echo.remote(number))
    return (time.process_time() - started) / count


with start_local_cluster(2):
    from framework.execution.ray.actor_pool import RayPool

    pool = RayPool(2)
    measure_units(pool, 500, is_batched=False)
    single_seconds, call_seconds = measure_units(pool, 5000, is_batched=False)[0], measure_actor_calls(5000)
    batched_seconds, memory = measure_units(pool, 100_000, is_batched=True)
    print(
        json.dumps(
            {
                "alone": single_seconds,
                "together": batched_seconds,
                "bare": call_seconds,
                "memory": [memory[1], memory[-1]],
            }
        )
    )
