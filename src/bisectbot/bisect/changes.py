"""A change that can be laid over any commit: a fix that is carried along, or a revert."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import Mistake
from ..history.git import GitFailed, git_bytes, git_or_none, git_paths
from ..history.patches import applied, diff_between, with_entries
from ..history.pull_requests import Revision, resolve_now
from ..history.repository import Repository
from ..history.transplants import Way
from ..model.variants import Patch, Variant
from ..text import decode, listed, read_bytes
from .undoing import WHOLE, undone

_LARGEST_PATCH = 32_000_000
# A line of the patch's own, not of a file that it changes, as git writes it.
_AS_WRITTEN = re.compile(rb"^(diff --git |--- )[^\r\n\0]*\n", re.M)


@dataclass(frozen=True)
class Change:
    name: str
    diff: bytes = b""
    commit: str | None = None  # that made it; its descendants don't get it again
    only: frozenset[str] | None = None  # the commits that get it, if not all
    undoes: tuple[tuple[str, str], ...] = ()  # in place of a diff: commits, each with its parent
    way: Way | None = None  # to undo as much as can be; by default all of it, or nothing
    files: tuple[tuple[str, str | None], ...] = ()  # in place of a diff: each path's mode and blob

    def laid_over(self, repository: Repository, commit: str) -> str | None:
        """None if it doesn't apply there, or changes nothing. Whole files count as carried everywhere."""
        if self.files:
            return with_entries(repository, commit, dict(self.files), self.name)
        if not self.undoes:
            return applied(repository, self.diff, commit, self.name)
        result = commit
        for sha, parent in self.undoes:
            made = undone(repository, sha, parent, result, self.way or WHOLE)
            if made.left_out and not self.way:
                return None
            result = made.commit
        return None if result == commit else result


def revert_of(*pairs: tuple[str, str], way: Way | None = None) -> Change:
    """Of commits, each with its parent, and the newest first."""
    return Change(f"revert of {', '.join(sha for sha, _ in pairs)}", undoes=pairs, way=way)


def files_of(repository: Repository, commit: str, paths: Sequence[str]) -> Change:
    """These files as that commit has them, or lacks them."""
    entries: dict[str, str | None] = dict.fromkeys(paths)
    for row in git_paths(repository.path, "ls-tree", "-z", commit, "--", *(f":(literal){path}" for path in paths)):
        facts, _, path = row.partition("\t")
        mode, _, blob = facts.split()
        entries[path] = f"{mode} {blob}"
    return Change(f"{listed(paths, 3)} of {commit[:9]}", files=tuple(entries.items()))


def change_of(repository: Repository, commit: str) -> Change:
    if not (parent := repository.commit_id(f"{commit}^")):
        raise Mistake(f"{commit[:12]} has no parent, so it isn't a patch.")
    return Change(commit, diff_between(repository, parent, commit), commit)


def change_of_pull(repository: Repository, pull: Revision) -> Change:
    """All of an open pull request's commits."""
    assert pull.base
    return Change(pull.text, diff_between(repository, pull.base, pull.commit), pull.commit)


def read_change(repository: Repository, text: str, folder: Path) -> Change:
    """From `--patch FILE|REV`."""
    path = folder / Path(text).expanduser()
    if not path.is_file() and path.suffix not in (".patch", ".diff"):
        revision = resolve_now(repository, text)
        return change_of_pull(repository, revision) if revision.base else change_of(repository, revision.commit)
    diff = read_bytes(path, "patch", _LARGEST_PATCH).removeprefix("\ufeff".encode())
    diff = diff if _AS_WRITTEN.search(diff) else decode(diff).encode()  # an editor or a Windows shell saved it
    diff = diff.removesuffix(b"\n") + b"\n"
    try:
        git_bytes(repository.path, "apply", "--numstat", feed=diff)
    except GitFailed as error:
        raise Mistake(f"{text} isn't a patch that git can read: {error}") from error
    return Change(text, diff)


def patched(repository: Repository, variant: Variant, changes: Sequence[Change]) -> Variant:
    """With each of the changes that it lacks and that applies to it."""
    for change in changes:
        if change.only is not None and variant.source not in change.only:
            continue
        ancestry = "merge-base", "--is-ancestor", change.commit or "", variant.source
        if change.commit and git_or_none(repository.path, *ancestry) is not None:
            continue
        if result := change.laid_over(repository, variant.commit):
            variant = variant.but(patches=(*variant.patches, Patch(name=change.name, result=result)))
    return variant
