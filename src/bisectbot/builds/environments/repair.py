"""Requirements that can't all be met: meet what can be met, take the nearest release for the rest, never move torch.

uv's explanation says which requirements stand in the way. Those are loosened, step by step, until there is a solution.
Each is then put back as written if that works after all, and otherwise narrowed to the nearest release that does.
"""

import bisect
import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from ...errors import MachineFault
from ...model.repairs import Repair
from ...system import faults
from . import explanations
from .lines import applies, name_of, never, parsed, with_specifier
from .releases import list_releases, nearest_first, versions_named
from .resolver import Answer, NoUploadTimes, ResolverInput, solve
from .uv_runner import Uv

# Native code is compiled against it, and behaves by it. Another torch would make it another commit.
NEVER_MOVED = "torch"
_LACKING = "the index has no such release for this machine"


class Unresolvable(Exception):
    pass


@dataclass(frozen=True)
class _Unmet:
    requirement: Requirement
    inherited: bool  # it is another package's requirement, and not one of the project's lines
    reason: str = field(default="it contradicts another requirement", compare=False)

    @property
    def name(self) -> str:
        return name_of(self.requirement.name)


_Changes = Mapping[_Unmet, str | None]  # the specifier to use in its place. None leaves the package out.


@dataclass(frozen=True)
class Repaired:
    question: ResolverInput  # which has a solution
    repairs: tuple[Repair, ...]


