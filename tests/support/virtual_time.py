"""An executor with a virtual clock: runs are function calls, which take as long as they say."""

import itertools
from dataclasses import dataclass

from bisectbot.errors import Cancelled
from bisectbot.executors.executor import Executor, JobState
from bisectbot.executors.machine import Machine
from bisectbot.model.observations import Observation
from bisectbot.model.variants import PACKED, Job


@dataclass
class Started:
    job: Job
    seen: Observation
    start: float
    end: float
    cancelled: bool = False


class VirtualTime(Executor):
    """An `open_executor`. `observe(repository, job)` gives an observation, with its seconds."""

    def __init__(self, observe, width, packs=False):
        self.observe, self.jobs, self.now, self._packs = observe, width, 0.0, packs
        self.started, self._tickets = {}, itertools.count()

    def __call__(self, spec, repository, commits, cache, notice, cancel):
        self.machines = Machine(spec, repository, commits[-1], cache, notice)
        self._repository = repository
        return self

    @property
    def waves(self):
        """The jobs, by the time at which they started."""
        by_start = itertools.groupby(self.started.values(), lambda one: one.start)
        return [[one.job for one in wave] for _, wave in by_start]

    def shortcuts(self):
        return [(PACKED,)] if self._packs else []

    def capacity(self, variant):
        return 1 if self._packs and not variant.shortcuts else self.jobs

    def clock(self):
        return self.now

    def submit(self, submission):
        job, ticket = submission.job, str(next(self._tickets))
        assert sum(one.end > self.now for one in self.started.values()) < self.jobs
        seen = self.observe(self._repository, job)
        if seen.seconds > job.timeout:
            seen = seen.but(seconds=job.timeout, timed_out=True, status=-9, errors=())
        self.started[ticket] = Started(job, seen, self.now, self.now + seen.seconds)
        return ticket

    def poll(self, ticket):
        one = self.started[ticket]
        if one.cancelled:
            raise Cancelled("Cancelled.")
        return JobState(observation=one.seen) if one.end <= self.now else JobState("probing")

    def cancel(self, ticket):
        one = self.started[ticket]
        one.cancelled, one.end = True, min(one.end, self.now)

    def wait(self, seconds):
        self.now += 1.0
