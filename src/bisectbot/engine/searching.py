"""Search a space: turn each step that the search asks for into a job for the loop."""

from ..errors import Mistake
from ..model.observations import JournalEntry
from ..model.variants import Job, Purpose
from ..stats.model import Conclusion, Step
from ..text import plural
from .building_ahead import BuildsAhead
from .journal import Journal
from .loop import Jobs, Loop, OutOfBudgetError
from .marks import marks_in
from .space import Evidence, Space


class ProbeNotStarted(Mistake):
    def __init__(self, message: str, at_the_good_end: bool) -> None:
        super().__init__(message)
        self.at_the_good_end = at_the_good_end


def search(space: Space, loop: Loop) -> tuple[Evidence, Conclusion]:
    journal, built_ahead = loop.journal, False
    reuse_runs(space, journal)
    evidence = Evidence(space, journal.entries)
    ahead = BuildsAhead(space) if loop.executor.builds_while_probing else None

    def now() -> Evidence:
        nonlocal evidence
        if evidence.entries != journal.entries:
            evidence = Evidence(space, journal.entries)
        return evidence

    def steps(jobs: Jobs) -> list[Step]:
        return [step for job in jobs if (step := space.step_of(job) or space.hint_of(job))]

    def decide(running: Jobs) -> Job | Conclusion | None:
        nonlocal built_ahead
        journal.take_marks()
        _require_a_probe_that_starts(now(), loop)
        step = evidence.search.decide(space.costs(evidence), steps(running))
        if not isinstance(step, Step):
            return step
        # The good end's time sets the limit for a hang. Until it is known, a second worker can only build.
        good = space.problem.good
        too_early = not (space.rules.timeout or evidence.at_good or good in (step.node, *evidence.marks))
        if too_early and built_ahead:
            return None
        built_ahead |= too_early
        journal.tell(**space.progress(evidence, step))
        return evidence.job(*space.run_for(step), build_only=too_early)

    def overtaken(running: Jobs) -> Jobs:
        if ahead:  # there is one job, so no other's result can overtake it
            return [job for step in steps(running) for job in ahead.wrong_guesses(space.costs(now()), running, step)]
        pointless = now().search.pointless(steps(running))
        return [job for job in running if space.step_of(job) in pointless]

    def build_ahead(running: Jobs) -> Job | None:
        probing = steps(running)
        return ahead.next_job(now(), space.costs(now()), probing[0]) if ahead and probing else None

    try:
        conclusion: Conclusion = loop.run(decide, lambda: now().judge, overtaken, build_ahead if ahead else None)
    except OutOfBudgetError:
        conclusion = now().search.out_of_budget()
    return now(), conclusion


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
