"""Slurm's own commands. None of them needs accounting, and jobs go by names of our choosing."""

import math
import os
import re
import shutil
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from ...errors import MachineFault, Mistake
from ...system.processes import Captured, Launcher
from ...system.sandbox import Sandbox
from ...text import shorten
from .options import minutes_in

PROGRAMS = ("sbatch", "squeue", "scancel", "sinfo")
_ENDED = {
    *("COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "OUT_OF_MEMORY"),
    *("NODE_FAIL", "BOOT_FAIL", "PREEMPTED", "DEADLINE"),
}
# These would hide our jobs from us, or change what a job gets behind our back.
_IN_THE_WAY = re.compile(
    r"(SQUEUE|SCANCEL|SINFO)_\w+|SBATCH_(WAIT|ARRAY_INX|GRES|GPUS\w*|CLUSTERS)"
    r"|(CUDA|ROCR|HIP)_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL"
)
_NO_ANSWER = re.compile(r"Socket timed out|Unable to contact|temporarily|Transport endpoint")
_TOO_MANY_JOBS = re.compile(r"Max(imum)?Submit|GrpSubmit")


class TryLater(MachineFault):
    """Slurm doesn't answer, or takes no more of this user's jobs for now."""


@dataclass(frozen=True)
class Queued:
    number: str
    state: str
    node: str
    start: str  # when Slurm expects it to
    reason: str

    @property
    def has_ended(self) -> bool:
        return self.state in _ENDED


@dataclass(frozen=True)
class Partition:
    most_minutes: float = math.inf
    cpus: int = 1  # of its smallest node


class Slurm:
    def __init__(self, shell: Mapping[str, str]) -> None:
        """Jobs inherit `shell`, without GitHub's credentials."""
        self._shell = {name: value for name, value in shell.items() if not _IN_THE_WAY.fullmatch(name)}
        self._launcher = Launcher(sandbox=Sandbox(shell=self._shell))
        self._user = f"--user={os.getuid()}"

    def require(self) -> None:
        for program in PROGRAMS:
            if not shutil.which(program, path=self._shell.get("PATH")):
                raise MachineFault(f"--slurm needs {program}, which isn't on PATH. Start bisectbot on a login node.")

    def version(self) -> str:
        return self._launcher.ask(["sbatch", "--version"]) or "Slurm"

    def submit(self, words: Sequence[str], script: str) -> None:
        done = self._launcher.capture(["sbatch", *words], feed=script)
        if done.status == 0:
            return
        said = _said(done)
        if done.status is None or _NO_ANSWER.search(said) or _TOO_MANY_JOBS.search(said):
            raise TryLater(said)
        raise Mistake(f"Slurm refuses `sbatch {' '.join(_telling(words))}`: {said}")

    def try_out(self, words: Sequence[str]) -> None:
        """Raises if Slurm would refuse such a job. Nothing is submitted."""
        self.submit([*words, "--test-only"], "#!/bin/sh\n")

    def queue(self, names: Collection[str]) -> dict[str, Queued]:
        """Slurm forgets a job some minutes after its end."""
        wanted = [self._user, f"--name={','.join(names)}", "--states=all", "--all"]
        done = self._launcher.capture(["squeue", "--noheader", "--format=%j|%i|%T|%N|%S|%r", *wanted])
        if done.status != 0:
            raise TryLater(_said(done))
        rows = [line.split("|", 5) for line in done.stdout.splitlines() if line.count("|") >= 5]
        return {name: Queued(*rest) for name, *rest in rows}

    def cancel(self, name: str) -> None:
        self._launcher.capture(["scancel", self._user, f"--name={name}"], timeout=30)

    def partition(self, names: str) -> Partition:
        """What all of these allow, or else the default one."""
        wanted = (names or self._shell.get("SBATCH_PARTITION", "")).split(",")
        listing = self._launcher.ask(["sinfo", "--noheader", "--all", "--exact", "--format=%P|%l|%c"])
        limits, cpus = [], []
        for name, limit, count in re.findall(r"^(.+)\|([\d:-]+|infinite)\|(\d+)", listing or "", re.M):
            if name.rstrip("*") in wanted or (name.endswith("*") and not any(wanted)):
                limits.append(minutes_in(limit))
                cpus.append(int(count))
        return Partition(min(limits), min(cpus)) if limits else Partition()


def _said(done: Captured) -> str:
    if done.status is None:
        return "Slurm gave no answer in time"
    lines = [re.sub(r"^\w+: error: ", "", line) for line in done.stderr.splitlines()]
    return shorten("; ".join(lines), 400) or f"exit status {done.status}"


def _telling(words: Sequence[str]) -> list[str]:
    """Without those that are the same for any user, and that no cluster refuses."""
    plumbing = ("--job-name", "--output", "--open-mode", "--export", "--test-only", "--nodes=")
    return [word for word in words if not word.startswith(plumbing)]
