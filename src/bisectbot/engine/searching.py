"""Search a space: turn each step that the search asks for into a job for the loop."""

from collections.abc import Callable, Sequence

from ..errors import Mistake
from ..model.observations import JournalEntry
from ..model.variants import Job, Purpose
from ..stats import waves
from ..stats.model import Conclusion, Costs, Ending, Step
from ..text import plural
from .building_ahead import BuildsAhead
from .journal import Journal, runs_of
from .loop import Jobs, Loop, OutOfBudgetError
from .marks import marks_in
from .progress import Pace
from .space import Evidence, Space


class ProbeNotStarted(Mistake):
    def __init__(self, message: str, at_the_good_end: bool) -> None:
        super().__init__(message)
        self.at_the_good_end = at_the_good_end


# The runs that will be wanted next, if a search ends with this conclusion.
Foresee = Callable[[Evidence, Conclusion], Jobs]
# A conclusion to break off with, though it is not proved. Searching again goes on from there.
BreakOff = Callable[[Evidence], Conclusion | None]


def search(
    space: Space, loop: Loop, foresee: Foresee | None = None, break_off: BreakOff | None = None
) -> tuple[Evidence, Conclusion]:
    """Where there are slots to spare, the jobs of `foresee` run beside the proof."""
    reuse_runs(space, loop.journal)
    return _Searcher(space, loop, foresee, break_off).run()


class _Searcher:
    def __init__(self, space: Space, loop: Loop, foresee: Foresee | None, break_off: BreakOff | None) -> None:
        self._space, self._loop, self._journal = space, loop, loop.journal
        self._foresee, self._break_off = foresee, break_off
        self._evidence = self._read_the_journal()
        self._ahead = BuildsAhead(space)
        self._foreseen: dict[tuple[int, ...], Jobs] = {}  # by the conclusion's nodes
        self._costs: tuple[Evidence, Costs] | None = None

    def run(self) -> tuple[Evidence, Conclusion]:
        loop = self._loop
        try:
            conclusion: Conclusion = loop.run(
                self._decide,
                lambda: self._now().judge,
                self._overtaken,
                self._build_ahead if loop.executor.builds_while_probing else None,
                keep=self._is_still_wanted,
                time_limit=lambda: self._now().timeout,
            )
        except OutOfBudgetError:
            return self._now(), self._now().search.out_of_budget()
        loop.run_early(self._wanted_after(conclusion))
        return self._now(), conclusion

    @property
    def _width(self) -> int:
        return self._loop.executor.capacity(self._space.reference()[1])

    def _read_the_journal(self) -> Evidence:
        pace = Pace(self._width, self._loop.stopwatch.overhead)
        return Evidence(self._space, self._journal.entries, pace, self._journal.logs)

    def _now(self) -> Evidence:
        if self._evidence.entries != self._journal.entries:
            self._evidence = self._read_the_journal()
        return self._evidence

    def _costs_now(self) -> Costs:
        """The same for every slot of a wave."""
        if not self._costs or self._costs[0] is not self._now():
            self._costs = self._evidence, self._space.costs(self._evidence)
        return self._costs[1]

    def _step_of(self, job: Job) -> Step | None:
        return self._space.step_of(job) or self._space.hint_of(job)

    def _steps(self, jobs: Jobs) -> list[Step]:
        return [step for step in map(self._step_of, jobs) if step]

    def _decide(self, running: Jobs) -> Job | Conclusion | None:
        self._journal.take_marks()
        evidence, steps, width = self._now(), self._steps(running), self._width
        _require_a_probe_that_starts(evidence, self._loop)
        if self._break_off and (guess := self._break_off(evidence)):
            return guess
        if width == 1:
            decision = evidence.search.decide(self._costs_now(), steps)
        else:
            free = width - sum(not job.build_only for job in running)
            decision = waves.next_step(evidence.search, self._costs_now(), steps, free)
            if not isinstance(decision, Conclusion) and (job := self._early_job(steps, running)):
                return job
        if not isinstance(decision, Step):
            return decision
        self._journal.tell(**self._space.progress(evidence, decision))
        return evidence.job(*self._space.run_for(decision))

    def _early_job(self, steps: Sequence[Step], running: Jobs) -> Job | None:
        """Once all of a proof is under way, a run that its conclusion will call for."""
        conclusion = waves.foreseen(self._now().search, steps) if self._foresee else None
        wanted = self._wanted_after(conclusion) if conclusion else []
        for job in running:
            if job in wanted:
                wanted.remove(job)
        return wanted[0] if wanted else None

    def _wanted_after(self, conclusion: Conclusion) -> list[Job]:
        """Those of the foreseen jobs whose variants have not run yet."""
        if not self._foresee or self._width == 1 or conclusion.ending is not Ending.CULPRIT:
            return []
        if conclusion.nodes not in self._foreseen:
            self._foreseen[conclusion.nodes] = self._foresee(self._now(), conclusion)
        jobs = self._foreseen[conclusion.nodes]
        return [job for job in jobs if not runs_of(job.variant, self._journal.entries)]

    def _is_still_wanted(self, job: Job) -> bool:
        """Whether it was foreseen for a suspect that the runs have not acquitted since."""
        possible = self._now().search.belief.still_possible
        return any(job in jobs and nodes[0] in possible for nodes, jobs in self._foreseen.items())

    def _overtaken(self, running: Jobs) -> Jobs:
        steps = self._steps(running)
        if self._width == 1:  # no other run can overtake it, but a build ahead may be in its way
            costs = self._space.costs(self._now())
            return [job for step in steps for job in self._ahead.wrong_guesses(costs, running, step)]
        pointless = waves.overtaken(self._now().search, steps)
        early = [job for jobs in self._foreseen.values() for job in jobs if job in running]
        unwanted = [job for job in early if not self._is_still_wanted(job)]
        return [*unwanted, *(job for job in running if self._step_of(job) in pointless)]

    def _build_ahead(self, running: Jobs) -> Job | None:
        steps = self._steps(running)
        if not steps:
            return None
        costs = self._space.costs(self._now())  # which change as the running jobs get ready
        if self._width > 1:
            return self._ahead.next_beside_a_wave(self._now(), costs, steps)
        return self._ahead.next_job(self._now(), costs, steps[0])


def reuse_runs(space: Space, journal: Journal) -> None:
    marked = marks_in(journal.entries)  # a mark replaces the runs before it, so none may come after it

    def purpose_of(entry: JournalEntry) -> Purpose | None:
        return None if entry.variant.source in marked else space.purpose_of_reused(entry)

    if taken := journal.reuse(space.reference()[1].workload, purpose_of):
        journal.listener.notice(f"Using {plural(len(taken), 'run')} of earlier commands; `--fresh` makes new ones.")


def _require_a_probe_that_starts(evidence: Evidence, loop: Loop) -> None:
    """A shell's "not found" at the bad end alone may be the very bug."""
    space = evidence.space
    for node, runs in ((space.problem.good, evidence.at_good), (space.problem.bad, evidence.at_bad)):
        for seen in runs:
            if not seen.started and (node == space.problem.good or seen.untestable):
                label = space.label(node)
                where = f"On {label}" if label else f"At {loop.journal.commit(seen.commit).label}"
                message = f"{where}, {seen.why_not_started}"
                raise ProbeNotStarted(message, node == space.problem.good)
