"""The CPUs and memory that are available to this process."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

_CGROUP_ROOT = Path("/sys/fs/cgroup")


def get_available_cpus() -> int:
    """Return the minimum of the CPU affinity count, the cgroup quota and the Slurm allocation."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    limits += _read_slurm_limit("SLURM_CPUS_PER_TASK") or _read_slurm_limit("SLURM_CPUS_ON_NODE")
    limits += [quota // period for quota, period in _read_cgroup_limits("cpu.max")]
    limits += [
        quota // period
        for quota, period in _read_cgroup_limits("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
    ]
    return max(1, min(limits))


@cache
def get_available_memory() -> int:
    """Return the minimum, in bytes, of physical memory, the cgroup limit and the Slurm allocation."""
    limits = [
        psutil.virtual_memory().total,
        *(megabytes << 20 for megabytes in _read_slurm_limit("SLURM_MEM_PER_NODE")),
    ]
    limits += [
        limit
        for name in ("memory.max", "memory/memory.limit_in_bytes")
        for [limit] in _read_cgroup_limits(name)
    ]
    return min(limits)


def format_bytes(byte_count: float) -> str:
    return f"{byte_count / 1e9:,.1f} GB" if byte_count >= 1e9 else f"{byte_count / 1e6:,.1f} MB"


def _read_slurm_limit(name: str) -> list[int]:
    value = os.environ.get(name, "")
    return [int(value)] if value.isdigit() and int(value) else []


def _read_cgroup_limits(*names: str) -> list[list[int]]:
    """Return the integers in the files `names`, for this process's cgroup and each ancestor that sets them."""
    limits = []
    with suppress(OSError):
        process_group = _CGROUP_ROOT / Path("/proc/self/cgroup").read_text().split(":")[-1].strip().lstrip(
            "/"
        )
        for group in (
            process_group,
            *process_group.parents[: len(process_group.parts) - len(_CGROUP_ROOT.parts)],
        ):
            with suppress(OSError):
                tokens = " ".join((group / name).read_text() for name in names).split()
                if tokens and all(token.isdigit() for token in tokens):
                    limits.append([int(token) for token in tokens])
    return limits
