"""Inside a job: whether Slurm had a hand in how a run ended. Such a run is no verdict."""

import os
import re
import signal
import threading
import time
from contextlib import suppress
from pathlib import Path

from ...system.limits import own_cgroups
from .client import Slurm, TryLater

_SECONDS_FOR_A_SIGNAL = 3.0  # a node that shuts down may end the probe a moment before it ends us
_WARNINGS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


class Interference:
    def __init__(self, slurm: Slurm, job_name: str) -> None:
        """Only the main thread can make one."""
        self._slurm, self._name = slurm, job_name
        self.stopping = threading.Event()
        self.was_suspended = False
        self._kills = 0
        for number in _WARNINGS:
            signal.signal(number, lambda *_: self.stopping.set())
        signal.signal(signal.SIGCONT, self._woken)

    def begin(self) -> None:
        self.was_suspended = False
        self._kills = kills_for_memory()

    def killed_for_memory(self) -> bool:
        """The kernel ends the largest process, and Slurm says so only after the job."""
        return kills_for_memory() > self._kills

    def is_ending(self, by_a_signal: bool) -> bool:
        """Slurm may signal the probe before us, but it changes the job's state first."""
        if by_a_signal:
            time.sleep(_SECONDS_FOR_A_SIGNAL)
        try:
            own = self._slurm.queue([self._name]).get(self._name)
        except TryLater:
            time.sleep(_SECONDS_FOR_A_SIGNAL)
            return self.stopping.is_set()
        is_running = own is not None and own.state == "RUNNING"
        return self.stopping.is_set() or not is_running

    def _woken(self, *_: object) -> None:
        self.was_suspended = True


def kills_for_memory(root: Path = Path("/")) -> int:
    """In this job's own cgroups. Those above it count other jobs' kills too."""
    total, own = 0, f"job_{os.environ.get('SLURM_JOB_ID')}"
    groups = list(own_cgroups(root))
    of_the_job = [group for group in groups if own in group.parts]
    # Newer releases name a job's cgroup otherwise. Its steps' are still ours alone.
    for group in of_the_job or [one for one in groups if "step_batch" in one.parts]:
        for name in ("memory.events", "memory.oom_control"):  # in cgroup v2 and v1
            with suppress(OSError):
                total += sum(map(int, re.findall(r"^oom_kill (\d+)", (group / name).read_text(), re.M)))
    return total
