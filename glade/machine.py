"""The cores and memory that this process may use, which in a container are fewer than the machine has."""

import functools
import math
import os
from pathlib import Path

_CGROUPS = Path("/sys/fs/cgroup")


@functools.cache
def _cgroups(controller: str) -> list[Path]:
    """This process's control groups, of either version, and those above them: each may set a limit."""
    listing = Path("/proc/self/cgroup")
    entries = [line.split(":", 2) for line in listing.read_text().splitlines()] if listing.exists() else []
    own = [
        _CGROUPS / kinds / path[1:] for _, kinds, path in entries if {controller, ""} & {*kinds.split(",")}
    ]
    return [group for leaf in own for group in (leaf, *leaf.parents) if group.is_relative_to(_CGROUPS)]


def _numbers(group: Path, *files: str) -> list[int]:
    """What those of the files that exist hold. No limit is spelt "max" or -1."""
    words = [word for name in files if (group / name).exists() for word in (group / name).read_text().split()]
    return list(map(int, words)) if all(map(str.isdigit, words)) else []


@functools.cache
def _core_quotas() -> list[int]:
    found = (_numbers(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us") for group in _cgroups("cpu"))
    return [math.ceil(quota / period) for quota, period in filter(None, found)]


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([cores, *_core_quotas()])


def is_single_threaded() -> bool:
    """Libraries' own threads count. False where the system does not say."""
    return len(list(Path("/proc/self/task").glob("*"))) == 1


@functools.cache
def _memory_limits() -> list[tuple[Path, int]]:
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limits = ((group, _numbers(group, "memory.max", "memory.limit_in_bytes")) for group in _cgroups("memory"))
    return [(group, limit[0]) for group, limit in limits if limit and limit[0] < physical]


def free_memory() -> int:
    """Bytes that can be had without swapping. Cached file pages count as free."""
    import psutil

    spare = [psutil.virtual_memory().available]
    for group, limit in _memory_limits():
        use = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
        spare.append(limit - sum(int(use.get(kind, 0)) for kind in ("anon", "total_rss", "shmem")))
    return min(spare)
