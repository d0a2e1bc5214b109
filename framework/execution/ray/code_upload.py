"""Keeps this package and the user's modules in an existing cluster, for nodes that join at any time."""

import sys
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from framework.core.code_digest import PACKAGE_DIRECTORY
from framework.core.errors import RegretlabError
from framework.execution.ray import patches
from framework.execution.ray.errors import summarize_error
from framework.execution.ray.local_cluster import SINGLE_THREAD_VARIABLES, override_environment

LEASE_SECONDS = 24 * 3600
"""How long the cluster keeps the code after the last renewal. It covers a suspended driver."""
_RENEWALS_PER_LEASE = 24


@contextmanager
def upload_code(modules: Collection[str]) -> Iterator[dict[str, Any]]:
    """Yield the runtime environment of workers. The lease on its uploads is renewed until the block ends."""
    import ray

    packages = [sys.modules[name] for name in sorted({name.partition(".")[0] for name in modules})]
    try:
        with override_environment({"RAY_RUNTIME_ENV_TEMPORARY_REFERENCE_EXPIRATION_S": str(LEASE_SECONDS)}):
            uris = patches.upload_modules([str(PACKAGE_DIRECTORY), *packages])
    except (ray.exceptions.RayError, ValueError) as error:
        raise RegretlabError(f"The code cannot be sent to the cluster: {summarize_error(error)}") from error
    finished = threading.Event()

    def renew_lease() -> None:
        while not finished.wait(LEASE_SECONDS / _RENEWALS_PER_LEASE):
            with suppress(ray.exceptions.RayError):  # the next renewal is still in time
                for uri in uris:
                    patches.pin_upload(uri, LEASE_SECONDS)

    threading.Thread(target=renew_lease, daemon=True).start()
    try:
        yield {"py_modules": uris, "env_vars": SINGLE_THREAD_VARIABLES}
    finally:
        finished.set()
