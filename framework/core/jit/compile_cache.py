"""The disk cache of compiled kernels. A corrupt, read-only or full cache causes a recompilation, not an error."""

import hashlib
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
from filelock import FileLock
from platformdirs import user_cache_path

MAX_ENTRIES = 1000
_IN_USE_SECONDS = 3600
_ENTRY_FILE = "kernel.nbc"
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def get_cache_directory() -> Path:
    return Path(os.environ.get("REGRETLAB_CACHE") or user_cache_path("regretlab")) / "kernels"


@contextmanager
def lock_entry(key: str) -> Iterator[None]:
    """Lock the entry if the cache is writable, so that the workers of a node compile it only once."""
    directory = get_cache_directory() / key
    with ExitStack() as stack:
        with suppress(OSError, NotImplementedError):  # the latter on a file system without locks
            directory.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(directory / "lock"))
            os.utime(directory)
        yield


def read_entry(key: str) -> bytes | None:
    """Return the payload of the entry, or None if it is missing or fails its checksum."""
    try:
        content = (get_cache_directory() / key / _ENTRY_FILE).read_bytes()
    except OSError:
        return None
    checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    return payload if hashlib.sha256(payload).digest() == checksum else None


def write_entry(key: str, payload: bytes) -> None:
    with suppress(OSError):
        (get_cache_directory() / key / _ENTRY_FILE).write_bytes(hashlib.sha256(payload).digest() + payload)
    evict_entries()


def evict_entries() -> None:
    """Delete the least recently used kernels beyond `MAX_ENTRIES`."""
    with suppress(OSError):  # the cache is read-only, or another process is evicting too
        entries = sorted(
            (path.stat().st_mtime, path) for path in get_cache_directory().iterdir() if path.is_dir()
        )
        for last_use, path in entries[:-MAX_ENTRIES]:
            if time.time() - last_use > _IN_USE_SECONDS:
                shutil.rmtree(path)


@contextmanager
def mark_compiling() -> Iterator[None]:
    """Create a marker file that tells other processes on this machine that this process is compiling."""
    marker = get_cache_directory() / f"{os.getpid()}.compiling"
    with suppress(OSError):
        marker.touch()
    try:
        yield
    finally:
        with suppress(OSError):
            marker.unlink()


def is_compiling() -> bool:
    """Return whether this process or one of its descendants is compiling."""
    for marker in get_cache_directory().glob("*.compiling"):
        with suppress(psutil.Error):
            process = psutil.Process(int(marker.stem))
            if os.getpid() in (process.pid, *(parent.pid for parent in process.parents())):
                return True
    return False
