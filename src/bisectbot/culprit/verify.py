"""Attempts to prove a culprit innocent, after it has been confirmed against its parent."""

from collections.abc import Iterator, Sequence

from ..builds.cache import Kind
from ..engine.trials import Arm, CulpritTrials
from ..history.contents import reverted
from ..results import Cause
from ..runners.runner import Job
from .checked import Checked, checked
from .packages import check_environment

_BUILT = {"source": "source", "wheel": "its wheel"}
_ONE_KIND = "To compare commits on one kind of build, add `--builds source`. `bisectbot env` finds the build setting."
_STALE = "A cached build differs from a new one. Does `build.inputs` list every file that the build reads?"


def cross_examine(trials: CulpritTrials, parents: Sequence[str]) -> Iterator[Checked]:
    for check in (_same_kind_of_build, _cold_rebuild, check_environment, _revert):
        for one in check(trials, parents):
            yield one
            if one.acquits:
                return


def _expected_broken(trials: CulpritTrials, sha: str) -> bool:
    return (sha == trials.culprit) != trials.evidence.case.span.fix


def _same_kind_of_build(trials: CulpritTrials, parents: Sequence[str]) -> Iterator[Checked]:
    """A wheel and a source build can behave differently, and then a change of kind looks like a culprit."""
    name, pair = "same kind of build", (trials.culprit, *parents)
    kinds = {sha: {seen.built_from for seen in trials.evidence.at(sha) if seen.built_from} for sha in pair}
    if all(own == {"wheel"} for own in kinds.values()):
        yield checked(name, "confirmed", "it and its parent both ran from wheels")
        return
    for sha in (sha for sha in pair if "wheel" in kinds[sha]):
        found = trials.state_of(Arm(f"{sha[:9]} from source", Job(sha, "source")))
        if found.broken == _expected_broken(trials, sha):
            yield checked(name, "confirmed", f"{sha[:9]} {found} from source too")
        elif found.broken is None:
            detail = f"{sha[:9]} ran from a wheel, and can't be tested from source: {found.why_not}"
            yield checked(name, "contradicted", detail, acquits=True, advice=(_ONE_KIND,))
        else:
            detail, causes = _wheel_against_source(trials, sha, source_fails=found.broken)
            yield checked(name, "contradicted", detail, acquits=True, causes=causes, advice=(_ONE_KIND,))


def _wheel_against_source(trials: CulpritTrials, sha: str, source_fails: bool) -> tuple[str, tuple[Cause, ...]]:
    arms = {
        "source": Arm(f"{sha[:9]} from source, again", Job(sha, "source")),
        "wheel": Arm(f"{sha[:9]} from its wheel", Job(sha, "wheels")),
    }
    bad, good = ("source", "wheel") if source_fails else ("wheel", "source")
    differ, on_bad, on_good = trials.differ(arms[bad], arms[good])
    detail = f"the same commit, {sha[:9]}, {on_bad} from {_BUILT[bad]}, and {on_good} from {_BUILT[good]}"
    return detail, (Cause(kind="build", name="built_from", good=good, bad=bad),) if differ else ()


def _cold_rebuild(trials: CulpritTrials, parents: Sequence[str]) -> Iterator[Checked]:
    case, name = trials.evidence.case, "cold rebuild"
    if not case.request.cold:
        return
    if not case.bench.recipe.keys(case.parents)[trials.culprit].build:
        yield checked(name, "skipped", "there is no build step")
        return
    details = []
    for sha in (trials.culprit, *parents):
        found = trials.state_of(Arm(f"{sha[:9]} rebuilt", Job(sha, "source", cold=f"{trials.journal.id}-{sha}")))
        details.append(f"{'it' if sha == trials.culprit else 'its parent'} {found}")
        if found.broken != _expected_broken(trials, sha):
            went = f"can't be tested: {found.why_not}" if found.broken is None else found
            yield checked(name, "contradicted", f"built anew, {sha[:9]} {went}", acquits=True, advice=(_STALE,))
            return
    yield checked(name, "confirmed", "built anew, " + "; ".join(details))


def _revert(trials: CulpritTrials, parents: Sequence[str]) -> Iterator[Checked]:
    case, name = trials.evidence.case, "revert"
    end = "the good end" if case.span.fix else "the bad end"
    if trials.culprit == case.span.new:
        return
    if not (sha := reverted(case.bench.repository, trials.culprit, parents[0], case.span.new)):
        yield checked(name, "skipped", f"later commits overlap it, so it can't be reverted at {end}")
        return
    begun = any(entry.observation.commit == sha for entry in trials.journal.entries)
    unmade = case.bench.unmade({sha: ()})
    without_a_wheel = case.request.builds == "wheels" and not case.bench.recipe.keys({sha: ()})[sha].wheel
    if not begun and (unmade[Kind.BUILD] or unmade[Kind.ENVIRONMENT] or without_a_wheel):
        yield checked(name, "skipped", f"reverting it at {end} would take a new build")
        return
    found = trials.state_of(Arm(name, Job(sha, case.request.builds)))
    if found.broken is None:
        yield checked(name, "skipped", f"without it, {end} can't be tested: {found.why_not}")
    elif found.broken == case.span.fix:
        yield checked(name, "confirmed", f"without it, {end} {found}")
    else:
        advice = f"Reverting it at {end} changes nothing, so a later commit has the same effect."
        yield checked(name, "contradicted", f"without it, {end} {found}", advice=(advice,))
