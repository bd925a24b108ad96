"""Attempts to prove a culprit innocent, after it has been confirmed against its parent."""

from collections.abc import Callable, Iterator, Sequence

from ..builds.cache import Kind
from ..history.contents import reverted
from ..results import Cause, Check
from ..runners.runner import Job
from .checked import Checked
from .moved_packages import check_environment
from .trials import Arm, CulpritTrials


def cross_examine(trials: CulpritTrials, parents: Sequence[str]) -> list[Checked]:
    checked: list[Checked] = []
    for check in _CHECKS:
        for one in check(trials, parents):
            checked.append(one)
            if one.acquits:
                return checked
    return checked


def _expected_broken(trials: CulpritTrials, sha: str) -> bool:
    return (sha == trials.culprit) != trials.evidence.case.span.fix


def _same_kind_of_build(trials: CulpritTrials, parents: Sequence[str]) -> Iterator[Checked]:
    """A wheel and a source build can behave differently, and then a change of kind looks like a culprit."""
    name, pair = "same kind of build", (trials.culprit, *parents)
    kinds = {sha: {seen.built_from for seen in trials.evidence.at(sha) if seen.built_from} for sha in pair}
    if not any("wheel" in own for own in kinds.values()):
        return
    if all(own == {"wheel"} for own in kinds.values()):
        yield Checked(Check(name=name, state="confirmed", detail="it and its parent both ran from wheels"))
        return
    for sha in (sha for sha in pair if "wheel" in kinds[sha]):
        source = Arm(f"{sha[:9]} from source", Job(sha, "source"))
        found = trials.state_of(source)
        if found.broken == _expected_broken(trials, sha):
            yield Checked(Check(name=name, state="confirmed", detail=f"{sha[:9]} {found} from source too"))
            continue
        causes: tuple[Cause, ...] = ()
        detail = f"{sha[:9]} ran from a wheel, and can't be tested from source: {found.why_not}"
        if found.broken is not None:
            arms = {
                "source": Arm(f"{sha[:9]} from source, again", source.job),
                "wheel": Arm(f"{sha[:9]} from its wheel", Job(sha, "wheels")),
            }
            bad, good = ("source", "wheel") if found.broken else ("wheel", "source")
            differ, on_bad, on_good = trials.differ(arms[bad], arms[good])
            detail = f"the same commit, {sha[:9]}, {on_bad} from {_BUILT[bad]}, and {on_good} from {_BUILT[good]}"
            causes = (Cause(kind="build", name="built_from", good=good, bad=bad),) if differ else ()
        advice = (
            "To compare commits on one kind of build, add `--builds source`. To find the build setting, "
            "use `bisectbot env`.",
        )
        yield Checked(Check(name=name, state="contradicted", detail=detail), True, causes, advice)


def _cold_rebuild(trials: CulpritTrials, parents: Sequence[str]) -> Iterator[Checked]:
    case, name = trials.evidence.case, "cold rebuild"
    if not case.request.cold:
        return
    if not case.bench.recipe.keys(case.parents)[trials.culprit].build:
        yield Checked(Check(name=name, state="skipped", detail="there is no build step"))
        return
    details = []
    for sha in (trials.culprit, *parents):
        found = trials.state_of(Arm(f"{sha[:9]} rebuilt", Job(sha, "source", cold=f"{trials.journal.id}-{sha}")))
        details.append(f"{'it' if sha == trials.culprit else 'its parent'} {found}")
        if found.broken != _expected_broken(trials, sha):
            detail = f"built anew, {sha[:9]} " + (
                f"can't be tested: {found.why_not}" if found.broken is None else str(found)
            )
            advice = (
                "A cached build differs from a new one. Does `build.inputs` list every file that the build reads?",
            )
            yield Checked(Check(name=name, state="contradicted", detail=detail), True, advice=advice)
            return
    yield Checked(Check(name=name, state="confirmed", detail="built anew, " + "; ".join(details)))


def _revert(trials: CulpritTrials, parents: Sequence[str]) -> Iterator[Checked]:
    case, name = trials.evidence.case, "revert"
    end, which = case.span.new, "good" if case.span.fix else "bad"
    if trials.culprit == end:
        return
    if not (sha := reverted(case.bench.repository, trials.culprit, parents[0], end)):
        yield Checked(
            Check(
                name=name,
                state="skipped",
                detail=f"later commits overlap it, so it can't be reverted at the {which} end",
            )
        )
        return
    begun = any(entry.observation.commit == sha for entry in trials.journal.entries)
    unmade = case.bench.unmade({sha: ()})
    without_a_wheel = case.request.builds == "wheels" and not case.bench.recipe.keys({sha: ()})[sha].wheel
    if not begun and (unmade[Kind.BUILD] or unmade[Kind.ENVIRONMENT] or without_a_wheel):
        yield Checked(
            Check(name=name, state="skipped", detail=f"reverting it at the {which} end would take a new build")
        )
        return
    found = trials.state_of(Arm(name, Job(sha, case.request.builds)))
    if found.broken is None:
        yield Checked(
            Check(name=name, state="skipped", detail=f"without it, the {which} end can't be tested: {found.why_not}")
        )
    elif found.broken == case.span.fix:
        yield Checked(Check(name=name, state="confirmed", detail=f"without it, the {which} end {found}"))
    else:
        advice = (f"Reverting it at the {which} end changes nothing, so a later commit has the same effect.",)
        yield Checked(
            Check(name=name, state="contradicted", detail=f"without it, the {which} end {found}"), advice=advice
        )


_BUILT = {"source": "source", "wheel": "its wheel"}
_CHECKS: tuple[Callable[[CulpritTrials, Sequence[str]], Iterator[Checked]], ...] = (
    _same_kind_of_build,
    _cold_rebuild,
    check_environment,
    _revert,
)
