"""Decides from evidence whether work that runs users' code is repeatable, and whether stored work is current.

A unit's key cannot cover everything that arbitrary code reads. So such units are grouped by function and
agents, and one unit of each group is computed again: against its stored output, or twice in one process.
"""

import hashlib
import json
import os
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache, lru_cache, partial
from typing import NamedTuple

import numpy as np

from framework.core.system.file_tracking import get_dependency_paths, start_file_tracking
from framework.core.work_unit import Arrays, WorkUnit
from framework.execution.unit_store import UnitStore, decode_arrays, encode_arrays

MAX_REPEATED_SECONDS = 30.0
"""A new unit that takes longer is not computed a second time, so its repeatability stays unknown."""
_EVIDENCE_KEY = "__evidence__"
_UPLOAD_DIRECTORY = f"{os.sep}runtime_resources{os.sep}"  # Ray's temporary copies of the driver's files


class VerificationGroup(NamedTuple):
    function_name: str
    labels: tuple[str, ...]
    """The agents whose results depend on the group."""

    @property
    def key(self) -> bytes:
        return hashlib.sha256(repr(tuple(self)).encode()).digest()[:8]


class Verifier:
    """Verifies the stored units of one job."""

    def __init__(self, store: UnitStore, labels: Collection[str] = ()) -> None:
        self.store, self.labels = store, labels
        self.is_repeatable: dict[VerificationGroup, bool | None] = {}
        """By group that has been checked or is being checked; None without evidence."""
        self.file_digests: dict[str, str] | None = None
        self.stale_reason = ""
        """Why stored units were discarded, if any were."""

    def get_key(self, unit: WorkUnit) -> bytes:
        group = self._find_group(unit)
        return unit.compute_key() + (group.key if group else b"")

    def select_probes(self, units: Iterable[WorkUnit]) -> list[WorkUnit]:
        """Return the stored units to compute again, one for each group, before any of `units` is reused."""
        probes: dict[VerificationGroup, WorkUnit] = {}
        for unit in units:
            group = self._find_group(unit)
            if group and group not in probes and group not in self.is_repeatable:
                self._check_files()
                if self.get_key(unit) in self.store:
                    probes[group] = unit
        return list(probes.values())

    def instrument_unit(self, unit: WorkUnit, is_probe: bool) -> WorkUnit:
        """Return `unit` as it is sent: with users' code, it also reports its evidence."""
        if not (group := self._find_group(unit)):
            return unit
        run_twice = not is_probe and group not in self.is_repeatable
        if run_twice:
            self.is_repeatable[group] = None
        return unit._replace(function=_wrap_function(unit.function, run_twice))

    def record_output(self, unit: WorkUnit, key: bytes, output: bytes, is_probe: bool) -> None:
        """Store the output of an instrumented unit, or compare a probe's with the stored one."""
        if not (group := self._find_group(unit)):
            self.store.put_output(key, output)
            return
        arrays = decode_arrays(output)
        paths, is_repeatable = json.loads(arrays.pop(_EVIDENCE_KEY).tobytes())
        if is_probe and key in self.store:
            if _are_equal(arrays, self.store.get_output(key)):
                self.is_repeatable[group] = True
            else:
                self._discard_user_units("a stored unit gave different output when it was computed again")
        if is_repeatable is not None:
            self.is_repeatable[group] = is_repeatable
        if is_repeatable is False:
            self.store.mark_unrepeatable(group.key)
        self._add_files({*paths, *get_dependency_paths()})
        if not is_probe:
            self.store.put_output(key, encode_arrays(arrays))

    def get_repeatability(self, label: str) -> bool | None:
        """Return whether users' code behind the agent repeated its output; None if some was not checked."""
        values = [value for group, value in self.is_repeatable.items() if label in group.labels]
        return False if False in values else None if None in values else True

    def _find_group(self, unit: WorkUnit) -> VerificationGroup | None:
        if not unit.depends_on_user_code:
            return None
        function = unit.function.args[0] if isinstance(unit.function, partial) else unit.function
        tag_strings = set(_iterate_strings(unit.tag))
        labels = tuple(label for label in self.labels if label in tag_strings)
        return VerificationGroup(function.__qualname__, labels or tuple(self.labels))

    def _check_files(self) -> None:
        if self.file_digests is None:
            self.store.delete_unrepeatable_units()
            self.file_digests = self.store.get_file_digests()
            changed = (path for path, digest in self.file_digests.items() if _hash_file(path) != digest)
            if path := next(changed, None):
                self._discard_user_units(f"{path} has changed")

    def _add_files(self, paths: set[str]) -> None:
        assert self.file_digests is not None
        directory = os.path.join(os.getcwd(), "")  # relative paths survive a move of the project
        relative = {path.removeprefix(directory) for path in paths if _UPLOAD_DIRECTORY not in path}
        if new_digests := {path: _hash_file(path) for path in relative - self.file_digests.keys()}:
            self.store.add_file_digests(new_digests)
            self.file_digests |= new_digests

    def _discard_user_units(self, reason: str) -> None:
        self.store.delete_user_units()
        self.file_digests, self.stale_reason = {}, reason


@cache
def _wrap_function(function: Callable[..., Arrays], run_twice: bool) -> Callable[..., Arrays]:
    return partial(_run_with_evidence, function, run_twice)


def _run_with_evidence(function: Callable[..., Arrays], run_twice: bool, *args: object) -> Arrays:
    """Both runs are in one process, so that state kept in a module or a class shows as a difference."""
    start_file_tracking()
    start_time = time.perf_counter()
    arrays, is_repeatable = function(*args), None
    if run_twice and time.perf_counter() - start_time < MAX_REPEATED_SECONDS:
        arrays = decode_arrays(encode_arrays(arrays))  # a copy, since the second run may reuse the buffers
        is_repeatable = _are_equal(arrays, function(*args))
    evidence = json.dumps([sorted(get_dependency_paths()), is_repeatable]).encode()
    return arrays | {_EVIDENCE_KEY: np.frombuffer(evidence, np.uint8)}


def _are_equal(first: Arrays, second: Arrays) -> bool:
    """Compare two outputs bit for bit, except their durations."""

    def encode_without_durations(arrays: Arrays) -> bytes:
        return encode_arrays({name: array for name, array in arrays.items() if not name.endswith("seconds")})

    return encode_without_durations(first) == encode_without_durations(second)


def _iterate_strings(tag: object) -> Iterator[str]:
    if isinstance(tag, str):
        yield tag
    elif isinstance(tag, tuple):
        for item in tag:
            yield from _iterate_strings(item)


def _hash_file(path: str) -> str:
    """Return a digest of the content, or "" for anything but a readable regular file."""
    try:
        status = os.stat(path)
        return (
            _hash_content(os.path.abspath(path), status.st_size, status.st_ctime_ns)
            if os.path.isfile(path)
            else ""
        )
    except OSError:
        return ""


@lru_cache(maxsize=2**16)
def _hash_content(path: str, size: int, change_time: int) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
