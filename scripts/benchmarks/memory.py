"""Peak memory of this process or of its child processes."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psutil


@contextmanager
def monitor_memory(include_children: bool) -> Iterator[Callable[[], str]]:
    """Yield a function that formats the peak resident MB of any one process, sampled every 0.1 s.

    Without `include_children`, it reports this process's increase over its current memory.
    """
    peak_bytes, stop_event, current_process = 0, threading.Event(), psutil.Process()
    initial_bytes = 0 if include_children else current_process.memory_info().rss

    def sample_memory() -> None:
        nonlocal peak_bytes
        while True:
            for process in (
                current_process.children(recursive=True) if include_children else [current_process]
            ):
                with suppress(psutil.Error):
                    peak_bytes = max(peak_bytes, process.memory_info().rss)
            if stop_event.wait(0.1):
                return

    sampler = threading.Thread(target=sample_memory)
    sampler.start()
    try:
        yield lambda: f"{max(0, peak_bytes - initial_bytes) / 1e6:,.0f}"
    finally:
        stop_event.set()
        sampler.join()
