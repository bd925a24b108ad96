"""Whether one test's search speaks for another test too, and whether a failure here is the one that CI saw."""

from collections.abc import Sequence

from ..engine.one_test import narrowed, outcome_of
from ..engine.verdicts import Judge
from ..model.failures import Error, Rank
from ..model.observations import JournalEntry, Observation
from ..model.request import Criterion
from ..model.results import Result
from ..stats.model import Verdict

_SURE = (Verdict.PASS, Verdict.FAIL)


def is_like(in_ci: Sequence[Error], here: Sequence[Error]) -> bool:
    """Only the classes are compared: CI cuts its messages short, and their values differ between machines."""
    theirs, ours = ({error.kind for error in errors if error.rank <= Rank.EXCEPTION} for errors in (in_ci, here))
    return not theirs or not ours or not theirs.isdisjoint(ours)


def judge_for(test: str, at_bad: Sequence[Observation], others: Sequence[Observation] = ()) -> Judge:
    """For runs that have been narrowed to the test."""
    own = [narrowed(seen, test) for seen in at_bad]
    return Judge.learn(Criterion(), own, [], [narrowed(seen, test) for seen in others])


def went_alike(leader: str, other: str, result: Result, entries: Sequence[JournalEntry]) -> bool:
    """Whether every run of the leader's search, with its proof and its checks, showed the same for the other."""
    runs = [entry for entry in entries if entry.purpose.is_a_run and not entry.purpose.is_a_hint]
    everywhere = [entry.observation for entry in runs]
    at_bad = [entry.observation for entry in runs if entry.variant.commit == result.bad]
    at_bad = at_bad or [entry.observation for entry in runs if entry.variant.source == result.bad][:2]
    judges = {test: judge_for(test, at_bad, everywhere) for test in (leader, other)}
    for entry in runs:
        first, second = (judges[test].verdict(narrowed(entry.observation, test)) for test in (leader, other))
        only_steered = entry.purpose.kind == "search" and result.culprit
        if first != second and not (only_steered and not (first in _SURE and second in _SURE)):
            return False
    return bool(runs) and starts_red(leader, result, entries) == starts_red(other, result, entries)


def starts_red(test: str, result: Result, entries: Sequence[JournalEntry]) -> bool:
    """Whether the culprit's parent lacks the test, or skips it."""
    before = [entry.observation for entry in entries if entry.variant.source in result.parents]
    return bool(result.culprit) and any(outcome_of(test, seen) == "skipped" for seen in before)
