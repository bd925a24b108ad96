"""The ways to undo a commit at a later one, from the most faithful to the most desperate."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ..history.patches import applied, diff_between
from ..history.repository import Repository
from ..history.steps import in_steps
from ..history.transplants import Transplant, Way, transplant, without_later_work
from ..model.variants import Patch, Variant

WHOLE, OVERWRITING = Way(), Way(overwrite=True)
_IN_STEPS = Way(overwrite=True, keep_names=True, in_steps=True)
_MOST_SINGLE_FILES = 3
_MOST_FILES_IN_STEPS = 40  # it works the change out dozens of times, which takes minutes for a thousand files


@dataclass(frozen=True)
class Undoing:
    variant: Variant
    way: Way
    made: Transplant

    @property
    def is_exact(self) -> bool:
        """The whole change is gone, and nothing else."""
        return self.is_complete and not self.made.overwritten

    @property
    def is_complete(self) -> bool:
        return self.way in (WHOLE, OVERWRITING) and not self.made.left_out

    def __str__(self) -> str:
        """To follow "without"."""
        if self.way.paths is not None and len(self.way.paths) == 1:
            return f"its change to {min(self.way.paths)}"
        if self.way.in_steps:
            return "the lines that its changes have become"
        if self.way.keep_names:
            return "its changes to existing code"
        if self.way.paths is not None:
            return "its changes to Python"
        if self.made.overwritten:
            return "it and the later edits of its lines"
        return "those of its hunks that still apply" if self.made.left_out else "it"


@functools.lru_cache(maxsize=256)  # every rehearsal of the checks asks again
def undone(repository: Repository, commit: str, parent: str, onto: str, way: Way) -> Transplant:
    subject = f"revert of {commit}"
    if way.in_steps:
        return in_steps(repository, commit, parent, onto, subject, way)
    if way in (WHOLE, OVERWRITING):
        diff = diff_between(repository, commit, parent, context=1)
        if plain := applied(repository, diff, onto, subject):
            return Transplant(plain)
    return transplant(repository, commit, parent, onto, subject, way)


def undoing(repository: Repository, commit: str, parent: str, at: Variant, way: Way) -> Undoing:
    """Its variant is `at` itself if there is nothing to undo there."""
    made = undone(repository, commit, parent, at.commit, way)
    if made.commit == at.commit:
        return Undoing(at, way, made)
    patch = Patch(name=f"revert of {commit}", result=made.commit)
    return Undoing(at.but(patches=(*at.patches, patch)), way, made)


def control_of(repository: Repository, commit: str, parent: str, at: Variant, way: Way) -> Variant | None:
    """With the commit's change kept, and only those later edits taken away that its undoing overwrites.

    None if that can't be made.
    """
    name = f"revert of the edits after {commit}"
    if way.in_steps:
        without_both = undone(repository, commit, parent, at.commit, way).commit
        again = transplant(repository, parent, commit, without_both, name, WHOLE)
        if again.left_out:
            return None
        result = again.commit
    else:
        result = without_later_work(repository, commit, parent, at.commit, name, way)
    if result == at.commit:
        return at
    return at.but(patches=(*at.patches, Patch(name=name, result=result)))


def undoings(
    repository: Repository, commit: str, parent: str, at: Variant, changed: Sequence[str], likely: Sequence[str]
) -> Iterator[Undoing]:
    """Each is made only when it is asked for. Of the commit's `changed` files, `likely` may hold the guilty hunks."""
    is_wide = likely and len(changed) > _MOST_FILES_IN_STEPS
    stepwise = replace(_IN_STEPS, paths=frozenset(likely[:_MOST_FILES_IN_STEPS])) if is_wide else _IN_STEPS
    ways = [WHOLE, OVERWRITING, Way(keep_names=True), Way(overwrite=True, keep_names=True), stepwise]
    singles = [frozenset([path]) for path in likely[:_MOST_SINGLE_FILES]]
    ways += [Way(overwrite=True, keep_names=True, paths=paths) for paths in singles]
    seen = set()
    for way in ways:
        found = undoing(repository, commit, parent, at, way)
        # The commits have one parent, subject and date, so equal trees give equal hashes.
        if found.variant not in seen and (found.variant != at or found.is_exact):
            seen.add(found.variant)
            yield found
