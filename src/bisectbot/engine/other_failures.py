"""What else fails at the bad end, so that reverting the culprit won't make it pass."""

from collections.abc import Sequence

from ..logparse.causes import Failure
from ..logparse.likeness import is_reworded
from ..model.observations import JournalEntry, Observation
from ..stats.model import Verdict
from .space import Evidence

_MOST = 50


def other_failures(
    evidence: Evidence,
    entries: Sequence[JournalEntry],
    pair: Sequence[str],
) -> tuple[str, ...]:
    """`pair` names the nodes on either side of the change, if one was found."""
    judge = evidence.judge
    at_the_change = [seen for name in pair for seen in evidence.at(evidence.space.nodes[name])]
    broken = [seen for seen in at_the_change if judge.verdict(seen) is Verdict.FAIL]
    healthy = [seen for seen in at_the_change if judge.verdict(seen) is Verdict.PASS]
    undone = _with_it_undone(evidence, entries, pair)

    found: dict[tuple[str, str, str], Failure] = {}
    for seen in evidence.at_bad:
        has_it = seen.failed and judge.verdict(seen) is Verdict.FAIL
        sought = judge.signature.cause(seen) if has_it else None
        for failure in judge.signature.failures(seen):
            if failure != sought:
                found.setdefault(failure.identity, failure)

    runs_to_read = (*evidence.at_bad, *at_the_change, *undone)
    failures_in = {id(seen): judge.signature.failures(seen) for seen in runs_to_read}

    def shows_in(failure: Failure, runs: Sequence[Observation]) -> list[bool]:
        return [any(_alike(failure, one) for one in failures_in[id(seen)]) for seen in runs]

    def is_explained(failure: Failure) -> bool:
        if any(shows_in(failure, undone)):
            return False
        came_with_it = any(shows_in(failure, broken)) and not any(shows_in(failure, healthy))
        # A newer test can't have failed there, but it passes once the change is undone.
        cured = any(seen.tests and seen.tests.outcome(failure.test) == "passed" for seen in undone)
        return came_with_it or (cured and all(shows_in(failure, evidence.at_bad)))

    lines = [failure.line for failure in found.values() if not is_explained(failure)]
    return tuple(lines[:_MOST])


def _with_it_undone(
    evidence: Evidence,
    entries: Sequence[JournalEntry],
    pair: Sequence[str],
) -> list[Observation]:
    """The runs in which a check made the bad end pass, by patching it."""
    bad = evidence.space.reference()[1]
    runs = [
        evidence.judge.read(entry.observation)
        for entry in entries
        if entry.purpose.kind == "trial"
        and entry.purpose.suspect in pair
        and entry.variant.source == bad.source
        and entry.variant.patches != bad.patches
    ]
    return [seen for seen in runs if evidence.judge.verdict(seen) is Verdict.PASS]


def _alike(one: Failure, other: Failure) -> bool:
    reworded = one.test == other.test and is_reworded(one.cause, other.cause)
    return reworded or one.identity == other.identity
