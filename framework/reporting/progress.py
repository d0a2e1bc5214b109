"""The progress display of a running launch."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.progress import (
    BarColumn,
    Progress,
    TaskProgressColumn,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)

from framework.core.jit.compile_cache import is_compiling
from framework.core.system.redaction import redact_secrets
from framework.reporting.terminal import get_console

_LOG_LINE_SECONDS = 10.0


class ProgressDisplay:
    """A progress bar with the remaining time. If stderr is not a terminal, it prints a line every ten seconds."""

    def __init__(self, name: str) -> None:
        self.console, self.name = get_console(stderr=True), name
        columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
        time_columns = TimeElapsedColumn(), TextColumn("left"), TimeRemainingColumn()
        self.bar = Progress(
            *columns,
            *time_columns,
            console=self.console,
            transient=True,
            auto_refresh=False,
            speed_estimate_period=120,
        )
        self.task = self.bar.add_task(name, total=1.0)
        self.fraction, self.status = 0.0, "starting"
        self.printed_messages: set[str] = set()

    def print_once(self, message: str) -> None:
        """Print `message` above the bar, unless it was printed before."""
        if message and message not in self.printed_messages:
            self.printed_messages.add(message)
            self.console.print(redact_secrets(message))

    @contextmanager
    def refresh_in_background(self) -> Iterator[None]:
        """Refresh the display in a background thread until the context exits."""
        stop_event = threading.Event()
        refresh_thread = threading.Thread(target=self._refresh_until, args=(stop_event,), daemon=True)
        if self.console.is_terminal:
            self.bar.start()
        refresh_thread.start()
        try:
            yield
        finally:
            stop_event.set()
            refresh_thread.join()
            if self.console.is_terminal:
                self.bar.stop()

    def _refresh_until(self, stop_event: threading.Event) -> None:
        last_log_time = time.monotonic()
        while not stop_event.wait(0.25):
            is_kernel_compiling = is_compiling()
            if is_kernel_compiling:
                self.print_once("Compiling this combination of components; later launches reuse it.")
            status = "compiling" if is_kernel_compiling else self.status
            self.bar.update(self.task, completed=self.fraction, description=f"{self.name}: {status}")
            if self.console.is_terminal:
                self.bar.refresh()
            elif time.monotonic() - last_log_time > _LOG_LINE_SECONDS:
                last_log_time, remaining_seconds = time.monotonic(), self.bar.tasks[0].time_remaining
                self.console.print(
                    f"{self.name}: {status}, {self.fraction:.0%}"
                    + (f", {remaining_seconds:.0f} s left" if remaining_seconds else "")
                )
