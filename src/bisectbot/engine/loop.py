"""The one loop that runs probes: ask what to run, submit it, store what it showed, and ask again."""

import math
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from ..errors import BisectbotError, Cancelled, MachineFault, Mistake
from ..executors.executor import Executor, Submission
from ..model.observations import Observation
from ..model.variants import Job, Ticket
from ..probe.loading import WorkloadLoader
from ..store.store import Records
from ..system.cancelling import Cancel
from ..text import shorten
from .journal import Journal
from .machine_check import Attempts, with_a_check_of_the_machine
from .progress import Activity
from .timings import Timings
from .verdicts import Judge

Answer = TypeVar("Answer")
Jobs = Sequence[Job]
_POLL_SECONDS = 0.2
_COUNT_TIME_EVERY = 5.0  # seconds, which is the most that a killed process leaves out of its search's time


class OutOfBudgetError(Exception):
    """Another run was needed, and --max-runs or --max-time forbids it."""


@dataclass(eq=False)
class _Running:
    """A job that was asked for. If it blames the machine, it takes several attempts, each with a ticket."""

    job: Job
    attempts: Attempts
    ticket: Ticket
    is_spare: bool = False  # a build beside the jobs, which takes no place among them
    cancelled: bool = False
    activity: Activity | None = None


class Loop:
    def __init__(
        self,
        journal: Journal,
        executor: Executor,
        workloads: WorkloadLoader,
        timings: Timings,
        cancel: threading.Event,
        max_runs: float = math.inf,
        max_time: float | None = None,
    ) -> None:
        self.journal = journal
        self.executor = executor
        self._workloads = workloads
        self._timings = timings
        self._cancel = cancel
        self._max_runs = max_runs
        self._stop = Cancel(cancel, max_time)
        self._tickets = Records(journal.store, f"tickets-{journal.id}", Ticket)
        self._left_behind = list(self._tickets.all().values())  # by a process that was killed
        self._running: list[_Running] = []

    def run(
        self,
        decide: Callable[[Jobs], Job | Answer | None],
        judge: Callable[[], Judge],
        overtaken: Callable[[Jobs], Jobs] = lambda _: (),
        ahead: Callable[[Jobs], Job | None] | None = None,
    ) -> Answer:
        """Given the running jobs, `decide` returns one more, or the answer, or None to wait for one of them.

        It reads only the journal, so after an interruption it goes on where it was. `overtaken` picks the running
        jobs that no longer matter. `judge` is only for showing each run as it ends. `ahead` may give one build
        to make beside the running jobs.
        """
        try:
            while not self._cancel.is_set():
                pointless = overtaken(self._live()) if self._running else ()
                self._cancel_jobs([one for one in self._running if one.job in pointless])
                answer = self._fill(decide)
                if answer is not None:
                    return answer
                if not self._workers():
                    raise OutOfBudgetError
                while not self._poll(judge) and not self._cancel.is_set():
                    if self._stop.is_set():
                        self._cancel_jobs(self._running)
                    elif ahead and self._running == self._workers() and (build := ahead(self._live())):
                        self._start(build, is_spare=True)
                    self.journal.count_time(at_least=_COUNT_TIME_EVERY)
                    self.executor.wait(_POLL_SECONDS)
            raise Cancelled("Cancelled.")
        finally:
            self._drain()

    def close(self) -> None:
        """Cancel the jobs of an earlier process that this one had no use for."""
        self._take_over()
        self._drain()

    def _live(self) -> list[Job]:
        return [one.job for one in self._running if not one.cancelled]

    def _workers(self) -> list[_Running]:
        return [one for one in self._running if not one.is_spare]

    def _has_room(self, beside: Job | None = None) -> bool:
        jobs = [one.job for one in self._workers()]
        variants = [job.variant for job in (*jobs, beside) if job]
        return not jobs or len(jobs) < min(map(self.executor.capacity, variants))

    def _fill(self, decide: Callable[[Jobs], Job | Answer | None]) -> Answer | None:
        """Start jobs while there is room for them, unless the answer is known."""
        while self._has_room():
            decision = decide(self._live())
            if not isinstance(decision, Job):
                return decision
            if self._left_behind:
                self._take_over()
                continue
            under_way = sum(not one.cancelled for one in self._workers())
            spent = self._stop.is_set() or self.journal.runs_made + under_way >= self._max_runs
            if spent or not self._has_room(decision):
                break
            self._start(decision)
        return None

    def _start(self, job: Job, is_spare: bool = False) -> None:
        attempts = with_a_check_of_the_machine(job, self.journal)
        self._running.append(_Running(job, attempts, self._submit(next(attempts)), is_spare))

    def _take_over(self) -> None:
        for ticket in self._left_behind:
            attempts = with_a_check_of_the_machine(ticket.job, self.journal)
            next(attempts)
            self._running.append(_Running(ticket.job, attempts, ticket))
        self._left_behind = []

    def _submit(self, job: Job) -> Ticket:
        experiment = self._workloads.load(job.variant.workload)
        submission = Submission(job, experiment, self.journal.first_id, self.journal.next_logs(job.variant))
        ticket = Ticket(name=self.executor.submit(submission), job=job)
        self._tickets.put(ticket.name, ticket)
        return ticket

    def _poll(self, judge: Callable[[], Judge]) -> bool:
        """Store what has ended, and say whether anything has."""
        before = list(self._running)
        shown = self._activities()
        for running in before:
            try:
                if seen := self._observe(running):
                    self._advance(running, seen, judge)
            except BaseException as error:
                if isinstance(error, Exception):  # after Ctrl-C, the job has yet to be cancelled
                    self._remove(running)
                if not isinstance(error, Cancelled):
                    raise
        if self._activities() != shown:
            self.journal.tell(activities=self._activities())
        return self._running != before

    def _observe(self, running: _Running) -> Observation | None:
        job = running.ticket.job
        try:
            state = self.executor.poll(running.ticket.name)
        except (Mistake, MachineFault) as error:
            # Nothing rests on a guiding run, so it stops nothing. A commit's own run will show a broken machine.
            if job.purpose.is_a_hint or (job.improvised and isinstance(error, Mistake)):
                return Observation(commit=job.variant.commit, untestable=shorten(str(error), 400))
            raise
        if state.doing and not (running.activity and running.activity.doing == state.doing):
            running.activity = Activity(self.journal.commit(job.variant.source), state.doing)
        return state.observation

    def _advance(self, running: _Running, seen: Observation, judge: Callable[[], Judge]) -> None:
        try:
            another = running.attempts.send(seen)
        except StopIteration as finished:
            self._remove(running)
            for job, observation in finished.value:
                self._store(job, observation, judge)
        else:
            self._tickets.remove(running.ticket.name)
            running.ticket, running.cancelled = self._submit(another), False

    def _store(self, job: Job, seen: Observation, judge: Callable[[], Judge]) -> None:
        # A failed build says as much as a run would have. One that went well says nothing yet.
        only_built = job.build_only and seen.untestable is None
        purpose = job.purpose.but(kind="prepare") if only_built else job.purpose
        entry = self.journal.add(job.variant, purpose, seen)
        self._timings.record(entry)
        if not only_built:
            self.journal.announce(judge().run(entry), purpose)

    def _activities(self) -> tuple[Activity, ...]:
        return tuple(one.activity for one in self._running if one.activity)

    def _remove(self, running: _Running) -> None:
        if running in self._running:
            self._running.remove(running)
            self._tickets.remove(running.ticket.name)

    def _cancel_jobs(self, jobs: Sequence[_Running]) -> None:
        for running in jobs:
            if not running.cancelled:
                running.cancelled = True
                self.executor.cancel(running.ticket.name)

    def _drain(self) -> None:
        """Cancel what still runs and wait for it to end, so that nothing is left on a GPU."""
        self._cancel_jobs(self._running)
        while self._running:
            for running in list(self._running):
                with suppress(BisectbotError, OSError):
                    if self.executor.poll(running.ticket.name).observation is None:
                        continue
                self._remove(running)
            if self._running:
                self.executor.wait(_POLL_SECONDS)
