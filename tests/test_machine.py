"""The defaults follow what the process may use, and not what the machine has."""

import os

import pytest

from duckdarray._base import machine
from tests.helpers import on_linux, run_python

pytestmark = on_linux
GIB = 1 << 30
V1 = "5:memory:/jobs/7\n3:cpu,cpuacct:/jobs/7\n1:name=systemd:/other\n"
#: The process's groups, the files under the root, and the memory and cores that they leave.
CGROUPS = {
    "none": ("", {}, 64 * GIB, 16),
    "v2 container": ("0::/", {"memory.max": GIB, "cpu.max": "150000 100000"}, GIB, 2),
    "v2 unlimited": ("0::/", {"memory.max": "max", "cpu.max": "max 100000"}, 64 * GIB, 16),
    "v2 limits above": (
        "0::/a/b",
        {"a/memory.max": GIB, "a/b/memory.max": 2 * GIB, "a/cpu.max": "5000 100000"},
        GIB,
        1,
    ),
    "v2 another group": ("0::/a", {"b/memory.max": GIB}, 64 * GIB, 16),
    "v2 larger than the machine": (
        "0::/",
        {"memory.max": 99 * GIB, "cpu.max": "9900000 100000"},
        64 * GIB,
        16,
    ),
    "v1 job": (
        V1,
        {
            "memory/memory.limit_in_bytes": (1 << 63) - 4096,
            "memory/jobs/7/memory.limit_in_bytes": 3 * GIB,
            "cpu/cpu.cfs_quota_us": -1,
            "cpu/cpu.cfs_period_us": 100_000,
            "cpu/jobs/7/cpu.cfs_quota_us": 400_000,
            "cpu/jobs/7/cpu.cfs_period_us": 100_000,
        },
        3 * GIB,
        4,
    ),
    "v1 container": (V1 + "0::/", {"memory/memory.limit_in_bytes": GIB}, GIB, 16),
}


@pytest.mark.parametrize("name", CGROUPS)
def test_cgroups(name, tmp_path, monkeypatch):
    groups, files, memory, cores = CGROUPS[name]
    for path, text in (files | {"groups": groups}).items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(f"{text}\n")
    monkeypatch.setattr(machine, "_ROOT", str(tmp_path))
    monkeypatch.setattr(machine, "_GROUPS", str(tmp_path / "groups"))
    monkeypatch.setattr(os, "sysconf", {"SC_PHYS_PAGES": 64 * GIB >> 12, "SC_PAGE_SIZE": 4096}.get)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16))
    monkeypatch.setattr("resource.getrlimit", lambda _: (-1, -1))
    assert (machine.usable_memory(), machine.usable_cores()) == (memory, cores)


def test_the_address_space_and_the_affinity():
    printed = run_python(
        """
        import os, resource
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        resource.setrlimit(resource.RLIMIT_AS, (768 << 20, 768 << 20))
        import duckdarray as dk
        options = dk.get_options()
        print(options.memory_bytes, options.max_dense_bytes, options.work_bytes, options.threads)
        """
    )
    assert list(map(int, printed.split())) == [384 << 20, 384 << 20, 96 << 20, 1]
