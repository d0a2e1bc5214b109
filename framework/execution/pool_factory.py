"""Opens the pool that the `cluster` setting selects."""

from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager

from framework.core.system.resources import get_available_cpus
from framework.execution.interruptible_pool import InterruptibleInlinePool
from framework.execution.pool import Pool


@contextmanager
def open_pool(
    mode: str, worker_count: int | None, address: str | None, modules: Collection[str]
) -> Iterator[Pool]:
    """`modules` are the user's modules that workers must be able to import."""
    if mode == "inline":
        yield InterruptibleInlinePool()
    elif mode == "local":
        from framework.execution.ray.local_cluster import start_local_cluster

        worker_count = worker_count or get_available_cpus()
        with start_local_cluster(worker_count):
            from framework.execution.ray.actor_pool import RayPool

            yield RayPool(worker_count)
    else:
        from framework.execution.ray.remote_cluster import connect_remote_cluster

        with connect_remote_cluster(address, modules) as runtime_env:
            from framework.execution.ray.actor_pool import RayPool

            with closing(RayPool(worker_count, runtime_env)) as pool:
                yield pool
