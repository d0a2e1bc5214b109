"""A pool of long-lived one-CPU Ray actors that follows the size of the cluster."""

import time
from collections import deque
from dataclasses import dataclass, field
from typing import Any

import ray

from framework.core.component import Component, get_display_name
from framework.core.errors import RegretlabError
from framework.execution.pool import PendingUnit, UnitOutcome, WorkerFailure
from framework.execution.ray.errors import explain_worker_failure, is_timeout, summarize_error
from framework.execution.ray.freeze_detection import FreezeDetector, WorkerProcess
from framework.execution.ray.serialization import explain_pickling_error, serialize, serialize_component
from framework.execution.ray.worker import ComponentRef, Worker

_MAX_CACHED_COMPONENTS = 64
_MAX_FAILED_STARTS = 3
POLL_SECONDS = 1.0
"""The interval of health checks. Timeouts count polls, which do not advance while the driver is suspended."""
_SLOW_POLLS = 5
START_TIMEOUT_POLLS = 120


@dataclass(eq=False)
class _Actor:
    handle: Any
    calls: deque[tuple[Any, list[PendingUnit]]]
    """The calls in flight, oldest first. The first call asks for its process, and has no units."""
    process: WorkerProcess | None = None
    """None until it is ready."""
    busy_polls: int = 0
    """The number of polls that its oldest call has lasted."""
    cached_digests: dict[str, None] = field(default_factory=dict)
    """The components that it has cached, least recently used first."""


