"""Finds workers that a signal has stopped, from the operating system's view of their processes.

A heartbeat cannot tell a frozen worker from one that holds the GIL or is starved of CPU; the process state
can. Time is counted in polls, so a suspension of the whole launch does not count.
"""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import psutil
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

FROZEN_POLLS = 10
_MAX_UNANSWERED_POLLS = 60


class WorkerProcess(NamedTuple):
    node_id: str
    pid: int


class ProcessMonitor:
    """Watches processes on its own machine."""

    def __init__(self) -> None:
        self.stopped: dict[int, tuple[float, int]] = {}
        """By process id: its CPU seconds, and the number of consecutive polls that found it stopped there."""

    def find_frozen(self, pids: list[int]) -> list[int]:
        """A process that is throttled by SIGSTOP and SIGCONT gains CPU time, so it is not frozen."""
        previous, self.stopped = self.stopped, {}
        for pid in pids:
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                if process.status() == psutil.STATUS_STOPPED:
                    seconds = sum(process.cpu_times()[:2])
                    previous_seconds, poll_count = previous.get(pid, (seconds, 0))
                    self.stopped[pid] = seconds, poll_count + 1 if seconds == previous_seconds else 1
        return [pid for pid, (_, poll_count) in self.stopped.items() if poll_count >= FROZEN_POLLS]


@dataclass
class _RemoteMonitor:
    handle: Any
    reply: Any = None
    unanswered_polls: int = 0


class FreezeDetector:
    """Polls the driver's node directly, and any other through an actor that starts when first needed."""

    def __init__(self, runtime_env: dict[str, Any] | None) -> None:
        self.node_id = ray.get_runtime_context().get_node_id()
        self.local_monitor = ProcessMonitor()
        self.monitor_class = ray.remote(num_cpus=0, enable_task_events=False, runtime_env=runtime_env)(
            ProcessMonitor
        )
        self.remote_monitors: dict[str, _RemoteMonitor] = {}

    def find_frozen(self, processes: Iterable[WorkerProcess]) -> set[WorkerProcess]:
        """Poll `processes` once, without blocking."""
        pids_by_node = defaultdict(list)
        for node_id, pid in processes:
            pids_by_node[node_id].append(pid)
        frozen = {self.node_id: self.local_monitor.find_frozen(pids_by_node.pop(self.node_id, []))}
        frozen |= {node_id: self._poll_node(node_id, pids) for node_id, pids in pids_by_node.items()}
        return {WorkerProcess(node_id, pid) for node_id, pids in frozen.items() for pid in pids}

    def close(self) -> None:
        for monitor in self.remote_monitors.values():
            ray.kill(monitor.handle)

    def _poll_node(self, node_id: str, pids: list[int]) -> list[int]:
        if node_id not in self.remote_monitors:
            strategy = NodeAffinitySchedulingStrategy(node_id, soft=False)
            handle = self.monitor_class.options(scheduling_strategy=strategy).remote()
            self.remote_monitors[node_id] = _RemoteMonitor(handle)
        monitor = self.remote_monitors[node_id]
        try:
            frozen = ray.get(monitor.reply, timeout=0) if monitor.reply else []
        except ray.exceptions.RayError as error:
            monitor.unanswered_polls += 1
            is_pending = isinstance(error, ray.exceptions.GetTimeoutError)
            if not is_pending or monitor.unanswered_polls > _MAX_UNANSWERED_POLLS:  # dead, or frozen itself
                ray.kill(self.remote_monitors.pop(node_id).handle)
            return []
        monitor.reply, monitor.unanswered_polls = monitor.handle.find_frozen.remote(pids), 0
        return frozen
