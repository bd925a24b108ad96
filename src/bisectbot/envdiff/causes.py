"""Once the sides are known to differ: the differences that are to blame."""

from contextlib import suppress
from dataclasses import dataclass, field

from ..builds.cache import Kind
from ..engine.loop import OutOfBudgetError
from ..engine.narrowing import Narrowed, Narrower
from ..engine.result import QUIET_MACHINE
from ..engine.trials import Trials
from ..model.results import Cause, Check
from ..text import listed, plural
from .differences import Comparison, Difference
from .index import OpenUv
from .releases import find_release

_MOST_SETS = 4  # that each cause the failure without the others


@dataclass
class Blame:
    summary: str
    causes: list[Cause] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)
    confidence: float = 0.0


def find_causes(
    trials: Trials, comparison: Comparison, proof_of_the_sides: Check, confidence: float, open_uv: OpenUv
) -> Blame:
    everything = comparison.differences
    narrower: Narrower[Difference] = Narrower(trials, comparison.arm, lambda found: found.name)
    trials.stage = f"searching {plural(len(everything), 'difference')}"
    if len(everything) == 1:
        return _blame(trials, comparison, [Narrowed(everything, [], proof_of_the_sides, confidence)], [], open_uv)
    found = narrower.narrow(comparison.tiers(everything))
    if not found.proven:
        summary = "The sides differ, but no set of their differences stood up to interleaved runs."
        return Blame(summary, checks=[found.proof], advice=[QUIET_MACHINE])
    sets: list[Narrowed[Difference]] = [found]
    checks: list[Check] = []
    with suppress(OutOfBudgetError):  # what is proved already stands
        _look_for_other_sets(trials, comparison, narrower, sets, checks)
    return _blame(trials, comparison, sets, checks, open_uv)


def _look_for_other_sets(
    trials: Trials,
    comparison: Comparison,
    narrower: Narrower[Difference],
    sets: list[Narrowed[Difference]],
    checks: list[Check],
) -> None:
    """Undo the cause on the bad side. If that still fails there is another cause, and it may be a smaller one."""
    rest, undone = list(comparison.differences), []
    trials.stage = "undoing the cause on the bad side"
    while len(sets) < _MOST_SETS and len(sets[-1].changes) < len(rest):
        cheapest = ([found for found in sets[-1].changes if found not in sets[-1].tied] or sets[-1].changes)[-1]
        rest.remove(cheapest)
        undone.append(cheapest.name)
        arm, what = comparison.arm(rest), f"with the good side's {listed(undone)}, the bad side"
        if not trials.has_run(arm.variant) and Kind.BUILD in comparison.catalog.unmade(arm.variant):
            checks.append(Check(name="revert", state="skipped", detail=f"{what} would take a new build"))
            return
        state = trials.state_of(arm)
        if state.broken is None:
            checks.append(Check(name="revert", state="skipped", detail=f"{what} can't be tested: {state.why_not}"))
            return
        checks.append(Check(name="revert", state="noted" if state.broken else "confirmed", detail=f"{what} {state}"))
        if not state.broken:
            return
        another = narrower.narrow(comparison.tiers(rest))
        if not another.proven:
            return
        sets.append(another)


def _blame(
    trials: Trials, comparison: Comparison, sets: list[Narrowed[Difference]], checks: list[Check], open_uv: OpenUv
) -> Blame:
    found, *others = sorted(sets, key=lambda own: len(own.changes))
    changes, blame = list(found.changes), Blame("", checks=[found.proof, *checks], confidence=found.confidence)
    sentences = [
        f"{_named(changes[0])} causes the failure."
        if len(changes) == 1
        else f"{listed(map(_named, changes), 8)} cause the failure, and only together."
    ]
    if found.tied:
        detail = f"without {listed(one.name for one in found.tied)}, the rest can't be tested, so it may be innocent"
        if len(found.tied) > 1:
            detail = f"{listed(one.name for one in found.tied)} can't be tested apart, so one of them may be innocent"
        blame.checks.append(Check(name="lockstep", state="noted", detail=detail))
    for place, change in enumerate(found.changes):
        cause = change.cause
        if change.kind == "packages" and change not in found.tied:
            boundary = find_release(trials, comparison, change, [*changes[:place], *changes[place + 1 :]], open_uv)
            blame.checks += boundary.checks
            if boundary.narrowed:
                changes[place] = boundary.narrowed
                given = {side for side in ("good", "bad") if getattr(change, side) is not None}
                cause = cause.but(**boundary.narrowed.cause.model_dump(include=given))
                sentences.append(boundary.summary.replace("Its", f"{change.name}'s" if changes[1:] else "Its", 1))
        blame.causes.append(cause)
    for other in others:
        causes = listed(map(str, other.changes), 8)
        blame.advice.append(f"The bad side has another cause of the same failure: {causes}.")
    blame.summary = " ".join(sentences)
    return blame


def _named(change: Difference) -> str:
    return f"`{change.name}`" if change.kind == "packages" else "`" + str(change).replace("`", "'") + "`"
