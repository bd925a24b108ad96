"""Our jobs in Slurm's queue: submitting them, seeing how they stand, and leaving none behind."""

import math
import re
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from ...errors import MachineFault, Mistake
from ...system import logs
from ...system.untrusted import remove_tree
from ...text import listed
from .client import Queued, Slurm, TryLater
from .sizing import Sizing
from .spool import JobFolder, Order, Spool

LOST = "LOST"  # in place of a state, for a job that Slurm no longer knows
# Between two calls of squeue. The pause grows while nothing changes, to spare the controller.
_LEAST_PAUSE, _MOST_PAUSE = 1.0, 30.0
_PATIENCE_SECONDS = 900  # with a controller that doesn't answer
_SECONDS_TO_LEAVE = 60
_NEVER_STARTS = re.compile(
    r"Partition(TimeLimit|NodeLimit|Config)|BadConstraints|Invalid(Account|QOS)"
    r"|(Account|QOS)NotAllowed|DependencyNeverSatisfied|\w+Per(Job|Node)(Limit)?|QOSMin\w+"
)
_IN_WORDS = {
    "Resources": "no node has room",
    "Priority": "other jobs come first",
    "BeginTime": "it was requeued, or its time to begin hasn't come",
    "JobHeldUser": "you hold it",
    "JobHeldAdmin": "an administrator holds it",
}


@dataclass(eq=False)
class SlurmJob:
    folder: JobFolder
    order: Order
    queued: Queued | None = None  # as squeue last showed it
    is_lost: bool = False
    dismissed: bool = False
    used_at: float = field(default_factory=time.monotonic)

    @property
    def ending(self) -> str | None:
        """How it ended, by Slurm's account."""
        if self.is_lost:
            return LOST
        return self.queued.state if self.queued and self.queued.has_ended else None

    @property
    def is_pending(self) -> bool:
        return self.queued is not None and self.queued.state == "PENDING"

    @property
    def waits_for_a_lost_node(self) -> bool:
        """Such a job would wait until a person steps in."""
        reason = self.queued.reason if self.queued and self.is_pending else ""
        if re.search("requeued.held", reason):  # its launch failed
            return True
        is_down = re.search("ReqNodeNotAvail|NodeDown|DOWN", reason) and "eserv" not in reason
        return bool(self.order.node and is_down)

    def why_waiting(self) -> str:
        queued = self.queued
        if queued is None:
            return "submitted to Slurm"
        if queued.state != "PENDING":
            state = "starting" if queued.state == "RUNNING" else queued.state.lower()
            return f"Slurm job {queued.number} is {state}"
        if _NEVER_STARTS.fullmatch(queued.reason):
            raise MachineFault(
                f"Slurm would never start job {queued.number}: {queued.reason}. It asks for "
                f"{self.order.minutes} minutes and {self.order.gpus} GPUs. Change the options."
            )
        text = f"Slurm job {queued.number} waits"
        if queued.reason != "None":
            text += f": {_IN_WORDS.get(queued.reason, queued.reason)}"
        if re.fullmatch(r"[\d-]{10}T[\d:]{8}", queued.start):
            text += f"; expected at {queued.start[:16].replace('T', ' ')}"
        return text

    def last_words(self) -> str:
        return logs.read_tail(self.folder.output, 2000).strip()


class Jobs:
    def __init__(self, slurm: Slurm, sizing: Sizing, spool: Spool, notice: Callable[[str], None]) -> None:
        self._slurm, self._sizing, self._spool, self._notice = slurm, sizing, spool, notice
        self.all: dict[str, SlurmJob] = {}
        self.unfit: dict[str, str] = {}  # why each of these nodes is avoided
        self._pause = _LEAST_PAUSE
        self._asked_at = 0.0
        self._silent_since: float | None = None

    def start(self, order: Order, ticket: str | None = None) -> SlurmJob:
        """The job is on disk before Slurm hears of it, so a kill at any moment loses no job."""
        job = self.adopt(self._spool.new_job(order))
        if ticket:
            job.folder.give(ticket)
        try:
            self._sizing.submit(order, job.folder, self.unfit)
        except (TryLater, Mistake) as error:
            if ticket:
                job.folder.withdraw(ticket)
            self.dismiss(job)  # a request that timed out may have arrived
            if isinstance(error, Mistake) and self.unfit:
                raise self.no_node_fits() from error
            raise
        return job

    def adopt(self, folder: JobFolder) -> SlurmJob:
        if folder.name not in self.all:
            self.all[folder.name] = SlurmJob(folder, folder.read("order"))
            self._pause = _LEAST_PAUSE
        return self.all[folder.name]

    def dismiss(self, job: SlurmJob) -> None:
        if not job.dismissed and not job.ending:
            job.dismissed = True
            self._slurm.cancel(job.folder.name)

    def avoid(self, node: str, why: str) -> None:
        if node not in self.unfit:
            self.unfit[node] = why
            self._notice(f"Going on without the node {node}: {why.rstrip('.')}.")

    def no_node_fits(self) -> MachineFault:
        reasons = listed(f"{node}, where {why}" for node, why in self.unfit.items())
        return MachineFault(f"No node of the cluster can do the work. It was tried on {reasons}.")

    def hurry(self) -> None:
        """The next `refresh` asks Slurm, however recently it was asked."""
        self._asked_at = -math.inf

    def refresh(self) -> None:
        now = time.monotonic()
        if not self.all or now < self._asked_at + self._pause:
            return
        self._asked_at = now
        try:
            queue = self._slurm.queue(self.all)
        except TryLater as error:
            self._bear_with(error)
            return
        self._silent_since = None
        changed = any(queue.get(name) != job.queued for name, job in self.all.items())
        self._pause = _LEAST_PAUSE if changed else min(1.3 * self._pause, _MOST_PAUSE)
        for name, job in list(self.all.items()):
            job.queued, job.is_lost = queue.get(name), name not in queue
            if job.ending and not job.folder.wanted():
                remove_tree(self.all.pop(name).folder.path)
            elif job.dismissed and job.queued and job.queued.state in ("PENDING", "RUNNING"):
                self._slurm.cancel(name)  # the first one didn't arrive

    def close(self) -> None:
        for job in self.all.values():
            for ticket in job.folder.wanted():
                job.folder.withdraw(ticket)
            if job.folder.read("ended") is None:
                self.dismiss(job)
        deadline = time.monotonic() + _SECONDS_TO_LEAVE
        while self.all and time.monotonic() < deadline:
            self.hurry()
            with suppress(MachineFault):
                self.refresh()
            if self.all:
                time.sleep(_LEAST_PAUSE / 2)
        if self.all:
            names = " ".join(f"--name={name}" for name in self.all)
            self._notice(f"Slurm hasn't ended these jobs yet, which have no work left: {names}")

    def _bear_with(self, error: TryLater) -> None:
        now = time.monotonic()
        self._pause = min(2 * self._pause, _MOST_PAUSE)
        if self._silent_since is None:
            self._silent_since = now
            self._notice(f"squeue fails ({error}). The jobs go on, and it will be asked again.")
        elif now > self._silent_since + _PATIENCE_SECONDS:
            raise MachineFault(f"Slurm has not answered for a quarter of an hour: {error}")


def never_began(job: SlurmJob) -> MachineFault:
    said = job.last_words() or "It left no output."
    return MachineFault(
        "A Slurm job failed before bisectbot began in it. The nodes need the driver's Python and "
        f"BISECTBOT_HOME, at the same paths.\n{said}"
    )
