"""The one loop that runs probes: ask what to run, run it, store what it showed, and ask again."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import TypeVar

from ..errors import Cancelled, MachineFault, Mistake
from ..executors.executor import Job
from ..model.observations import JournalEntry, Observation
from ..system.cancelling import Cancel
from ..text import shorten
from .journal import Journal
from .machine_check import Ran, run_and_check_the_machine
from .verdicts import Judge

Answer = TypeVar("Answer")
Jobs = Sequence[Job]
_LOOK_AHEAD_EVERY = 0.5  # seconds: a job doesn't say when its own build is done


class OutOfBudgetError(Exception):
    """Another run was needed, and --max-runs or --max-time forbids it."""


class Loop:
    def __init__(self, journal: Journal, max_runs: float = math.inf, max_time: float | None = None) -> None:
        self.journal, self._max_runs = journal, max_runs
        self._stop = Cancel(journal.bench.context.cancel, max_time)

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
        bench = self.journal.bench
        running: dict[Future[list[Ran]], tuple[Job, Cancel]] = {}

        def live() -> Jobs:
            return [job for job, cancel in running.values() if not cancel.is_set()]

        def start(job: Job) -> Future[list[Ran]]:
            cancel = Cancel(self._stop)
            running[future := pool.submit(self._checked, job, cancel)] = job, cancel
            return future

        def workers() -> list[Job]:
            return [job for future, (job, _) in running.items() if future is not spare]

        spare: Future[list[Ran]] | None = None
        with ThreadPoolExecutor(bench.setup.jobs + 1) as pool:
            try:
                while not bench.context.cancel.is_set():
                    pointless = overtaken(live()) if running else ()
                    for job, cancel in running.values():
                        if job in pointless:
                            cancel.set()
                    while len(workers()) < bench.setup.jobs and (decision := decide(live())) is not None:
                        if not isinstance(decision, Job):
                            return decision
                        under_way = sum(job in workers() for job in live())
                        if self._stop.is_set() or self._runs_so_far() + under_way >= self._max_runs:
                            break
                        start(decision)
                    if not workers():
                        raise OutOfBudgetError
                    if ahead and spare not in running and (build := ahead(live())):
                        spare = start(build)
                    for future in wait(running, _LOOK_AHEAD_EVERY if ahead else None, FIRST_COMPLETED).done:
                        del running[future]
                        if not isinstance(future.exception(), Cancelled):
                            for job, seen in future.result():
                                self._store(job, self.journal.comparable(seen), judge)
                raise Cancelled("Cancelled.")
            finally:
                for _, cancel in running.values():
                    cancel.set()

    def _runs_so_far(self) -> int:
        return sum(entry.purpose.is_a_run for entry in self.journal.entries)

    def _checked(self, job: Job, cancel: Cancel) -> list[Ran]:
        if job.purpose.is_a_hint:
            # Nothing rests on it, so it stops nothing. If the machine is at fault, a commit's own run will show that.
            try:
                return [(job, self._observe(job, cancel))]
            except (Mistake, MachineFault) as error:
                return [(job, Observation(commit=job.variant.commit, untestable=shorten(str(error), 400)))]
        return run_and_check_the_machine(job, lambda one: self._observe(one, cancel), self.journal)

    def _observe(self, job: Job, cancel: Cancel) -> Observation:
        with self.journal.handle(job, cancel) as handle:
            try:
                return self.journal.bench.runner.run(job, handle)
            except Mistake as error:
                if not job.improvised:
                    raise
                return Observation(commit=job.variant.commit, untestable=shorten(str(error), 400))

    def _store(self, job: Job, seen: Observation, judge: Callable[[], Judge]) -> None:
        # A failed build says as much as a run would have. One that went well says nothing yet.
        only_built = job.build_only and seen.untestable is None
        purpose = job.purpose.but(kind="prepare") if only_built else job.purpose
        self.journal.add(entry := JournalEntry(variant=job.variant, purpose=purpose, observation=seen))
        if not only_built:
            self.journal.announce(judge().run(entry), purpose)
