"""Every use of a private name of Ray, with its reason. Ray has no public setting for any of them."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from tempfile import TemporaryDirectory
from types import ModuleType


@contextmanager
def block_outside_addresses(loopback: bool) -> Iterator[None]:
    from ray._private import node, ray_constants

    with (
        # The API server queries cloud metadata addresses, even with `include_dashboard=False`.
        _replace_attribute(node.Node, "start_api_server", _do_nothing),
        # Ray reads the variables behind these two at import, which a notebook may have done already.
        _replace_attribute(ray_constants, "ENABLE_RAY_CLUSTER", not loopback),
        _replace_attribute(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
    ):
        yield


def use_node_address(ip_address: str) -> AbstractContextManager[None]:
    """Ray would find this machine's address by a route lookup toward a public DNS server."""
    from ray._private import services

    return _replace_attribute(services, "node_ip_address_from_perspective", lambda *_: ip_address)


def use_minimal_agent() -> AbstractContextManager[None]:
    """With `ray[default]` installed, the node's agent would open HTTP, gRPC and metrics servers."""
    from ray._private import utils

    return _replace_attribute(utils, "get_dashboard_dependency_error", ImportError)  # selects `--minimal`


def skip_graceful_shutdown() -> None:
    """Ray waits over a second for its processes to exit. A private cluster has nothing to save."""
    if node := sys.modules["ray"]._private.worker._global_node:
        node.kill_all_processes = _do_nothing


def find_cluster_address() -> str:
    """`ray.init` resolves "auto" only while it connects, which blocks for 81 s at a stale address."""
    from ray._private import services

    return str(services.get_ray_address_from_environment("auto", None))


def upload_modules(modules: Sequence[str | ModuleType]) -> list[str]:
    """Return the URIs of the uploaded `modules`. Only `ray.init` uploads, and a notebook may have called it."""
    from ray._private.runtime_env.py_modules import upload_py_modules_if_needed

    runtime_env = {"py_modules": list(modules), "excludes": ["__pycache__"]}
    with TemporaryDirectory() as directory:
        uploaded = upload_py_modules_if_needed(runtime_env, include_gitignore=False, scratch_dir=directory)
    return uploaded["py_modules"]


def pin_upload(uri: str, seconds: int) -> None:
    """Ray deletes an upload when its last pin expires, even while actors refer to it."""
    from ray._private.runtime_env.packaging import pin_runtime_env_uri

    pin_runtime_env_uri(uri, expiration_s=seconds)


@contextmanager
def _replace_attribute(owner: object, name: str, value: object) -> Iterator[None]:
    with ExitStack() as stack:
        stack.callback(setattr, owner, name, getattr(owner, name))
        setattr(owner, name, value)
        yield


def _do_nothing(*args: object, **keywords: object) -> None:
    pass
