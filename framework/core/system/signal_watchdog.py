"""Kills a command that cannot respond to Ctrl-C or SIGTERM because native code never returns.

Such code may hold the GIL, so the watchdog is a process: this file, run as a script. It receives signal numbers
through `signal.set_wakeup_fd`, which needs no GIL.
"""

import os
import select
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

TIMEOUT_SECONDS = 10.0
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_PROBE_SIGNAL = signal.SIGURG  # a debugger replaces the handler of SIGINT, but not of this one
_ACKNOWLEDGEMENT = b"\0"


@contextmanager
def kill_if_unresponsive() -> Iterator[None]:
    import subprocess

    command = [sys.executable, "-I", "-S", __file__, str(os.getpid()), str(TIMEOUT_SECONDS)]
    with ExitStack() as stack:
        watchdog = stack.enter_context(
            subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True
            )
        )
        stack.callback(watchdog.kill)
        assert watchdog.stdin
        descriptor = watchdog.stdin.fileno()
        os.set_blocking(descriptor, False)

        def acknowledge_probe(*_: object) -> None:
            with suppress(OSError):
                os.write(descriptor, _ACKNOWLEDGEMENT)

        stack.callback(signal.signal, _PROBE_SIGNAL, signal.signal(_PROBE_SIGNAL, acknowledge_probe))
        stack.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(descriptor, warn_on_full_buffer=False))
        yield


def _watch_process(pid: int, timeout: float) -> None:
    """Read a byte from standard input for each signal that `pid` receives, and kill it unless it acknowledges."""
    for signal_number in _STOP_SIGNALS:  # a job scheduler signals every process of the job
        signal.signal(signal_number, signal.SIG_IGN)
    pending: signal.Signals | None = None
    deadline = 0.0
    while select.select([0], [], [], max(0, deadline - time.monotonic()) if pending else None)[0]:
        if not (byte := os.read(0, 1)):
            return
        if byte == _ACKNOWLEDGEMENT:
            pending = None
        elif byte[0] in _STOP_SIGNALS and not pending:
            pending, deadline = signal.Signals(byte[0]), time.monotonic() + timeout
            os.kill(pid, _PROBE_SIGNAL)
    assert pending
    show_cursor = "\x1b[?25h" if sys.stderr.isatty() else ""
    with suppress(OSError):  # the terminal may be closed
        print(
            f"{show_cursor}\nKilled: native code did not return within {timeout:g} s of {pending.name}. "
            "What was stored is intact; the same command with the same output resumes.",
            file=sys.stderr,
            flush=True,
        )
    os.kill(pid, signal.SIGKILL)


if __name__ == "__main__":
    with suppress(ProcessLookupError):
        _watch_process(int(sys.argv[1]), float(sys.argv[2]))
