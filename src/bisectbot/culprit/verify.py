"""Attempts to prove a suspect innocent, after it has been confirmed against its parent."""

from collections.abc import Iterator

from ..builds.cache import Kind
from ..engine.line import Arm
from ..engine.loop import OutOfBudgetError
from ..history.patches import reverted
from ..results import Cause
from ..variants import Patch
from .packages import check_environment
from .suspect import CheckResult, Suspect

_ONE_KIND = "To compare commits on one kind of build, add `--builds source`. `bisectbot env` finds the build setting."
_STALE = "A cached build differs from a new one. Does `build.inputs` list every file that the build reads?"


def verify(suspect: Suspect) -> Iterator[CheckResult]:
    checks = {
        "same kind of build": _same_kind_of_build,
        "cold rebuild": _cold_rebuild,
        "its environment": check_environment,
        "revert": _revert,
    }
    for name, check in checks.items():
        try:
            for found in check(suspect, name):
                yield found
                if found.acquits:
                    return
        except OutOfBudgetError:
            yield CheckResult(name, "skipped", "the budget ran out")


def _same_kind_of_build(suspect: Suspect, name: str) -> Iterator[CheckResult]:
    """A wheel and a source build can behave differently, and then a change of kind looks like a culprit."""
    kinds = {sha: suspect.kinds_of_build(sha) for sha in (suspect.sha, *suspect.parents)}
    if all(own == {"wheel"} for own in kinds.values()):
        yield CheckResult(name, "confirmed", "it and its parent both ran from wheels")
        return
    for sha in (sha for sha in kinds if "wheel" in kinds[sha]):
        source = Arm(f"{sha[:9]} from source", suspect.variant(sha).but(builds="source"))
        found = suspect.trials.state_of(source)
        if found.broken == suspect.should_fail(sha):
            yield CheckResult(name, "confirmed", f"{sha[:9]} {found} from source too")
        elif found.broken is None:
            detail = f"{sha[:9]} ran from a wheel, and can't be tested from source: {found.why_not}"
            yield CheckResult(name, "contradicted", detail, acquits=True, advice=(_ONE_KIND,))
        else:
            arms = {"source": source, "wheel": Arm(f"{sha[:9]} from its wheel", source.variant.but(builds="wheels"))}
            bad, good = ("source", "wheel") if found.broken else ("wheel", "source")
            differ, on_bad, on_good = suspect.trials.differ(arms[bad], arms[good])
            built = {"source": "source", "wheel": "its wheel"}
            detail = f"the same commit, {sha[:9]}, {on_bad} from {built[bad]}, and {on_good} from {built[good]}"
            causes = (Cause(kind="build", name="built_from", good=good, bad=bad),) * differ
            yield CheckResult(name, "contradicted", detail, acquits=True, causes=causes, advice=(_ONE_KIND,))


def _cold_rebuild(suspect: Suspect, name: str) -> Iterator[CheckResult]:
    if not suspect.space.request.cold:
        return
    if not suspect.bench.keys_of(suspect.variant(suspect.sha)).build:
        yield CheckResult(name, "skipped", "there is no build step")
        return
    details = []
    for sha in (suspect.sha, *suspect.parents):
        anew = suspect.variant(sha).but(builds="source", cold=f"{suspect.trials.journal.id}-{sha}")
        found = suspect.trials.state_of(Arm(f"{sha[:9]} rebuilt", anew))
        details.append(f"{'it' if sha == suspect.sha else 'its parent'} {found}")
        if found.broken != suspect.should_fail(sha):
            went = f"can't be tested: {found.why_not}" if found.broken is None else found
            yield CheckResult(name, "contradicted", f"built anew, {sha[:9]} {went}", acquits=True, advice=(_STALE,))
            return
    yield CheckResult(name, "confirmed", "built anew, " + "; ".join(details))


def _revert(suspect: Suspect, name: str) -> Iterator[CheckResult]:
    span, bench, newest = suspect.span, suspect.bench, suspect.variant(suspect.span.new)
    end = "the good end" if span.fix else "the bad end"
    if suspect.sha == span.new:
        return
    if not (sha := reverted(bench.repository, suspect.sha, suspect.parents[0], newest.commit)):
        yield CheckResult(name, "skipped", f"later commits overlap it, so it can't be reverted at {end}")
        return
    variant = newest.but(patches=(*newest.patches, Patch(name=f"revert of {suspect.sha[:9]}", result=sha)))
    without_a_wheel = variant.builds == "wheels" and not bench.keys_of(variant).wheel
    if not suspect.trials.has_run(variant) and (
        bench.unmade(variant) & {Kind.BUILD, Kind.ENVIRONMENT} or without_a_wheel
    ):
        yield CheckResult(name, "skipped", f"reverting it at {end} would take a new build")
        return
    found = suspect.trials.state_of(Arm(name, variant))
    if found.broken is None:
        yield CheckResult(name, "skipped", f"without it, {end} can't be tested: {found.why_not}")
    elif found.broken == span.fix:
        yield CheckResult(name, "confirmed", f"without it, {end} {found}")
    else:
        advice = f"Reverting it at {end} changes nothing, so a later commit has the same effect."
        yield CheckResult(name, "contradicted", f"without it, {end} {found}", advice=(advice,))
