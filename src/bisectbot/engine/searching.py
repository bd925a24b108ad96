"""Search a space: turn each step that the search asks for into a job for the loop."""

from ..bisect.building_ahead import BuildsAhead, has_idle_processors
from ..errors import Mistake
from ..executors.executor import Job
from ..stats.model import Conclusion, Step
from .loop import Jobs, Loop, OutOfBudgetError
from .probe_advice import own_requirements
from .space import Evidence, Space


class ProbeNotStarted(Mistake):
    def __init__(self, message: str, at_the_good_end: bool) -> None:
        super().__init__(message)
        self.at_the_good_end = at_the_good_end


def search(space: Space, loop: Loop) -> tuple[Evidence, Conclusion]:
    journal, built_ahead = loop.journal, False
    evidence = Evidence(space, journal.entries)
    ahead = BuildsAhead(space) if has_idle_processors(space) else None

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
        too_early = not (space.request.timeout or evidence.at_good or good in (step.node, *evidence.marks))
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


def _require_a_probe_that_starts(evidence: Evidence, loop: Loop) -> None:
    """A shell's "not found" at the bad end alone may be the very bug."""
    space = evidence.space
    for node, runs in ((space.problem.good, evidence.at_good), (space.problem.bad, evidence.at_bad)):
        for seen in runs:
            if not seen.started and (node == space.problem.good or seen.untestable):
                label = space.label(node)
                where = f"On {label}" if label else f"At {loop.journal.commit(seen.commit).label}"
                advice = own_requirements(space)  # what wasn't found may be one of the project's own scripts
                message = f"{where}, {seen.why_not_started}" + (f"\n{advice}" if advice else "")
                raise ProbeNotStarted(message, node == space.problem.good)
