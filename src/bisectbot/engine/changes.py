"""A change that can be laid over any commit: a fix that is carried along, or a revert."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..history.patches import applied, diff_between
from ..history.repository import Repository
from ..variants import Patch, Variant


@dataclass(frozen=True)
class Change:
    name: str
    diff: bytes


def revert_of(repository: Repository, commit: str, parent: str) -> Change:
    return Change(f"revert of {commit[:9]}", diff_between(repository, commit, parent, context=1))


def patched(repository: Repository, variant: Variant, changes: Sequence[Change]) -> Variant:
    """With each of the changes that it lacks and that applies to it."""
    for change in changes:
        if result := applied(repository, change.diff, variant.commit, change.name):
            variant = variant.but(patches=(*variant.patches, Patch(name=change.name, result=result)))
    return variant
