"""How much memory and how many cores this process may use."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress

from duckdarray._base import system

_ROOT, _GROUPS = "/sys/fs/cgroup", "/proc/self/cgroup"


def _words(path: str) -> list[str]:
    with suppress(OSError), open(path, errors="surrogateescape") as file:
        return file.read().split()
    return []


def _limits(controller: str, *files: str) -> Iterator[list[int]]:
    """Yield the numbers in `files`, for each cgroup over this process that sets a limit.

    Version 1 has a tree for each controller, and version 2 has one tree, whose name is "".
    """
    for line in _words(_GROUPS):
        names, _, group = line.partition(":")[2].partition(":")
        if controller in names.split(","):
            parts = group.split("/")
            for depth in range(len(parts)):  # in a container, the root is the process's own group
                folder = os.path.join(_ROOT, controller, *parts[: depth + 1])
                words = [word for name in files for word in _words(os.path.join(folder, name))]
                if words and all(map(str.isdecimal, words)):  # no limit is "max" or -1
                    yield list(map(int, words))


def usable_memory() -> int:
    """Return the least of the RAM, the cgroups' limits and the limit on the address space."""
    sizes = system.memory_limits()
    for found in *_limits("", "memory.max"), *_limits("memory", "memory.limit_in_bytes"):
        sizes += found
    return min([size for size in sizes if size > 0], default=8 << 30)


def usable_cores() -> int:
    """Return the cores in the affinity mask, or fewer if a cgroup has a quota."""
    quotas = *_limits("", "cpu.max"), *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    return min([system.cores(), *(math.ceil(quota[0] / quota[-1]) for quota in quotas)])
