"""Starts and stops a private Ray cluster, and configures Ray to contact no address outside its cluster."""

import logging
import os
import secrets
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from framework.core.code_digest import LIBRARY_DIRECTORIES, PACKAGE_DIRECTORY
from framework.core.errors import RegretlabError
from framework.execution.ray import patches, watchdog
from framework.execution.ray.errors import explain_start_failure

NO_REPORTING_VARIABLES = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "off",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # its hook would upload the working directory
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
}
LOOPBACK_VARIABLES = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
SINGLE_THREAD_VARIABLES = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# After a suspension of over 60 s (Ctrl-Z), gRPC's ping timeout would fail the calls that are in flight.
_NO_KEEPALIVE_VARIABLES = {
    f"RAY_grpc_{side}keepalive_{setting}_ms": str(2**31 - 1)  # gRPC's value for infinity
    for side in ("", "client_")
    for setting in ("time", "timeout")
}
_TOKEN = secrets.token_hex(32)  # Ray reads it once per process
_SHUTDOWN_TIMEOUT_SECONDS = 15.0
_MAX_TEMP_PATH_LENGTH = 25  # a socket's whole path may have about 100 bytes


@contextmanager
def override_environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Set `variables`, then restore the whole environment, since Ray sets variables of its own."""
    original = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in os.environ.keys() - original.keys():
            del os.environ[name]
        os.environ.update(original)


@contextmanager
def import_isolated_ray(loopback: bool) -> Iterator[Any]:
    """Yield the `ray` module, set to report no usage and to start no dashboard, which queries cloud metadata."""
    with override_environment(NO_REPORTING_VARIABLES | (LOOPBACK_VARIABLES if loopback else {})):
        import ray

        with patches.block_outside_addresses(loopback):
            yield ray


@contextmanager
def start_local_cluster(cpu_count: int) -> Iterator[None]:
    paths = [os.getcwd(), os.environ.get("PYTHONPATH", "")]
    if not str(PACKAGE_DIRECTORY).startswith(LIBRARY_DIRECTORIES):
        paths.insert(0, str(PACKAGE_DIRECTORY.parent))
    variables = {
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": _TOKEN,
        "PYTHONPATH": os.pathsep.join(filter(None, paths)),
    }
    with (
        override_environment(variables | SINGLE_THREAD_VARIABLES | _NO_KEEPALIVE_VARIABLES),
        import_isolated_ray(loopback=True) as ray,
    ):
        if ray.is_initialized():
            raise RegretlabError("This process is already connected to Ray. Use cluster=remote to run there.")
        is_path_short = len(tempfile.gettempdir()) <= _MAX_TEMP_PATH_LENGTH - len("/ray-12345678")
        directory = tempfile.mkdtemp(prefix="ray-", dir=None if is_path_short else "/tmp")
        command = [sys.executable, "-P", watchdog.__file__, directory]
        watchdog_process = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
        try:
            _start_private_cluster(ray, cpu_count, directory)
            yield
        finally:
            with _ignore_interrupts():
                _shut_down_cluster(ray, directory)
                watchdog_process.kill()
                watchdog_process.communicate()


def _start_private_cluster(ray: Any, cpu_count: int, directory: str) -> None:
    with override_environment(watchdog.get_marker_variables(directory)), patches.use_minimal_agent():
        try:
            initialize_ray(
                ray,
                address="local",
                num_cpus=cpu_count,
                num_gpus=0,
                include_dashboard=False,
                _temp_dir=directory,
            )
        except Exception as error:  # one of Ray's timeouts raises a plain `Exception`
            raise explain_start_failure(error) from error


def initialize_ray(ray: Any, **options: object) -> None:
    """Call `ray.init` with logging off, and restore the SIGTERM handler and `sys.excepthook` that it replaces."""
    on_terminate, on_error = signal.getsignal(signal.SIGTERM), sys.excepthook
    try:
        ray.init(logging_level=logging.CRITICAL, log_to_driver=False, **options)
    finally:
        sys.excepthook = on_error
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_terminate)


@contextmanager
def _ignore_interrupts() -> Iterator[None]:
    """Ignore a second Ctrl-C during a short clean-up."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for signal_number in (signal.SIGINT, signal.SIGTERM):
                stack.callback(signal.signal, signal_number, signal.signal(signal_number, signal.SIG_IGN))
        yield


def _shut_down_cluster(ray: Any, directory: str) -> None:
    patches.skip_graceful_shutdown()
    # `ray.shutdown` waits for the node's reply, which a frozen node gives only by dying.
    timer = threading.Timer(_SHUTDOWN_TIMEOUT_SECONDS, watchdog.clean_up_cluster, [directory])
    timer.start()
    try:
        ray.shutdown()
    finally:
        timer.cancel()
        watchdog.clean_up_cluster(directory)
