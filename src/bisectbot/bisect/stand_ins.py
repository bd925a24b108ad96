"""Search with cheaper runs first, such as several servers on one GPU, and confirm what they find with exact runs.

A stand-in is a way to run every commit that isn't quite what was asked for, so all its runs are advisory. It gets
a whole search of its own, which begins by seeing that the ends still differ. Whatever it finds counts only once the
exact runs agree. Otherwise the next stand-in is tried, and in the end the search is made with exact runs alone.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from statistics import median

from ..engine.linear_space import Arm, LinearSpace
from ..engine.loop import Loop, OutOfBudgetError
from ..engine.rules import FIRST_LOOK
from ..engine.searching import ProbeNotStarted, search
from ..engine.space import Evidence
from ..engine.trials import Trials, repeat
from ..engine.verdicts import Judge
from ..model.observations import JournalEntry, Observation
from ..model.variants import Purpose, Variant
from ..stats.metric import values_at
from ..stats.model import Conclusion, Ending, Phase, Step
from ..text import listed
from .checks.suspect import CheckResult
from .conclude import Settled, search_and_settle
from .space import CommitSpace

_NAME = "as reported"
_LONGEST_FIRST_LOOK = 300.0  # seconds; no good end has yet shown how long a run should take
# An exact run's number agrees with a stand-in's within this share of the whole change, or so many times its noise.
_SAME_LEVEL, _TIMES_THE_NOISE = 0.25, 3


def find(space: CommitSpace, stand_ins: Sequence[Variant], loop: Loop) -> Settled:
    """Each of `stand_ins` is the space's base variant with shortcuts. The cheapest comes first."""
    for base in stand_ins:
        how = listed(base.shortcuts)
        try:
            found = search_and_settle(space.over(space.span, base=base), loop)
        except ProbeNotStarted:  # exact runs will say whose fault that is
            continue
        is_cut_short = any(check.cut_short for check in found.checks)
        if found.conclusion.ending is Ending.BUDGET or is_cut_short or _an_end_does_not_build(found):
            return found
        why = "found no culprit"
        if found.names_a_commit or found.conclusion.ending is Ending.RANGE:
            try:
                check = _confirm(found, space.base, loop)
            except OutOfBudgetError:
                return replace(found, conclusion=Conclusion(Ending.BUDGET, found.conclusion.nodes))
            if check.state == "confirmed":
                return replace(found, checks=(*found.checks, check))
            why = f"were contradicted by exact ones ({check.detail})"
        loop.journal.listener.notice(f"The {how} runs {why}, so the search starts again with runs closer to yours.")
    return search_and_settle(space, loop)


def offered_stand_ins(space: CommitSpace, loop: Loop) -> list[Variant]:
    """Those of the executor. If it must see the model first, the good end's exact run fetches that."""
    if space.request.no_pack:
        return []
    if loop.executor.shortcuts() is None:
        variant, purpose = space.run_for(Step(space.problem.good, Phase.ENDS))
        evidence = Evidence(space, loop.journal.entries)
        with suppress(OutOfBudgetError):
            repeat(loop, evidence.job(variant, purpose), 1, evidence.judge)
    stand_ins = [space.base.but(shortcuts=shortcuts) for shortcuts in loop.executor.shortcuts() or ()]
    if stand_ins and _must_see_the_bad_end(space):
        _look_at_the_bad_end(space, loop)
    return stand_ins


def _must_see_the_bad_end(space: CommitSpace) -> bool:
    """A shortcut can carry the bad end past the reported failure and on to another, unless the user names it."""
    return not space.rules.criterion.sought_output


def _look_at_the_bad_end(space: CommitSpace, loop: Loop) -> None:
    """Its exact run comes first, since that warms the caches, and its error tells the first wave where to look."""
    variant = space.variant(space.problem.bad)
    purpose = Purpose(kind="trial", label="the bad end, as reported", series=FIRST_LOOK)
    loop.journal.reuse(variant.workload, lambda entry: purpose if entry.variant == variant else None)
    evidence = Evidence(space, loop.journal.entries)
    if evidence.at_bad or space.problem.bad in evidence.marks:
        return
    job = replace(evidence.job(variant, purpose), timeout=min(evidence.timeout, _LONGEST_FIRST_LOOK))
    loop.journal.tell(stage="testing the bad end, as reported")
    with suppress(OutOfBudgetError):
        repeat(loop, job, 1, Judge.of_single_runs(space.rules.criterion))


