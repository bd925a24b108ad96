"""A job under way, and what the times of such jobs say: when a wave ends, and what a run costs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median

from ..model.observations import Observation
from ..model.variants import Job, Ticket
from .machine_check import Attempts
from .progress import Activity

# A free slot waits for the rest of its wave for at most this share of its own run's time.
_WAIT_FOR_THE_WAVE = 0.3
# A run that began before its limit was known starts again after this share of the limit. Only a
# run that the executor itself stops counts as a hang, and has its log read.
_RESTART_AFTER = 0.3


@dataclass(eq=False)
class RunningJob:
    """A job that was asked for. If it blames the machine, it takes several attempts, each with a ticket."""

    job: Job
    attempts: Attempts
    ticket: Ticket
    started: float  # by the executor's clock
    is_spare: bool = False  # a build beside the jobs, which takes no place among them
    is_early: bool = False  # made for a question that has yet to be asked
    probing_since: float = math.inf
    cancelled: bool = False
    activity: Activity | None = None


class Stopwatch:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._wave: list[RunningJob] = []  # those that began with the job that ended first
        self._wave_ends = 0.0
        self._overheads: list[float] = []

    @property
    def overhead(self) -> float:
        """The seconds that a job typically takes beyond its builds and its probe."""
        return median(self._overheads or [0.0])

    def note_the_end(self, ended: RunningJob, seen: Observation, others: Sequence[RunningJob]) -> None:
        now = self._clock()
        taken = now - ended.started
        if seen.probe_log:
            self._overheads.append(max(0.0, taken - seen.seconds - sum(seen.made.values())))
        if not ended.is_spare and not self.wave_is_ending(others):
            patience = _WAIT_FOR_THE_WAVE * taken
            self._wave = [one for one in others if abs(one.started - ended.started) <= patience]
            self._wave_ends = now + patience

    def wave_is_ending(self, running: Sequence[RunningJob]) -> bool:
        """Whether more jobs should end within moments. The next ones are better chosen after them."""
        going = any(one in running and not one.cancelled for one in self._wave)
        return going and self._clock() < self._wave_ends

    def outliving(self, limit: float, running: Sequence[RunningJob]) -> list[RunningJob]:
        """Runs that were given a longer limit than holds now, and look as if they would reach it."""
        began_before = self._clock() - _RESTART_AFTER * limit
        generous = [one for one in running if (one.job.timeout or 0) > limit]
        return [one for one in generous if one.probing_since < began_before]


def is_same_run(one: Job, other: Job) -> bool:
    """Whether either would do for the other. Their labels and limits may differ."""

    def essence(job: Job) -> object:
        return job.variant, job.purpose.kind, job.purpose.series, job.build_only

    return essence(one) == essence(other)
