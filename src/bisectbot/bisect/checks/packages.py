"""A culprit that changes the requirements moves packages too, also ones that it doesn't name. Is one to blame?"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ...engine.linear_space import Arm
from ...engine.narrowing import Narrower
from ...model.results import Cause
from ...text import listed, plural
from .suspect import CheckResult, Suspect


@dataclass(frozen=True)
class _Move:
    name: str
    old: str | None
    new: str | None

    def __str__(self) -> str:
        return f"{self.name} {self.old or 'absent'} to {self.new or 'absent'}"


_Group = tuple[_Move, ...]  # moves that can't be made apart


def check_environment(suspect: Suspect, name: str) -> Iterator[CheckResult]:
    old, new = (suspect.builds.keys_of(suspect.variant(sha)) for sha in (suspect.parents[0], suspect.sha))
    if old.environment != new.environment:
        yield from _MovedPackages(suspect).check(name)


class _MovedPackages:
    def __init__(self, suspect: Suspect) -> None:
        self._suspect, self._trials, self._fix = suspect, suspect.trials, suspect.span.fix
        self._parent, self._culprit = suspect.variant(suspect.parents[0]), suspect.variant(suspect.sha)
        compiled_against = suspect.builds.recipe.project.compiled_against
        old, new = map(self._trials.packages_of, (self._parent, self._culprit))
        names = sorted(name for name in old.keys() | new.keys() if old.get(name) != new.get(name))
        for leader in compiled_against.keys() & names:
            names = [name for name in names if name == leader or not re.fullmatch(compiled_against[leader], name)]
        self._moves = [_Move(name, old.get(name), new.get(name)) for name in names] if old and new else []
        # No pin takes a package away, and one on torch would cost a build. These come with the culprit's requirements.
        self._unpinnable = tuple(move for move in self._moves if move.name in compiled_against or not move.new)
        self._pinnable = [(move,) for move in self._moves if move not in self._unpinnable]

    def check(self, name: str) -> Iterator[CheckResult]:
        if not self._moves:
            return
        crossed = self._trials.state_of(self._arm(frozenset(filter(None, [self._unpinnable, *self._pinnable]))))
        what = f"it moves {plural(len(self._moves), 'package')} ({listed(map(str, self._moves))})"
        if crossed.broken is None or crossed.last is None:
            detail = f"{what}, and its parent's code can't be tested with them: {crossed.why_not}"
            yield CheckResult(name, "skipped", detail)
            return
        detail = f"{what}; with them, its parent's code {crossed}"
        if crossed.broken == self._fix:
            yield CheckResult(name, "confirmed", f"{detail}, so they alone don't do it")
        elif crossed.last.built_from not in {None, *self._suspect.kinds_of_build(self._parent.source)}:
            detail += ", but one ran from a wheel and one from source. `--builds source` tells which matters"
            yield CheckResult(name, "noted", detail)
        else:
            yield CheckResult(name, "noted", detail)
            yield self._blame()

    def _blame(self) -> CheckResult:
        narrower = Narrower(self._trials, self._arm, lambda group: _names([group]), cures=self._fix)
        found = narrower.narrow([[self._unpinnable] if self._unpinnable else [], self._pinnable])
        if not found.proven:
            return CheckResult("its parent's code", "noted", found.proof.detail)
        causes, moves = [], [move for group in found.changes for move in group]
        for move in moves:
            good, bad = (move.new, move.old) if self._fix else (move.old, move.new)
            causes.append(Cause(kind="packages", name=move.name, good=good, bad=bad))
        advice = (
            f"To find the release that makes the difference, give `bisectbot env --rev {self._parent.source[:9]}` "
            "the two versions."
        )
        summary = f"It does so through its environment, by moving {listed(map(str, moves))}."
        return CheckResult(
            "its parent's code", "confirmed", found.proof.detail, False, tuple(causes), (advice,), summary
        )

    def _arm(self, moved: frozenset[_Group]) -> Arm:
        """The parent's code, with these packages as the culprit has them and the others as they were."""
        crossed = self._parent.but(environment=self._culprit.commit)
        if not moved:
            return Arm("its parent", self._parent)
        if len(moved) == len(self._pinnable) + bool(self._unpinnable):
            return Arm("its parent, in its environment", crossed)
        versions = {move.name: move.new if (move,) in moved else move.old for (move,) in self._pinnable}
        pins = self._parent.settings.but(packages=tuple(f"{name}=={own}" for name, own in versions.items() if own))
        variant = crossed if self._unpinnable in moved else self._parent
        return Arm(f"its parent, with its {_names(moved)}", variant.but(settings=pins))


def _names(groups: Iterable[_Group]) -> str:
    return listed(sorted(move.name for group in groups for move in group))
