"""Large per-run arrays are backed by a temporary file, so that only the pages in use are resident."""

import math
import mmap
import tempfile
from weakref import WeakSet

import numpy as np

LARGE_BYTES = 2**25
_CHUNK_BYTES = 2**20
_memory_maps: WeakSet[mmap.mmap] = WeakSet()


def allocate_float_table(shape: tuple[int, ...]) -> np.ndarray:
    """Return a float64 array of zeros. Its anonymous file is deleted with the last view of the array."""
    byte_count = 8 * math.prod(shape)
    if byte_count < LARGE_BYTES:
        return np.zeros(shape)
    with tempfile.TemporaryFile() as file:
        # A sparse file would turn a full disk into SIGBUS on a later write, instead of an OSError here.
        file.writelines([bytes(_CHUNK_BYTES)] * math.ceil(byte_count / _CHUNK_BYTES))
        file.flush()
        _memory_maps.add(mapped := mmap.mmap(file.fileno(), byte_count))
    return np.frombuffer(mapped).reshape(shape)


def release_pages() -> None:
    """Release the resident pages of all memory-mapped arrays. They are read again on access."""
    if hasattr(mmap, "MADV_DONTNEED"):
        for mapped in list(_memory_maps):
            mapped.madvise(mmap.MADV_DONTNEED)
