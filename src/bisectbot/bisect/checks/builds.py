"""Was it this commit's build? A difference between two builds can look like a difference between two commits."""

from collections.abc import Iterator

from ...engine.linear_space import Arm
from ...engine.loop import Jobs
from ...model.results import Cause
from ...model.variants import Job, Purpose, Variant
from ...text import listed
from .suspect import CheckResult, Suspect

# The proof's passes were on a build that may be stale, so these alone stand between a flaky bug and a wrong name.
_SURE_IT_PASSES = 0.999
_ONE_KIND = "To compare commits on one kind of build, add `--builds source`. `bisectbot env` finds the build setting."
_STALE = "A cached build differs from a new one. Does `build.inputs` list every file that the build reads?"
_MIXED = "The shared cache holds builds of different compilers. Search again without it, with `--fresh`."


def check_own_builds(suspect: Suspect, name: str) -> Iterator[CheckResult]:
    """Commits that agree on `build.inputs` share the build of whichever came first. If that list lacks a file, the
    build is stale: a change to the file shows late, and a commit that needs the change fails though it is sound."""
    if not shares_builds(suspect):
        return
    exact = suspect.space.base.settings.but(build_each_commit=True)
    for sha in suspect.pair_that_ran:
        variant = suspect.variant(sha).but(settings=exact)
        if _had_its_own_build(suspect, sha, variant):
            continue
        arm, fails = Arm(f"{sha[:9]} on its own build", variant), suspect.should_fail(sha)
        if fails:
            found = suspect.trials.state_of(arm, expected=True)
        else:
            found = suspect.trials.state_of(arm, max(suspect.trials.confidence, _SURE_IT_PASSES))
        if found.broken != fails:
            went = f"can't be tested ({found.why_not})" if found.broken is None else found
            yield again_with_own_builds(suspect, name, f"on a build made at exactly that commit, {sha[:9]} {went}")
            return
    if suspect.pair_that_ran:
        shas = listed(sha[:9] for sha in suspect.pair_that_ran)
        yield CheckResult(name, "confirmed", f"builds made at exactly {shas} change nothing")


def shares_builds(suspect: Suspect) -> bool:
    base, build = suspect.space.base, suspect.builds.config.build
    return bool(build and build.inputs) and base.builds != "none" and not base.settings.build_each_commit


def again_with_own_builds(suspect: Suspect, name: str, why: str) -> CheckResult:
    space = suspect.space
    base = space.base.but(settings=space.base.settings.but(build_each_commit=True))
    detail = f"{why}. So from then on each commit was built"
    return CheckResult(name, "noted", detail, search_again=space.over(space.span, base=base))


def _had_its_own_build(suspect: Suspect, sha: str, exact: Variant) -> bool:
    """Whether its runs had a build that was made at this commit, or the very same files. That takes no run."""
    runs = suspect.evidence.at(suspect.space.nodes[sha])
    if any("build" in seen.made for seen in runs):
        return True
    shared = {seen.outputs for seen in runs if seen.probe_log}
    if len(shared) != 1 or None in shared:
        return False
    journal = suspect.trials.journal

    def decide(running: Jobs) -> Job | set[str | None] | None:
        if own := {entry.observation.outputs for entry in journal.entries if entry.variant == exact}:
            return own
        journal.tell(stage=f"checking {suspect.sha[:9]}: a build of {sha[:9]}", seconds_to_go=None)
        purpose = Purpose(kind="prepare", label="its own build")
        return None if running else suspect.evidence.job(exact, purpose, build_only=True)

    return shared == suspect.trials.loop.run(decide, suspect.trials.judge)


def check_kind_of_build(suspect: Suspect, name: str) -> Iterator[CheckResult]:
    """A wheel and a source build can behave differently, and then a change of kind looks like a culprit."""
    kinds = {sha: suspect.kinds_of_build(sha) for sha in suspect.pair_that_ran}
    if all(own == {"wheel"} for own in kinds.values()):
        if len(kinds) > len(suspect.parents):
            yield CheckResult(name, "confirmed", "it and its parent both ran from wheels")
        return
    # Libraries that the compiled side has in common with this one are taken from there, so both run the same files.
    beside = next((sha for sha in kinds if kinds[sha] == {"source"}), None)
    for sha in (sha for sha in kinds if "wheel" in kinds[sha]):
        source = Arm(f"{sha[:9]} from source", suspect.variant(sha).but(builds="source", beside=beside))
        found = suspect.trials.state_of(source)
        if found.broken == suspect.should_fail(sha):
            yield CheckResult(name, "confirmed", f"{sha[:9]} {found} from source too")
        elif found.broken is None:
            detail = f"{sha[:9]} ran from a wheel, and can't be tested from source: {found.why_not}"
            yield CheckResult(name, "contradicted", detail, acquits=True, advice=(_ONE_KIND,))
        else:
            arms = {
                "source": source,
                "wheel": Arm(f"{sha[:9]} from its wheel", suspect.variant(sha).but(builds="wheels")),
            }
            bad, good = ("source", "wheel") if found.broken else ("wheel", "source")
            confidence, on_bad, on_good = suspect.trials.differ(arms[bad], arms[good])
            built = {"source": "source", "wheel": "its wheel"}
            detail = f"the same commit, {sha[:9]}, {on_bad} from {built[bad]}, and {on_good} from {built[good]}"
            causes = (Cause(kind="build", name="built_from", good=good, bad=bad),) * bool(confidence)
            yield CheckResult(
                name, "contradicted", detail, acquits=True, causes=causes, advice=(_ONE_KIND,), confidence=confidence
            )


def check_cold_rebuild(suspect: Suspect, name: str) -> Iterator[CheckResult]:
    """Asked for by --cold, and needed where a shared cache gave the two sides builds of different compilers."""
    runs = (seen for sha in (suspect.sha, *suspect.parents) for seen in suspect.evidence.at(suspect.space.nodes[sha]))
    compilers = {(seen.machine.get("nvcc"), seen.machine["compiler"]) for seen in runs if "compiler" in seen.machine}
    if not suspect.space.request.cold and len(compilers) < 2:
        return
    if not suspect.builds.keys_of(suspect.variant(suspect.sha)).build:
        yield CheckResult(name, "skipped", "there is no build step")
        return
    details = []
    for sha in suspect.pair_that_ran:
        anew = suspect.variant(sha).but(builds="source", cold=f"{suspect.trials.journal.id}-{sha}")
        found = suspect.trials.state_of(Arm(f"{sha[:9]} rebuilt", anew))
        details.append(f"{'it' if sha == suspect.sha else 'its parent'} {found}")
        if found.broken != suspect.should_fail(sha):
            advice = _MIXED if len(compilers) > 1 else _STALE
            went = f"can't be tested: {found.why_not}" if found.broken is None else found
            yield CheckResult(name, "contradicted", f"built anew, {sha[:9]} {went}", acquits=True, advice=(advice,))
            return
    yield CheckResult(name, "confirmed", "built anew, " + "; ".join(details))
