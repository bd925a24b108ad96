"""For a package that is a cause: the release at which it became one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from packaging.version import InvalidVersion, Version

from ..builds.cache import Kind
from ..engine.searching import search
from ..engine.trials import Trials
from ..model.results import Check
from ..stats.model import Ending
from ..text import listed, plural
from .differences import Comparison, Difference
from .index import OpenUv, releases_between
from .sides import with_version


@dataclass(frozen=True)
class Boundary:
    checks: tuple[Check, ...] = ()
    narrowed: Difference | None = None  # between the nearest releases that could be told apart
    summary: str = ""


def find_release(
    trials: Trials, comparison: Comparison, package: Difference, others: Sequence[Difference], open_uv: OpenUv
) -> Boundary:
    """The other causes stay in place meanwhile."""
    ends = [others, [*others, package]]
    installed = [trials.packages_of(comparison.variant(changes)) for changes in ends]
    try:  # as resolved, since a side may give a range, or leave the version to the project's requirements
        good, bad = (Version(packages.get(package.name, "")) for packages in installed)
    except InvalidVersion:
        return Boundary()
    if good.public == bad.public:
        return Boundary()
    name = f"releases of {package.name}"
    trials.journal.tell(stage=f"listing the {name}")
    versions = [good, *releases_between(open_uv, package.name, good, bad), bad]
    pins = [with_version(package.bad or package.good or "", str(version)) for version in versions]
    mixtures = [ends[0], *([*others, replace(package, bad=pin)] for pin in pins[1:-1]), ends[1]]
    first, last, confirmed = 0, 1, f"none lies between {good} and {bad}"
    if len(versions) > 2:
        line = comparison.line(mixtures, f"searching {plural(len(versions) - 1, 'release')} of {package.name}")
        line.seconds_each = comparison.catalog.seconds_to_make(
            Kind.BUILD if comparison.rebuilds(package) else Kind.ENVIRONMENT
        )
        line.same_failure_as = trials.space
        evidence, conclusion = search(line, trials.loop)
        if conclusion.ending not in (Ending.CULPRIT, Ending.RANGE) or conclusion.after is None:
            why = "the budget ran out" if conclusion.ending is Ending.BUDGET else "the results fit no single release"
            return Boundary((Check(name=name, state="skipped", detail=f"between {good} and {bad}, {why}"),))
        first, last = conclusion.before[0], conclusion.after
        on_bad, on_good = (evidence.proof(last, node) for node in (last, first))
        confirmed = (
            f"of {len(versions) - 1} from {good} to {bad}, {versions[last]} {on_bad}, "
            f"and {versions[first]} {on_good.removeprefix('fails ')}"
        )
    summary = f"Its {'first' if good < bad else 'last'} bad release is {versions[last]}; {versions[first]} is good."
    if hidden := versions[first + 1 : last]:
        summary = (
            f"Its release {versions[first]} is good and {versions[last]} is bad; "
            f"{listed(map(str, hidden))} can't be tested."
        )
    checks = [Check(name=name, state="confirmed", detail=confirmed)]
    before, after = (trials.packages_of(comparison.variant(mixtures[node])) for node in (first, last))
    if along := [own for own in sorted(before | after) if own != package.name and before.get(own) != after.get(own)]:
        detail = f"it brings other versions of {listed(along, 8)}; pin them on both sides to tell them from it"
        checks.append(Check(name=f"dependencies of {package.name}", state="noted", detail=detail))
    return Boundary(tuple(checks), replace(package, good=pins[first], bad=pins[last]), summary)
