"""The memory and cores that this process may use. Slurm, systemd and containers limit them through cgroups."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil


@dataclass(frozen=True)
class Limits:
    total_memory: float
    free_memory: float
    cores: int

    def parallel_jobs(self, bytes_each: float) -> int:
        return max(1, min(self.cores, int(self.free_memory / bytes_each)))


def own_limits(root: Path = Path("/")) -> Limits:
    """The tightest limit counts, from this process's own cgroup up. `root` holds proc/ and sys/."""
    memory, cores = math.inf, len(os.sched_getaffinity(0))
    for group in own_cgroups(root):
        memory = min(memory, *_numbers(group, "memory.max", "memory.high", "memory.limit_in_bytes"), math.inf)
        match _numbers(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period]:
                cores = min(cores, math.ceil(quota / period))
    machine = psutil.virtual_memory()
    return Limits(min(memory, machine.total), min(memory, machine.available), cores)


def own_cgroups(root: Path) -> Iterator[Path]:
    """Each line is `0::/path` in cgroup v2, and `4:memory:/path` in v1."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            own = Path(path.lstrip("/"))
            yield from (root / "sys/fs/cgroup" / controllers / group for group in (own, *own.parents))


def _numbers(group: Path, *names: str) -> list[int]:
    """No limit is spelled `max` or `-1`, or has no file."""
    words = []
    for name in names:
        with suppress(OSError):
            words += (group / name).read_text().split()
    return [int(word) for word in words if word.isdigit()]
