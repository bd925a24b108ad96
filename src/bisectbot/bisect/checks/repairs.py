"""A repair uses a version that the commit never asked for. If that makes the difference, the commit isn't to blame."""

from collections.abc import Iterator, Mapping

from ...engine.linear_space import Arm
from ...model.repairs import Repair
from ...model.results import Cause
from ...text import listed
from .suspect import CheckResult, Suspect

_Versions = Mapping[str, str | None]


def check_repairs(suspect: Suspect, name: str) -> Iterator[CheckResult]:
    """One of the two runs again with the other's versions of the packages that were repaired differently."""
    culprit, parent = suspect.sha, suspect.parents[0]
    differing = _repairs_at(suspect, culprit) ^ _repairs_at(suspect, parent)
    if not differing:
        return
    versions = {sha: _versions_at(suspect, sha, differing) for sha in (culprit, parent)}
    names = sorted(one for one in versions[culprit] if versions[culprit][one] != versions[parent][one])
    if not names:
        return
    moves = (f"{one} {versions[parent][one] or 'absent'} to {versions[culprit][one] or 'absent'}" for one in names)
    what = f"it and its parent were repaired differently ({listed(moves)})"

    def can_pin(like: str) -> bool:
        """No pin takes a package away or changes the Python, and none may stand in for a URL."""
        special = any(one.name == "python" or "://" in one.wanted for one in differing if one.name in names)
        return not special and all(versions[like][one] for one in names)

    why_not = ""
    for sha, other in sorted([(culprit, parent), (parent, culprit)], key=lambda pair: not can_pin(pair[1])):
        who, whose = ("it", "its parent's") if sha == culprit else ("its parent", "its")
        own = Arm(who, suspect.variant(sha))
        if can_pin(other):
            pins = (*own.variant.settings.packages, *(f"{one}=={versions[other][one]}" for one in names))
            settings = own.variant.settings.but(packages=pins)
            given, variant = f"{whose} {listed(names)}", own.variant.but(settings=settings)
        else:
            given, variant = f"{whose} environment", own.variant.but(environment=suspect.variant(other).commit)
        crossed = Arm(f"{who}, with {given}", variant)
        found = suspect.trials.state_of(crossed)
        if found.broken is None:
            why_not = found.why_not
            continue
        if found.broken == suspect.should_fail(sha):
            yield CheckResult(name, "confirmed", f"{what}; with {given}, {who} {found}, as without")
            return
        confidence, *_ = suspect.trials.differ(*((crossed, own) if found.broken else (own, crossed)))
        good, bad = (versions[sha], versions[other]) if found.broken else (versions[other], versions[sha])
        detail = f"at {suspect.label}, {what}; with {given}, {who} {'fails' if found.broken else 'passes'}"
        causes = _causes(names, good, bad) if confidence and can_pin(other) else ()
        advice = _advice(names, good)
        yield CheckResult(name, "contradicted", detail, True, causes, advice, confidence=confidence * bool(causes))
        return
    yield CheckResult(name, "contradicted", f"{what}, and neither can be tested with the other's: {why_not}", True)


def _repairs_at(suspect: Suspect, sha: str) -> set[Repair]:
    return {repair for seen in suspect.evidence.at(suspect.space.nodes[sha]) for repair in seen.repairs}


def _versions_at(suspect: Suspect, sha: str, differing: set[Repair]) -> _Versions:
    installed = suspect.trials.packages_of(suspect.variant(sha))
    versions = {repair.name: installed.get(repair.name) for repair in differing}
    for repair in (repair for repair in differing if repair.name == "python"):
        versions["python"] = repair.used if repair in _repairs_at(suspect, sha) else repair.wanted
    return versions


def _causes(names: list[str], good: _Versions, bad: _Versions) -> tuple[Cause, ...]:
    return tuple(Cause(kind="packages", name=name, good=good[name], bad=bad[name]) for name in names)


def _advice(names: list[str], good: _Versions) -> tuple[str, ...]:
    pins = ", ".join(f"{name}=={good[name]}" for name in names if good[name] and name != "python")
    return (f"To search with the same versions throughout, add `packages: [{pins}]` to bisectbot.yaml.",) * bool(pins)
