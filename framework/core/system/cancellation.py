"""Timeouts and prompt handling of Ctrl-C for native code that cannot be split into short calls."""

import contextvars
import ctypes
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future

_POLL_SECONDS = 0.1
_CANCEL_TIMEOUT_SECONDS = 2.0
_THREAD_NAME = "cancellable"


def run_cancellable[R](
    function: Callable[[], R], cancel: Callable[[], None] | None = None, timeout: float | None = None
) -> R:
    """Run `function` in a thread. `cancel` must make it return soon, and is called after `timeout` or on Ctrl-C.

    Without `cancel`, KeyboardInterrupt is raised in the thread too. A thread that does not return is abandoned,
    and ends with the process.
    """
    future: Future[R] = Future()

    def run_function() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            if not future.done():
                future.set_exception(error)

    thread = threading.Thread(
        target=run_function, name=_THREAD_NAME, daemon=True, context=contextvars.copy_context()
    )
    try:
        thread.start()
        if cancel and timeout is not None and not _join_thread(thread, timeout):
            cancel()
        _join_thread(thread, math.inf)
    except BaseException:
        if thread.is_alive():
            if cancel:
                cancel()
            else:
                _raise_interrupt(thread)
            thread.join(_CANCEL_TIMEOUT_SECONDS)
        raise
    return future.result()


def has_abandoned_thread() -> bool:
    """Return whether a thread of `run_cancellable` is still running, as it may be after an interrupt."""
    return any(thread.name == _THREAD_NAME for thread in threading.enumerate())


def _join_thread(thread: threading.Thread, timeout: float) -> bool:
    """Return whether `thread` ended. It polls, because a blocked wait misses an interrupt sent to its thread."""
    deadline = time.monotonic() + timeout
    while thread.is_alive() and (remaining := deadline - time.monotonic()) > 0:
        thread.join(min(remaining, _POLL_SECONDS))
    return not thread.is_alive()


def _raise_interrupt(thread: threading.Thread) -> None:
    assert thread.ident
    ctypes.pythonapi.PyThreadState_SetAsyncExc(
        ctypes.c_ulong(thread.ident), ctypes.py_object(KeyboardInterrupt)
    )
