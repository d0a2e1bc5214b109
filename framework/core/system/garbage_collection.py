"""Garbage collector settings for the processes that this package owns."""

import atexit
import gc


def reduce_gc_frequency() -> None:
    """Avoid the default collector's repeated traversals of all library objects during imports and at exit."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
