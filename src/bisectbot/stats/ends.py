"""Before any search: can both ends be tested, and does the bad one really differ?"""

import itertools
from collections.abc import Sequence

from . import metric
from .model import Conclusion, Ending, Phase, Problem, Sample, Step, Verdict
from .rates import runs_to_rule_out
from .tally import Tally

# A second failure shows that the first was no accident, and that its signature holds still.
FAILURES_NEEDED = 2


def check_ends(
    problem: Problem, samples: Sequence[Sample], tally: Tally, running: Sequence[Step]
) -> Step | Conclusion | None:
    """The run or conclusion that the ends call for, or None once they are in order."""
    good, bad = problem.good, problem.bad
    started = [step.node for step in running]
    for end in (good, bad):
        if tally.blocked[end] and not tally.deserves_retry(end):
            return Conclusion(Ending.END_UNTESTABLE, (end,))
    # The good end goes first: its time sets the limit for a bad end that hangs.
    if not tally.verdicts[good] and not tally.blocked[good] and good not in (*started, *problem.marks):
        return Step(good, Phase.ENDS)
    if not problem.metric and not tally.blocked[bad] and tally.fails[bad] < FAILURES_NEEDED:
        return reproduce(problem, tally)
    for end in (good, bad):
        if tally.blocked[end]:
            return Step(end, Phase.ENDS)
    pending = _measure(problem, samples, started) if problem.metric else _see_that_it_still_fails(problem, samples)
    if pending:
        return pending
    untried = [node for node in (good, *problem.merge_bases) if not tally.verdicts[node] and not tally.blocked[node]]
    untried = [node for node in untried if node not in problem.marks]
    return Step(min(untried, key=started.count), Phase.ENDS) if untried else None


def reproduce(problem: Problem, tally: Tally) -> Step | Conclusion:
    """For a bad end that hasn't failed often enough yet: another run, or the end of the search."""
    fails, passes = tally.fails[problem.bad], tally.passes[problem.bad]
    enough = _enough_passes(problem)
    if not fails and passes >= enough:
        return Conclusion(Ending.NOT_REPRODUCED, confidence=1 - (1 - problem.min_rate) ** int(passes))
    if passes >= 2 * enough:
        return Conclusion(Ending.TOO_RARE)
    return Step(problem.bad, Phase.ENDS)


def _enough_passes(problem: Problem) -> int:
    return runs_to_rule_out(problem.min_rate, problem.confidence)


def _see_that_it_still_fails(problem: Problem, samples: Sequence[Sample]) -> Step | Conclusion | None:
    """A failure may go away in the middle of a search, as when it was the machine's."""
    since = itertools.takewhile(lambda sample: sample.verdict is not Verdict.FAIL, reversed(samples))
    nodes = [sample.step.node for sample in since if sample.verdict is Verdict.PASS or sample.step.node == problem.bad]
    too_many = 2 * _enough_passes(problem)
    if nodes.count(problem.bad) >= too_many:
        return Conclusion(Ending.TOO_RARE)
    return Step(problem.bad, Phase.ENDS) if len(nodes) >= too_many else None


def _measure(problem: Problem, samples: Sequence[Sample], started: list[int]) -> Step | Conclusion | None:
    runs = {end: len(metric.values_at(end, samples)) for end in (problem.good, problem.bad)}
    fewest = min(runs.values())
    scale = metric.scale_of(problem, samples)
    exact = scale is not None and not scale.noise
    if scale and scale.distinct and fewest >= (metric.FEWEST_EXACT_RUNS if exact else metric.FEWEST_RUNS):
        return None
    if fewest >= (metric.FEWEST_RUNS if exact else metric.MOST_RUNS):
        return Conclusion(Ending.NOT_REPRODUCED)
    return Step(min(runs, key=lambda end: runs[end] + started.count(end)), Phase.ENDS)
