"""Available CPUs and memory respect cgroup and Slurm limits."""

import os

import pytest

from framework.core.system import resources


@pytest.fixture
def cgroup_root(tmp_path, monkeypatch):
    monkeypatch.setattr(resources, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)), raising=False)
    for name in ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "SLURM_MEM_PER_NODE"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path


@pytest.mark.parametrize(
    ("quota", "expected_cpus"), [("max 100000", 16), ("350000 100000", 3), ("50000 100000", 1)]
)
def test_cgroup_quota_limits_cpus(cgroup_root, quota, expected_cpus):
    (cgroup_root / "cpu.max").write_text(quota)
    assert resources.get_available_cpus() == expected_cpus


def test_slurm_limits_cpus_and_cgroup_limits_memory(cgroup_root, monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "5")
    (cgroup_root / "memory.max").write_text("1000000\n")
    assert (resources.get_available_cpus(), resources.get_available_memory.__wrapped__()) == (5, 1_000_000)
