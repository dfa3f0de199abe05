"""How many cores this process may keep busy."""

import os
from contextlib import suppress
from pathlib import Path


def usable(root: Path = Path("/")) -> int:
    """Those that it may run on, within the CPU quota of its container or service."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(int(min([cores, *_quotas(root)])), 1)


def _quotas(root: Path) -> list[float]:
    """In cores, of this process's cgroup and those above it. No limit is "max" in version 2, and -1 in version 1."""
    mount, own, found = root / "sys/fs/cgroup", Path(), []
    with suppress(OSError):
        own = Path((root / "proc/self/cgroup").read_text().partition("0::/")[2].partition("\n")[0])
    version_2 = ([mount / folder / "cpu.max"] for folder in (own, *own.parents))
    for files in (*version_2, [mount / "cpu/cpu.cfs_quota_us", mount / "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join(file.read_text() for file in files).split())
            found += [quota / period] * (quota > 0)
    return found
