"""The one loop that runs probes: ask what to run, submit it, store what it showed, and ask again."""

import copy
import math
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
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
from .machine_check import with_a_check_of_the_machine
from .progress import Activity
from .running_jobs import RunningJob, Stopwatch, is_same_run
from .timings import Timings
from .verdicts import Judge

Answer = TypeVar("Answer")
Jobs = Sequence[Job]
_POLL_SECONDS = 0.2
_COUNT_TIME_EVERY = 5.0  # seconds, which is the most that a killed process leaves out of its search's time


class OutOfBudgetError(Exception):
    """Another run was needed, and --max-runs or --max-time forbids it."""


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
        self._running: list[RunningJob] = []
        self._early: list[Job] = []  # that wait for a spare slot
        self.stopwatch = Stopwatch(executor.clock)

    def run(
        self,
        decide: Callable[[Jobs], Job | Answer | None],
        judge: Callable[[], Judge],
        overtaken: Callable[[Jobs], Jobs] = lambda _: (),
        ahead: Callable[[Jobs], Job | None] | None = None,
        keep: Callable[[Job], bool] = lambda _: False,
        time_limit: Callable[[], float] = lambda: math.inf,
    ) -> Answer:
        """Given the running jobs, `decide` returns one more, or the answer, or None to wait for one of them.

        It reads only the journal, so after an interruption it goes on where it was. `overtaken` picks the running
        jobs that no longer matter. `judge` is only for showing each run as it ends. `ahead` may give one build
        to make beside the running jobs. `keep` picks those that go on after the answer, as early
        jobs. `time_limit` is what a job would be given now.
        """
        weighed_at = len(self.journal.entries)
        try:
            while not self._cancel.is_set():
                waiting = self.stopwatch.wave_is_ending(self._running)
                if not waiting and weighed_at != len(self.journal.entries):
                    weighed_at = len(self.journal.entries)
                    pointless = overtaken(self._live()) if self._live() else ()
                    self._cancel_jobs([one for one in self._running if one.job in pointless])
                answer = self._fill(decide, may_start=not waiting)
                if answer is not None:
                    for running in self._running:
                        running.is_early = running.is_early or keep(running.job)
                    self._drain([one for one in self._running if not one.is_early])
                    return answer
                if not self._workers():
                    raise OutOfBudgetError
                if self._running != self._workers():  # a build ahead may hinder what has just started
                    pointless = overtaken(self._live())
                    spare = [one for one in self._running if one.is_spare]
                    self._cancel_jobs([one for one in spare if one.job in pointless])
                self._wait_for_news(judge, ahead, time_limit, waiting)
            raise Cancelled("Cancelled.")
        except BaseException:
            self._early = []
            self._drain(self._running)
            raise

    def run_early(self, jobs: Jobs) -> None:
        """Make these in spare slots from now on. A `decide` that asks for one takes it over."""
        under_way = [one.job for one in self._running if one.is_early and not one.cancelled]
        self._early = list(jobs)
        for job in under_way:
            self._stop_waiting(job)

    def without_a_budget(self) -> "Loop":
        """A loop on the same journal that answers from the runs so far, and never starts a job."""
        idle = copy.copy(self)
        idle._max_runs = 0
        idle._running, idle._early, idle._left_behind = [], [], []
        return idle

    def close(self) -> None:
        """Cancel the jobs that nobody asked for in the end, such as an earlier process's."""
        self._take_over()
        self._drain(self._running)

    def _live(self) -> list[Job]:
        return [one.job for one in self._running if not one.cancelled and not one.is_early]

    def _workers(self) -> list[RunningJob]:
        return [one for one in self._running if not one.is_spare]

    def _has_room(self, beside: Job | None = None, counting_early: bool = True) -> bool:
        jobs = [one.job for one in self._workers() if counting_early or not one.is_early]
        variants = [job.variant for job in (*jobs, beside) if job]
        return not jobs or len(jobs) < min(map(self.executor.capacity, variants))

    def _is_spent(self) -> bool:
        under_way = sum(not one.cancelled for one in self._workers())
        return self._stop.is_set() or self.journal.runs_made + under_way >= self._max_runs

    def _fill(self, decide: Callable[[Jobs], Job | Answer | None], may_start: bool) -> Answer | None:
        """Start jobs while there is room for them, unless the answer is known."""
        while self._has_room(counting_early=False):
            decision = decide(self._live())
            if decision is None:
                self._start_early_jobs()
                break
            if not isinstance(decision, Job):
                return decision
            if self._left_behind:
                self._take_over()
                continue
            if self._adopt(decision):
                continue
            self._make_way_for(decision)
            if not may_start or self._is_spent() or not self._has_room(decision):
                break
            self._stop_waiting(decision)
            self._start(decision)
        return None

    def _adopt(self, job: Job) -> bool:
        """Whether an early job is the one that is asked for. It is then no longer early."""
        for running in self._running:
            if running.is_early and not running.cancelled and is_same_run(running.job, job):
                running.is_early = False
                return True
        return False

    def _make_way_for(self, job: Job) -> None:
        """Early jobs are dropped once the work has moved on to another suspect, or to runs made alone."""
        is_alone = self.executor.capacity(job.variant) == 1

        def in_the_way(early: Job) -> bool:
            return is_alone or early.purpose.suspect not in (None, job.purpose.suspect)

        self._early = [early for early in self._early if not in_the_way(early)]
        self._cancel_jobs([one for one in self._running if one.is_early and in_the_way(one.job)])

    def _stop_waiting(self, job: Job) -> None:
        same = [early for early in self._early if is_same_run(early, job)]
        if same:
            self._early.remove(same[0])

    def _start_early_jobs(self) -> None:
        while self._early and self._has_room(self._early[0]) and not self._is_spent():
            self._start(self._early.pop(0)).is_early = True

    def _start(self, job: Job, is_spare: bool = False) -> RunningJob:
        attempts = with_a_check_of_the_machine(job, self.journal)
        ticket = self._submit(next(attempts))
        self._running.append(RunningJob(job, attempts, ticket, self.executor.clock(), is_spare))
        return self._running[-1]

    def _take_over(self) -> None:
        for ticket in self._left_behind:
            attempts = with_a_check_of_the_machine(ticket.job, self.journal)
            next(attempts)
            self._running.append(RunningJob(ticket.job, attempts, ticket, self.executor.clock()))
        self._left_behind = []

    def _wait_for_news(
        self,
        judge: Callable[[], Judge],
        ahead: Callable[[Jobs], Job | None] | None,
        time_limit: Callable[[], float],
        waiting: bool,
    ) -> None:
        """Until a job has ended, or the free slots have waited long enough for their wave."""
        while not self._poll(judge) and not self._cancel.is_set():
            if waiting and not self.stopwatch.wave_is_ending(self._running):
                return
            if self._stop.is_set():
                self._cancel_jobs(self._running)
            elif ahead and self._running == self._workers() and (build := ahead(self._live())):
                self._start(build, is_spare=True)
            self._cancel_jobs(self.stopwatch.outliving(time_limit(), self._workers()))
            self.journal.count_time(at_least=_COUNT_TIME_EVERY)
            self.executor.wait(_POLL_SECONDS)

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

    def _observe(self, running: RunningJob) -> Observation | None:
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
            is_probing = state.doing.startswith("probing")
            running.probing_since = self.executor.clock() if is_probing else math.inf
        return state.observation

    def _advance(self, running: RunningJob, seen: Observation, judge: Callable[[], Judge]) -> None:
        try:
            another = running.attempts.send(seen)
        except StopIteration as finished:
            self._remove(running)
            self.stopwatch.note_the_end(running, seen, self._workers())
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
            self.journal.announce(judge().for_progress().run(entry), purpose)

    def _activities(self) -> tuple[Activity, ...]:
        return tuple(one.activity for one in self._running if one.activity)

    def _remove(self, running: RunningJob) -> None:
        if running in self._running:
            self._running.remove(running)
            self._tickets.remove(running.ticket.name)

    def _cancel_jobs(self, jobs: Sequence[RunningJob]) -> None:
        for running in jobs:
            if not running.cancelled:
                running.cancelled = True
                self.executor.cancel(running.ticket.name)

    def _drain(self, jobs: Sequence[RunningJob]) -> None:
        """Cancel these jobs and wait for them to end, so that nothing is left on a GPU."""
        left = list(jobs)
        self._cancel_jobs(left)
        while left:
            for running in list(left):
                with suppress(BisectbotError, OSError):
                    if self.executor.poll(running.ticket.name).observation is None:
                        continue
                self._remove(running)
                left.remove(running)
            if left:
                self.executor.wait(_POLL_SECONDS)