class Repairer:
    def __init__(
        self, uv: Uv, other_indexes: Sequence[str] = (), may_ask_them: bool = True, held: Sequence[str] = ()
    ) -> None:
        """`other_indexes` are those that the requirements name. They are asked only for what uv's own index lacks.

        The packages in `held` never move, as torch doesn't.
        """
        self._held = {NEVER_MOVED, *held}
        self.solve = functools.cache(functools.partial(solve, uv))
        self._list = functools.cache(functools.partial(list_releases, uv))
        self._other_indexes, self._may_ask_them = other_indexes, may_ask_them
        self._question, self._own = ResolverInput("", ()), list[Requirement]()  # of the repair that is under way
        self._unbuildable: dict[str, str] = {}
        self.blames_python = False  # another Python may need fewer repairs

    def repair(self, question: ResolverInput, unbuildable: Mapping[str, str] | None = None) -> Repaired:
        """`unbuildable` has the version of each package whose source is known not to build here."""
        self._unbuildable = dict(unbuildable or {})
        self._question = replace(question, wheels_only=question.wheels_only.union(self._unbuildable))
        own = (parsed(line) for line in (*question.lines, *question.constraints) if applies(line, question.python))
        self._own = [requirement for requirement in own if requirement]
        changes: dict[_Unmet, str | None] = {}
        while not (answer := self._solve(changes)).ok:
            self.blames_python |= explanations.blames_python(answer.explanation)
            before = self._question
            looser = self._loosen(answer.explanation, changes)
            if not looser and self._question == before:
                raise Unresolvable(answer.explanation)
            changes |= looser
        # The project's own lines have the first claim to be met.
        for unmet in sorted(changes, key=lambda unmet: unmet.inherited):
            rest = {other: specifier for other, specifier in changes.items() if other != unmet}
            if self._solve(rest).ok:
                changes = rest
        for unmet in changes:
            changes[unmet] = self._nearest_that_works(unmet, changes)
        return Repaired(self._changed(changes), tuple(dict.fromkeys(self._repairs(changes))))

    def _loosen(self, explanation: str, changes: _Changes) -> _Changes:
        """The smallest step that may get past this explanation. It can also be a change of `self._question`."""
        if failed := explanations.failed_build(explanation):
            self._unbuildable[failed[0]] = failed[1]
            self._question = replace(self._question, wheels_only=self._question.wheels_only | {failed[0]})
            return {}
        # A package of the same name in the index may be someone else's, so a lost URL has no nearest release.
        url = explanations.failed_url(explanation)
        lost = [one for one in self._own if one.url and (one.url in explanation or (url and _same(one, url)))]
        if lost or url:
            found = [_Unmet(one, not lost, "it can't be fetched or built") for one in lost or filter(None, [url])]
            return {unmet: None for unmet in found if unmet not in changes and unmet.name not in self._held}

        names = explanations.names_in(explanation, {name_of(one.name) for one in self._own} | {u.name for u in changes})
        own = [_Unmet(one, False) for name in names for one in self._own if name_of(one.name) == name]
        inherited = [_Unmet(one, True) for one in explanations.dependencies_in(explanation)]
        suspects = [one for one in dict.fromkeys([*own, *inherited]) if one not in changes and not one.requirement.url]
        before = self._question
        if (lacking := dict(self._replace_lacking(suspects))) or self._question != before:
            return lacking

        movable = [one for one in dict.fromkeys([*changes, *own]) if one.name in names and one.name not in self._held]
        widest = {one: _span(self._candidates(one)) for one in movable if changes.get(one, "") is not None}
        wider = {one: span for one, span in widest.items() if span and changes.get(one) != span}
        return wider or dict.fromkeys(widest)

    def _replace_lacking(self, suspects: Sequence[_Unmet]) -> Iterator[tuple[_Unmet, str | None]]:
        for suspect in suspects:
            line = with_specifier(suspect.requirement.name, str(suspect.requirement.specifier))
            answer = self.solve(self._alone(line))
            if answer.ok or self._take_from_another_index(line):
                continue
            why = "it needs another Python" if explanations.blames_python(answer.explanation) else _LACKING
            unmet = replace(suspect, reason=why)
            candidates, unknown = self._candidates(unmet), explanations.is_unknown(unmet.name, answer.explanation)
            if unmet.name in self._held:
                if candidates:
                    yield unmet, _span(candidates[:1])
                elif not unmet.inherited:
                    raise Unresolvable(answer.explanation)
            elif unknown and not (unmet.inherited or self._other_indexes):
                # Most likely this is the wrong index, and an environment without the package would only hide that.
                raise Unresolvable(answer.explanation)
            else:
                yield unmet, _span(candidates[:1])

    def _alone(self, line: str) -> ResolverInput:
        own_index = tuple(pair for pair in self._question.extra_indexes if pair[0] == name_of(line))
        return replace(self._question.alone(line), extra_indexes=own_index)

    def _take_from_another_index(self, line: str) -> bool:
        name = name_of(line)
        for url in self._other_indexes if self._may_ask_them and name not in dict(self._question.extra_indexes) else ():
            question = replace(self._question, extra_indexes=((name, url),))
            try:
                try:
                    found = self.solve(question.alone(line)).ok
                except NoUploadTimes:
                    question = replace(question, undated=question.undated | {name})
                    found = self.solve(question.alone(line)).ok
            except MachineFault as fault:
                if not str(fault).startswith(faults.NETWORK[0]):
                    raise
                continue  # as on a machine that can reach only its mirror
            if found:
                self._question = replace(question, extra_indexes=(*self._question.extra_indexes, (name, url)))
                return True
        return False

    def _candidates(self, unmet: _Unmet) -> list[Version]:
        """The releases that could stand in for it, nearest first."""
        name, wanted = unmet.name, unmet.requirement.specifier
        anchors = [Version(self._unbuildable[name])] if name in self._unbuildable else versions_named(wanted)
        prereleases = any(anchor.is_prerelease for anchor in anchors)
        dated = self._question.alone(name)
        releases = self._releases(name, prereleases)
        if name in self._held:  # only another build of the same release, as 2.4.0 is of 2.4.0+cpu
            return [one for one in releases if one.public in {anchor.public for anchor in anchors if anchor.local}]
        if unmet.requirement.url:
            return []
        if releases and dated.as_of and not self._list(replace(dated, wheels_only=frozenset()), prereleases):
            # All that it had by then is gone, so the name may have changed hands. Trust only a series that goes on.
            releases = [release for release in releases if anchors and release >= min(anchors)]
        return nearest_first(releases, wanted, anchors)

    def _releases(self, name: str, prereleases: bool) -> list[Version]:
        """Of any date. Those with a wheel, if it has any: building the others' sources could take hours."""
        undated = replace(self._question.alone(name), as_of=None)
        return self._list(self._with_wheels(name), prereleases) or self._list(undated, prereleases)

    def _nearest_that_works(self, unmet: _Unmet, changes: _Changes) -> str | None:
        def answer(count: int) -> Answer:
            return self._solve({**changes, unmet: _span(candidates[:count])})

        if not (candidates := self._candidates(unmet)):
            return None
        if not answer(1).ok and unmet.name not in answer(len(candidates)).versions:
            return None
        # If one of the nearest few works, then so does one of any larger number. So their count can be bisected.
        known = (answer(1) if answer(1).ok else answer(len(candidates))).versions.get(unmet.name)
        enough = next((count for count, one in enumerate(candidates, 1) if str(one) == known), len(candidates))
        count = bisect.bisect_left(range(enough), True, lo=1, key=lambda count: answer(count).ok)
        used = known if count == enough else answer(count).versions.get(unmet.name)
        return f"=={used}" if used else None

    def _solve(self, changes: _Changes) -> Answer:
        return self.solve(self._changed(changes))

    def _changed(self, changes: _Changes) -> ResolverInput:
        question, names = self._question, {unmet.name for unmet in changes}
        own = {unmet.requirement: specifier for unmet, specifier in changes.items() if not unmet.inherited}

        def rewritten(lines: Sequence[str]) -> Iterator[str]:
            for line in lines:
                if not (requirement := parsed(line)) or requirement not in own:
                    yield line
                elif (specifier := own[requirement]) is not None:
                    yield with_specifier(line, specifier)

        lines = tuple(rewritten(question.lines))
        overrides = {name_of(line): line for line in question.overrides if name_of(line) not in names}
        for unmet, specifier in changes.items():
            if unmet.inherited or unmet.name in map(name_of, question.overrides):
                line = with_specifier(str(unmet.requirement), specifier) if specifier else never(unmet.name)
                overrides[unmet.name] = line
        # An override would also silence the project's own lines on that package.
        silenced = [line for line in lines if name_of(line) in names & overrides.keys() and parsed(line)]
        replaced = {unmet.name for unmet, specifier in changes.items() if specifier}
        wheels = {name for name in replaced if self._list(self._with_wheels(name), False)}
        return replace(
            question,
            lines=lines,
            overrides=tuple(overrides.values()),
            constraints=(*rewritten(question.constraints), *silenced),
            undated=question.undated | names,
            wheels_only=question.wheels_only | wheels,
        )

    def _with_wheels(self, name: str) -> ResolverInput:
        return replace(self._question.alone(name), as_of=None, wheels_only=frozenset([name]))

    def _repairs(self, changes: _Changes) -> Iterator[Repair]:
        versions = self._solve(changes).versions
        for unmet in changes:
            requirement, used = unmet.requirement, versions.get(unmet.name)
            wanted, reason = requirement.url or str(requirement.specifier) or "any", unmet.reason
            if unmet.name in self._unbuildable:
                wanted, reason = f"=={self._unbuildable[unmet.name]}", "its source doesn't build here"
            elif used and not requirement.url and requirement.specifier.contains(used, prereleases=True):
                continue  # only the date had to give way
            yield Repair(name=unmet.name, wanted=wanted, used=used, reason=reason)


def _same(one: Requirement, other: Requirement) -> bool:
    return name_of(one.name) == name_of(other.name)


def _span(releases: Sequence[Version]) -> str | None:
    """A specifier that allows these, and whatever lies between them."""
    if len(releases) <= 1:
        return f"=={releases[0]}" if releases else None
    return str(SpecifierSet(f">={min(releases).public},<={max(releases).public}"))
