"""Is the suspect still the cause? Its bug may have been fixed since, and the bad end's failure be another commit's."""

from collections.abc import Iterator, Sequence

from ...builds.cache import Kind
from ...engine.linear_space import Arm
from ...engine.searching import search
from ...history.rewrites import Rewrite, most_telling_first, rewrites
from ...model.variants import Variant
from ...stats.model import Ending
from ...text import listed, plural
from ..changes import patched, revert_of
from .suspect import CheckResult, Suspect

# Each costs a run, if the bug is still there. Commits that only come near the change fill up to the second number.
_MOST_TESTED, _MOST_WITH_NEAR_MISSES = 8, 2
_MOST_BUILDS = 2  # for commits that rewrite only a part of the change
_WHOLE_CHANGE = 0.75  # a commit that makes less of a metric's change can't undo it alone


def check_rewrites(suspect: Suspect, name: str) -> Iterator[CheckResult]:
    """Test at each later commit that undoes or rewrites the suspect's change."""
    found = rewrites(suspect.repository, suspect.parents[0], suspect.sha, suspect.span.new)
    chosen, tested, borrowed, builds = _worth_testing(suspect, found), [], 0, 0
    for rewrite in reversed(chosen):  # the latest first, since the search goes on from where the bug was last absent
        if _is_dear(suspect, rewrite) and (stand_in := _stand_in(suspect, rewrite)):
            fails = suspect.should_fail(suspect.sha)
            hint = suspect.trials.state_of(Arm("a later commit", stand_in, borrowed=True), expected=fails).broken
            borrowed += hint == fails
            if hint == fails or (hint is None and (builds := builds + 1) > _MOST_BUILDS):
                continue
        sha, untestable = _first_testable(suspect, rewrite.sha)
        if suspect.has_the_change(sha) is False:
            yield _gone_at(suspect, sha)
            return
        if untestable and rewrite.undoes and suspect.is_named:
            detail = f"{rewrite.sha[:9]} undoes its change and can't be tested, so that may have ended it for a while"
            advice = "Make those commits testable, for example with `--patch`, or read them."
            hidden = (*untestable[1:], sha)
            yield CheckResult(name, "contradicted", detail, acquits=True, advice=(advice,), other_candidates=hidden)
            return
        tested += [] if untestable else [rewrite.sha[:9]]
    does = "passes" if suspect.span.fix else "fails"
    hinted = f"on a borrowed build it still {does} at {plural(borrowed, 'commit')}"
    if tested:
        rest = f"; not tested at {left:,} more" if (left := len(found) - len(tested)) else ""
        detail = f"it still {does} at {listed(tested[::-1])}, where its lines are edited{rest}"
        yield CheckResult(name, "confirmed", detail + f", though {hinted}" * bool(borrowed))
    elif borrowed:
        yield CheckResult(
            name, "skipped", f"{hinted} of the {len(found):,} where its lines are edited, so none was built"
        )


def check_revert(suspect: Suspect, name: str) -> Iterator[CheckResult]:
    """Revert it at the newer end or, if later commits overlap it, just before the one that undoes its change."""
    span = suspect.span
    end = where = "the good end" if span.fix else "the bad end"
    if suspect.sha == span.new:
        return
    if not (variant := _without(suspect, suspect.sha, suspect.parents[0], span.new)):
        later = rewrites(suspect.repository, suspect.parents[0], suspect.sha, span.new)
        last = next((span.parents[one.sha][0] for one in later if one.undoes), suspect.sha)
        worth_trying = last != suspect.sha and not suspect.mark_on(last)
        if not (worth_trying and (variant := _without(suspect, suspect.sha, suspect.parents[0], last))):
            yield CheckResult(name, "skipped", f"later commits overlap it, so it can't be reverted at {end}")
            return
        where = f"{last[:9]}, the last commit that has its change,"
    without_a_wheel = variant.builds == "wheels" and not suspect.builds.keys_of(variant).wheel
    if not suspect.trials.has_run(variant) and (_takes_a_build(suspect, variant) or without_a_wheel):
        yield CheckResult(name, "skipped", f"reverting it at {where} would take a new build")
        return
    found = suspect.trials.state_of(Arm(name, variant), expected=span.fix)
    if found.broken is None:
        yield CheckResult(name, "skipped", f"without it, {where} can't be tested: {found.why_not}")
    elif found.broken == span.fix:
        yield CheckResult(name, "confirmed", f"without it, {where} {found}")
    elif (suspect.share or 1.0) < _WHOLE_CHANGE:
        yield CheckResult(name, "noted", f"without it, {where} {found}, since other commits make the rest")
    else:
        yield _second_cause(suspect, name, f"without it, {where} {found}", is_undone=where != end)


