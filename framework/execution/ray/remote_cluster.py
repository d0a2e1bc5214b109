"""Joins an existing Ray cluster, or reports within seconds why it cannot."""

import ipaddress
import os
import socket
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from framework.core.errors import ConfigError
from framework.execution.ray import patches
from framework.execution.ray.code_upload import upload_code
from framework.execution.ray.errors import is_timeout, summarize_error
from framework.execution.ray.local_cluster import import_isolated_ray, initialize_ray, override_environment

_ADDRESS_KEY = "cluster.address"
_CONNECT_TIMEOUT_SECONDS = 4
_PORT_HINT = "The port must be the head node's own (6379 by default), not the dashboard's"
_RAY_CLIENT_MESSAGE = (
    "Ray Client (ray://) is not supported, because the driver must run on a node of the cluster. "
    "Launch on the head node with its HOST:PORT (port 6379 by default), or through `ray job submit`."
)
_SHORT_TIMEOUT_VARIABLES = {
    "RAY_gcs_server_port_wait_time_s": "1",
    "RAY_py_gcs_connect_timeout_s": str(_CONNECT_TIMEOUT_SECONDS),
}


@contextmanager
def connect_remote_cluster(address: str | None, modules: Collection[str]) -> Iterator[dict[str, Any]]:
    """Yield the runtime environment that workers need: this package and the user's `modules`."""
    ray = sys.modules.get("ray")
    if ray and ray.is_initialized():  # reuse a notebook's connection, and leave it open
        if ray.util.client.ray.is_connected():
            raise ConfigError(
                _ADDRESS_KEY, f"this process is connected through Ray Client. {_RAY_CLIENT_MESSAGE}"
            )
        if address and address != "auto" and address != ray.get_runtime_context().gcs_address:
            raise ConfigError(
                _ADDRESS_KEY, f"this process is already connected to a cluster other than {address}."
            )
        with upload_code(modules) as runtime_env:
            yield runtime_env
        return
    with override_environment(_SHORT_TIMEOUT_VARIABLES | dict(os.environ)):
        address = address if address and address != "auto" else _find_cluster()
        local_ip = _check_reachable(address)
        with (
            import_isolated_ray(loopback=ipaddress.ip_address(local_ip).is_loopback) as ray,
            patches.use_node_address(local_ip),
        ):
            try:
                _join_cluster(ray, address)
                with upload_code(modules) as runtime_env:
                    yield runtime_env
            finally:
                ray.shutdown()


def _find_cluster() -> str:
    with import_isolated_ray(loopback=True):
        try:
            return patches.find_cluster_address()
        except ConnectionError:
            raise ConfigError(
                _ADDRESS_KEY, "is not set, nor is RAY_ADDRESS, and no cluster runs on this machine."
            ) from None


def _check_reachable(address: str) -> str:
    """Check that a server listens at `address`, where Ray would retry for 81 s. Return the local IP address."""
    if address.startswith("ray://"):
        source = " (from RAY_ADDRESS)" if address == os.environ.get("RAY_ADDRESS") else ""
        raise ConfigError(_ADDRESS_KEY, f"{address!r}{source} is not allowed. {_RAY_CLIENT_MESSAGE}")
    host, _, port = address.rpartition(":")
    if "/" in address or not (host and port.isdigit() and 0 < int(port) < 2**16):
        raise ConfigError(
            _ADDRESS_KEY,
            f"{address!r} is not HOST:PORT, as `ray start --head` prints it (port 6379 by default).",
        )
    try:
        with socket.create_connection(
            (host.strip("[]"), int(port)), timeout=_CONNECT_TIMEOUT_SECONDS
        ) as probe:
            if os.environ.get("RAY_USE_TLS", "0") == "0":
                _check_grpc(probe, address)
            return str(probe.getsockname()[0])
    except OSError as error:
        raise ConfigError(
            _ADDRESS_KEY, f"nothing answers at {address} ({error}). Is the head node running?"
        ) from None


def _check_grpc(probe: socket.socket, address: str) -> None:
    """An HTTP/2 server answers the connection preface with a SETTINGS frame, whose type is 4."""
    try:
        probe.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        if probe.recv(9)[3:4] != b"\x04":
            raise ConnectionError("the reply is not gRPC")
    except OSError as error:
        raise _explain_join_failure(address, error) from None


def _explain_join_failure(address: str, error: Exception) -> ConfigError:
    overload = "The head node or this machine may be overloaded. " if is_timeout(error) else ""
    return ConfigError(
        _ADDRESS_KEY,
        f"{address} answers, but could not be joined ({summarize_error(error)}). {overload}{_PORT_HINT}, "
        "and this command must run on a node of the cluster.",
    )


def _join_cluster(ray: Any, address: str) -> None:
    try:
        initialize_ray(ray, address=address)
    except ray.exceptions.AuthenticationError:
        raise ConfigError(
            _ADDRESS_KEY,
            f"the cluster at {address} refused this process's token, or none was found. Set RAY_AUTH_TOKEN or "
            "RAY_AUTH_TOKEN_PATH to the cluster's token; if it was started with RAY_AUTH_MODE=disabled, set that too.",
        ) from None
    except Exception as error:
        text = " ".join(f"{error} {error.__cause__ or ''}".split())
        if "Version mismatch" in text:
            mismatch = text[text.index("Version mismatch") :]
            raise ConfigError(
                _ADDRESS_KEY, f"every node needs the same Ray and Python as this process. {mismatch}"
            ) from None
        raise _explain_join_failure(address, error) from None