class RayPool:
    def __init__(self, worker_count: int | None, runtime_env: dict[str, Any] | None = None) -> None:
        """Start `worker_count` actors, or with None one for each CPU of the cluster as nodes join and leave."""
        self.requested_count = worker_count
        self.actor_class = ray.remote(
            num_cpus=1, max_restarts=0, enable_task_events=False, runtime_env=runtime_env
        )(Worker)
        self.freeze_detector = FreezeDetector(runtime_env)
        self.actors: list[_Actor] = []
        self.component_references: dict[str, Any] = {}
        self.rejected: list[tuple[PendingUnit, UnitOutcome]] = []
        """Units that could not be sent, until `collect_outcomes` returns them."""
        self.failed_starts = self.polls_without_workers = 0
        self.start_timeout_polls = START_TIMEOUT_POLLS
        self.last_poll = time.monotonic()
        self._resize_pool()

    @property
    def worker_count(self) -> int:
        return sum(actor.process is not None for actor in self.actors)

    @property
    def wait_reason(self) -> str:
        if self.polls_without_workers < _SLOW_POLLS or self.worker_count:
            return ""
        return "No worker has started yet. The launch waits for a free CPU in the cluster."

    def has_capacity(self, depth: int) -> bool:
        return not self.rejected and any(actor.process and len(actor.calls) < depth for actor in self.actors)

    def submit_batch(self, batch: list[PendingUnit]) -> None:
        actor = min((actor for actor in self.actors if actor.process), key=lambda actor: len(actor.calls))
        try:
            actor.calls.append((self._send_batch(actor, batch), batch))
        except RegretlabError as error:
            self.rejected += [(pending, UnitOutcome(error)) for pending in batch]

    def collect_outcomes(self, timeout: float) -> list[tuple[PendingUnit, UnitOutcome]]:
        outcomes, self.rejected = self.rejected, []
        if time.monotonic() - self.last_poll > POLL_SECONDS:
            outcomes += self._check_health()
        if outcomes:
            return outcomes
        actors_by_call = {actor.calls[0][0]: actor for actor in self.actors if actor.calls}
        if not actors_by_call:
            time.sleep(timeout)
            return []
        done, unfinished = ray.wait(list(actors_by_call), timeout=timeout)
        if done and len(unfinished) > 1:
            done += ray.wait(unfinished, num_returns=len(unfinished), timeout=0)[0]
        return [pair for reference in done for pair in self._receive_reply(actors_by_call[reference])]

    def close(self) -> None:
        self.freeze_detector.close()
        for actor in self.actors:
            ray.kill(actor.handle)

    def _send_batch(self, actor: _Actor, batch: list[PendingUnit]) -> Any:
        """Return the reference to the batch's outcomes. `actor` is unchanged if pickling fails."""
        components: dict[str, Component] = {}
        calls = []
        for pending in batch:
            args = list(pending.unit.args)
            for index, arg in enumerate(args):
                if isinstance(arg, Component):
                    components[arg.digest] = arg
                    args[index] = ComponentRef(arg.digest)
            calls.append((pending.unit.function, args))
        new_components = {
            digest: self._share_component(arg)
            for digest, arg in components.items()
            if digest not in actor.cached_digests
        }
        try:
            payload = serialize(calls)
        except Exception as error:
            raise explain_pickling_error(f"The work unit {batch[0].unit.tag}", error) from error
        for digest in components:
            actor.cached_digests[digest] = actor.cached_digests.pop(digest, None)  # most recently used last
        evicted = list(actor.cached_digests)[:-_MAX_CACHED_COMPONENTS]
        for digest in evicted:
            del actor.cached_digests[digest]
        return actor.handle.run_batch.remote(payload, evicted, list(new_components), *new_components.values())

    def _receive_reply(self, actor: _Actor) -> list[tuple[PendingUnit, UnitOutcome]]:
        try:
            reply = ray.get(actor.calls[0][0])
        except ray.exceptions.RayError as error:
            # A connection times out when the driver is suspended, which says nothing about the unit.
            is_disconnected = isinstance(error, ray.exceptions.ActorUnavailableError) and is_timeout(error)
            return self._replace_failed_actor(actor, explain_worker_failure(error), not is_disconnected)
        _, batch = actor.calls.popleft()
        actor.busy_polls = self.failed_starts = 0
        if not actor.process:
            actor.process = reply
            return []
        outcomes = [UnitOutcome(reply)] * len(batch) if isinstance(reply, Exception) else reply
        return list(zip(batch, outcomes, strict=True))

    def _replace_failed_actor(
        self, actor: _Actor, reason: str, may_count_against_unit: bool = True
    ) -> list[tuple[PendingUnit, UnitOutcome]]:
        """Return its units, for the scheduler to send again."""
        self.actors.remove(actor)
        ray.kill(actor.handle)
        self.failed_starts += not actor.process
        if self.failed_starts > _MAX_FAILED_STARTS * (len(self.actors) + 1):
            raise RegretlabError(f"Workers cannot start: {reason}")
        self._resize_pool()
        return [
            (
                pending,
                UnitOutcome(
                    WorkerFailure(
                        reason, was_running=may_count_against_unit and index == 0 and len(batch) == 1
                    )
                ),
            )
            for index, (_, batch) in enumerate(actor.calls)
            for pending in batch
        ]

    def _check_health(self) -> list[tuple[PendingUnit, UnitOutcome]]:
        """Follow the cluster's size, and replace frozen actors. Return the units of those."""
        self.last_poll = time.monotonic()
        self.polls_without_workers = 0 if self.worker_count else self.polls_without_workers + 1
        if self.polls_without_workers >= _SLOW_POLLS:
            self._check_startup()
        self._resize_pool()
        for actor in self.actors:
            actor.busy_polls += bool(actor.process and actor.calls)
        slow_actors = {
            actor.process: actor for actor in self.actors if actor.process and actor.busy_polls >= _SLOW_POLLS
        }
        outcomes = []
        for process in self.freeze_detector.find_frozen(slow_actors) & slow_actors.keys():
            reason = f"worker process {process.pid} was stopped by a signal and not continued."
            outcomes += self._replace_failed_actor(slow_actors[process], reason)
        return outcomes

    def _check_startup(self) -> None:
        """Detect the failures that would make the wait for a first worker endless."""
        node_id = self.freeze_detector.node_id
        if not any(node["Alive"] and node["NodeID"] == node_id for node in ray.nodes()):
            raise RegretlabError(
                "Ray's node on this machine has died or stopped responding. "
                "What was stored is intact; the same command with the same output resumes."
            )
        # An actor that froze before it reported its process looks like one that waits for a CPU.
        if self.polls_without_workers >= self.start_timeout_polls:
            self.start_timeout_polls *= 2  # so that a slow start succeeds in the end
            while self.actors:
                ray.kill(self.actors.pop().handle)

    def _resize_pool(self) -> None:
        # At least one actor is requested, which makes an autoscaling cluster add its first node.
        count = self.requested_count or max(1, int(ray.cluster_resources().get("CPU", 0)))
        for _ in range(count - len(self.actors)):
            handle = self.actor_class.remote()
            self.actors.append(_Actor(handle, deque([(handle.get_process.remote(), [])])))

    def _share_component(self, component: Component) -> Any:
        """Put a component in the object store, where its arrays are shared by the workers of a node."""
        reference = self.component_references.pop(component.digest, None)
        if reference is None:
            name = get_display_name(component)
            try:
                reference = ray.put((name, serialize_component(component)))
            except ray.exceptions.RayError as error:
                raise RegretlabError(f"Ray cannot store {name}: {summarize_error(error)}.") from error
        self.component_references[component.digest] = reference
        for digest in list(self.component_references)[:-_MAX_CACHED_COMPONENTS]:
            del self.component_references[digest]
        return reference