def _second_cause(suspect: Suspect, name: str, detail: str, is_undone: bool) -> CheckResult:
    """A later commit has the same effect. Find it, by searching the later commits with the suspect reverted."""
    revert = revert_of(suspect.repository, suspect.sha, suspect.parents[0])
    space = suspect.space.starting_at(suspect.sha, [revert])
    _, conclusion = search(space, suspect.trials.loop)
    if conclusion.ending not in (Ending.CULPRIT, Ending.RANGE) or conclusion.after is None:
        advice = "A later commit has the same effect, and it wasn't found. The same command goes on with the search."
        return CheckResult(name, "contradicted", detail, acquits=True, advice=(advice,))
    second, before = space.names[conclusion.after], space.names[conclusion.before[0]]
    if suspect.has_the_change(before) is False:
        return _gone_at(suspect, before)
    alone = _without(suspect, second, before, suspect.span.new)
    if is_undone or (alone and suspect.trials.state_of(Arm(name, alone)).broken == suspect.span.fix):
        summary = f"{suspect.label} had the same effect first, but the newer end doesn't owe it to that commit."
        return CheckResult(
            "an earlier cause", "noted", f"{suspect.label}: {detail}", summary=summary, search_again=space
        )
    advice = f"Reverting it alone isn't enough: a later commit, {second[:9]}, has the same effect."
    return CheckResult(name, "noted", f"{detail}, because of {second[:9]}", advice=(advice,))


def _gone_at(suspect: Suspect, sha: str) -> CheckResult:
    did = "fixed it" if suspect.span.fix else "broke it"
    detail = f"{suspect.label} {did} first, but that had ended by {sha[:9]}, so the search went on from there"
    summary = f"{suspect.label} {did} earlier, and that had ended by {sha[:9]}."
    return CheckResult(
        "an earlier cause", "noted", detail, summary=summary, search_again=suspect.space.starting_at(sha)
    )


def _worth_testing(suspect: Suspect, found: Sequence[Rewrite]) -> list[Rewrite]:
    chosen: set[Rewrite] = set()
    builds = 0
    for rewrite in most_telling_first(found):
        if len(chosen) >= (_MOST_TESTED if rewrite.share else _MOST_WITH_NEAR_MISSES):
            break
        if not rewrite.undoes and any(rewrite.comes_just_before(later) for later in chosen):
            continue
        if not _is_dear(suspect, rewrite) or (
            rewrite.share and (_stand_in(suspect, rewrite) or (builds := builds + 1) <= _MOST_BUILDS)
        ):
            chosen.add(rewrite)
    return [one for one in found if one in chosen]


def _is_dear(suspect: Suspect, rewrite: Rewrite) -> bool:
    """One that undoes the change is worth its build."""
    variant = suspect.variant(rewrite.sha)
    return not rewrite.undoes and not suspect.trials.has_run(variant) and _takes_a_build(suspect, variant)


def _stand_in(suspect: Suspect, rewrite: Rewrite) -> Variant | None:
    """A borrowed run tells whether the commit's own build is worth making."""
    return None if suspect.mark_on(rewrite.sha) else suspect.on_a_borrowed_build(rewrite.sha)


def _first_testable(suspect: Suspect, sha: str) -> tuple[str, list[str]]:
    """This commit or, if it can't be tested, the first after it that can, with those in between."""
    if suspect.has_the_change(sha) is not None:
        return sha, []
    words = "rev-list", "--ancestry-path", "--topo-order", "--reverse", f"{sha}..{suspect.span.new}"
    line = [sha, *suspect.repository.git(*words).split()]
    untestable, testable, stride = 0, len(line) - 1, 1
    while testable - untestable > 1:
        middle = min(untestable + stride, (untestable + testable) // 2)
        has = suspect.has_the_change(line[middle])
        if has is False:
            return line[middle], line[:middle]
        untestable, testable, stride = (middle, testable, 2 * stride) if has is None else (untestable, middle, stride)
    return line[testable], line[:testable]


def _without(suspect: Suspect, commit: str, parent: str, at: str) -> Variant | None:
    repository, plain = suspect.repository, suspect.variant(at)
    variant = patched(repository, plain, [revert_of(repository, commit, parent)])
    return None if variant == plain else variant


def _takes_a_build(suspect: Suspect, variant: Variant) -> bool:
    return bool(suspect.builds.unmade(variant) & {Kind.BUILD, Kind.ENVIRONMENT})
