"""Ask the search, run what it asks for, store what came out, and ask again."""

import threading
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass

from ..errors import Cancelled, Mistake
from ..observations import Entry, Observation
from ..runners.runner import Job
from ..search.model import Conclusion, Phase, Step
from ..system.cancelling import Cancel
from ..text import plural
from .case import Case, Evidence
from .costs import Prices
from .journal import Journal


@dataclass(frozen=True)
class _Running:
    step: Step
    job: Job
    cancel: Cancel


class Loop:
    def __init__(self, case: Case, journal: Journal, stop: threading.Event) -> None:
        """`stop` is set when the time is up, or the user cancels."""
        self._case, self._journal, self._stop = case, journal, stop
        self._prices = Prices(case)
        self._running: dict[Future[Observation], _Running] = {}
        self._built_ahead = False

    def run(self) -> Conclusion:
        with ThreadPoolExecutor(self._case.request.jobs) as pool:
            try:
                evidence = Evidence(self._case, self._journal.entries)
                while not (conclusion := self._fill(pool, evidence)):
                    evidence = self._collect(evidence)
                return conclusion
            finally:
                for running in self._running.values():
                    running.cancel.set()

    def _fill(self, pool: ThreadPoolExecutor, evidence: Evidence) -> Conclusion | None:
        """Give each idle worker a job, unless the search is over."""
        request, search, costs = self._case.request, evidence.search, self._prices.costs(evidence)
        if self._case.bench.context.cancel.is_set():
            raise Cancelled("Cancelled.")
        pointless = search.pointless([running.step for running in self._running.values()]) if self._running else []
        for running in self._running.values():
            if running.step in pointless:
                running.cancel.set()
        while len(self._running) < request.jobs:
            steps = [running.step for running in self._running.values() if not running.cancel.is_set()]
            decision = search.decide(costs, steps)
            if isinstance(decision, Conclusion):
                return decision
            if self._stop.is_set() or len(evidence.entries) + len(steps) >= request.max_runs:
                return None if self._running else search.out_of_budget()
            if decision is None or not (job := self._job(decision, evidence)):
                break
            self._tell(evidence, decision)
            cancel = Cancel(self._stop)
            self._running[pool.submit(self._journal.observe, job, cancel)] = _Running(decision, job, cancel)
        return None if self._running else search.out_of_budget()

    def _job(self, step: Step, evidence: Evidence) -> Job | None:
        request, sha, good = self._case.request, self._case.shas[step.node], self._case.span.good
        if request.timeout or sha == good or evidence.at(good):
            suspect = None if step.suspect is None else self._case.shas[step.suspect]
            return Job(sha, request.builds, evidence.timeout, compared_for=suspect)
        # The good end's time sets the limit for a hang. Until it is known, a second worker can only build.
        if self._built_ahead:
            return None
        self._built_ahead = True
        return Job(sha, request.builds, build_only=True)

    def _collect(self, evidence: Evidence) -> Evidence:
        for future in wait(self._running, return_when=FIRST_COMPLETED).done:
            running = self._running.pop(future)
            try:
                seen = future.result()
            except Cancelled:
                continue
            if not seen.started:
                self._refuse_if_at_an_end(seen)
            if seen.build_log:
                self._prices.refresh()
            if running.job.build_only and seen.untestable is None:
                self._journal.add(Entry(observation=seen, phase="build ahead"))
                continue
            self._journal.add(entry := self._case.entry(running.step, seen))
            evidence = Evidence(self._case, self._journal.entries)
            self._journal.announce(evidence.judge.run(entry))
        return evidence

    def _refuse_if_at_an_end(self, seen: Observation) -> None:
        """A shell's "not found" at the bad end alone may be the very bug."""
        span = self._case.span
        if seen.commit == span.good or (seen.commit == span.bad and seen.untestable):
            raise Mistake(f"At {self._journal.commit(seen.commit).label}, {seen.why_not_started}")

    def _tell(self, evidence: Evidence, step: Step) -> None:
        left = evidence.search.belief.likeliest(0.99)
        count = min(len(left), self._case.span.size)
        stage = "testing the ends" if step.phase is Phase.ENDS else f"searching: {plural(count, 'commit')} left"
        if step.suspect is not None:
            stage = f"confirming {self._case.shas[step.suspect][:9]}"
        span, seconds = (int(left.min()), int(left.max())), self._prices.estimate(evidence).seconds
        self._journal.tell(stage=stage, size=self._case.span.size, left=count, span=span, seconds_to_go=seconds)
