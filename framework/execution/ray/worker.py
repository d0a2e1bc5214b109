"""The Ray actor. It keeps no state that a result depends on, so a new one can take over at any time."""

import os
import socket
from collections.abc import Callable
from typing import Any, NamedTuple

import ray

from framework.core.errors import ComponentError
from framework.core.system.garbage_collection import reduce_gc_frequency
from framework.core.work_unit import Arrays
from framework.execution.pool import UnitOutcome, run_unit
from framework.execution.ray.freeze_detection import WorkerProcess
from framework.execution.ray.serialization import Payload, deserialize


class ComponentRef(NamedTuple):
    """Replaces, in a unit's arguments, a component that the worker has cached."""

    digest: str


class Worker:
    def __init__(self) -> None:
        reduce_gc_frequency()
        self.process = WorkerProcess(ray.get_runtime_context().get_node_id(), os.getpid())
        self.node = f"{socket.gethostname()}/{self.process.node_id[:8]}"
        self.components: dict[str, object] = {}
        """By digest: the component, or the error that unpickling it raised."""

    def get_process(self) -> WorkerProcess:
        """Return the actor's process. The call completes once the actor has a CPU."""
        return self.process

    def run_batch(
        self, calls: Payload, evicted: list[str], digests: list[str], *components: tuple[str, Payload]
    ) -> list[UnitOutcome] | ComponentError:
        """Return an outcome for each of `calls`, or one error for all if they cannot be unpickled."""
        for digest, (name, payload) in zip(digests, components, strict=True):
            self.components[digest] = self._deserialize(name, payload)
        loaded = self._deserialize("A work unit", calls)
        outcomes = (
            loaded if isinstance(loaded, ComponentError) else [self._run_call(*call) for call in loaded]
        )
        for digest in evicted:
            del self.components[digest]
        return outcomes

    def _run_call(self, function: Callable[..., Arrays], args: list[Any]) -> UnitOutcome:
        for index, arg in enumerate(args):
            if isinstance(arg, ComponentRef):
                args[index] = self.components[arg.digest]
                if isinstance(args[index], ComponentError):
                    return UnitOutcome(args[index])
        return run_unit(function, args, self.node)

    def _deserialize(self, name: str, payload: Payload) -> Any:
        try:
            return deserialize(payload)
        except Exception as error:
            advice = " Every node needs the libraries that it imports." * isinstance(error, ImportError)
            return ComponentError(
                f"{name} cannot be unpickled on {self.node} ({type(error).__name__}: {error}).{advice}"
            )
