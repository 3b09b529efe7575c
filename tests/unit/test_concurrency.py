import os

import pytest
import torch

from grl_framework import concurrency
from grl_framework.concurrency import get_cpu_count, limit_library_threads


@pytest.fixture
def write_cgroups(tmp_path, monkeypatch):
    """Simulate a host with 64 CPUs, and return a function that writes the process's cgroup files."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    monkeypatch.setattr(concurrency, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(concurrency, "_PROCESS_CGROUPS", tmp_path / "membership")

    def write_files(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return write_files


V1_FILES = {"membership": "3:cpuset:/\n2:cpu,cpuacct:/docker/1f", "cpu/cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, 64),
        ({"membership": "0::/", "cpu.max": "max 100000"}, 64),
        ({"membership": "0::/", "cpu.max": "250000 100000"}, 3),
        ({"membership": "0::/", "cpu.max": "10000 100000"}, 1),
        ({"membership": "0::/", "cpu.max": "12800000 100000"}, 64),
        ({"membership": "0::/pod/app", "pod/app/cpu.max": "800000 100000", "pod/cpu.max": "2000 1000"}, 2),
        (V1_FILES | {"cpu/cpu.cfs_quota_us": "400000"}, 4),
        (V1_FILES | {"cpu/cpu.cfs_quota_us": "-1"}, 64),
    ],
)
def test_get_cpu_count_respects_cgroup_quota(write_cgroups, files, expected):
    write_cgroups(files)
    assert get_cpu_count() == expected


@pytest.mark.parametrize(
    ("quota", "environment", "expected_variable", "expected_calls"),
    [("200000", {}, "2", [2]), ("200000", {"OMP_NUM_THREADS": "8"}, "8", []), ("max", {}, None, [])],
)
def test_limit_library_threads_applies_quota_unless_overridden(
    write_cgroups, monkeypatch, quota, environment, expected_variable, expected_calls
):
    write_cgroups({"membership": "0::/", "cpu.max": f"{quota} 100000"})
    calls = []
    with monkeypatch.context() as patch:
        patch.setattr(os, "environ", dict(environment))
        patch.setattr(torch, "get_num_threads", lambda: 64)
        patch.setattr(torch, "set_num_threads", calls.append)
        limit_library_threads()
        assert (os.environ.get("OMP_NUM_THREADS"), calls) == (expected_variable, expected_calls)