def as_last_searched(space: CommitSpace, entries: Sequence[JournalEntry]) -> CommitSpace:
    """The space of the stand-in that a stored search had come to, if it had come to one."""
    steps = (entry.variant for entry in reversed(entries) if entry.purpose.is_search and not entry.purpose.series)
    last = next(steps, space.base)
    if not last.shortcuts:
        return space
    return space.over(space.span, base=space.base.but(shortcuts=last.shortcuts, workload=last.workload))


def _an_end_does_not_build(found: Settled) -> bool:
    """No shortcut has a part in that, and trying again would take another build."""
    if found.conclusion.ending is not Ending.END_UNTESTABLE:
        return False
    return any(seen.broken_entry for seen in found.evidence.at(found.conclusion.nodes[0]))


def _what_exact_runs_must_show(found: Settled) -> dict[int, tuple[str, bool]]:
    """By node: what to call it, and whether it must fail."""
    space, after, fix = found.space, found.conclusion.after, found.space.span.fix
    assert after is not None
    nodes = {space.problem.bad: ("the bad end", True)} if _must_see_the_bad_end(space) else {}
    nodes[after] = ("it", not fix)
    nodes |= dict.fromkeys(found.conclusion.before, ("its parent", fix))
    return {node: expected for node, expected in nodes.items() if node not in found.evidence.marks}


def _confirm(found: Settled, exact: Variant, loop: Loop) -> CheckResult:
    space, conclusion = found.space, found.conclusion
    assert conclusion.after is not None
    trials = Trials(loop, found.evidence, conclusion.after, f"confirming {space.names[conclusion.after][:9]}: {{arm}}")

    def arm(node: int, who: str) -> Arm:
        return Arm(f"{who}, as reported", space.variant(node).but(shortcuts=(), workload=exact.workload))

    if space.problem.metric and space.base.workload != exact.workload:  # its numbers lie on another scale
        return _compare_anew(space, [arm(conclusion.before[0], "its parent"), arm(conclusion.after, "it")], loop)
    details = []
    for node, (who, fails) in _what_exact_runs_must_show(found).items():
        seen = trials.agrees(arm(node, who), expected=fails)
        details.append(f"{who} {seen}" if seen.broken is not None else f"{who} can't be tested: {seen.why_not}")
        if seen.broken != fails or _is_on_another_level(found.evidence, node, seen.last):
            return CheckResult(_NAME, "contradicted", details[-1])
    return CheckResult(
        _NAME,
        "confirmed",
        f"the other runs were {listed(space.base.shortcuts)}; exactly as given, {'; '.join(details)}",
    )


def _is_on_another_level(evidence: Evidence, node: int, exact: Observation | None) -> bool:
    """Falling on the same side of the line isn't enough: the shortcuts may hide a larger change."""
    scale, advisory = evidence.search.scale, values_at(node, evidence.samples)
    if scale is None or exact is None or exact.value is None or not advisory:
        return False
    allowed = max(_SAME_LEVEL * abs(scale.bad - scale.good), _TIMES_THE_NOISE * scale.noise)
    return abs(exact.value - median(advisory)) > allowed


def _compare_anew(space: CommitSpace, arms: list[Arm], loop: Loop) -> CheckResult:
    """Search the exact parent and culprit as a range of their own."""
    good_first = arms[::-1] if space.span.fix else arms
    pair = LinearSpace(space.rules, good_first, f"{_NAME} {arms[1].variant.source}", "confirming it as reported")
    evidence, conclusion = search(pair, loop)
    if conclusion.ending is Ending.BUDGET:
        raise OutOfBudgetError
    detail = "; ".join(f"{one.label} {evidence.judge.tally(evidence.at(node))}" for node, one in enumerate(good_first))
    return CheckResult(_NAME, "confirmed" if conclusion.ending is Ending.CULPRIT else "contradicted", detail)
