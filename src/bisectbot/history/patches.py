"""Commits that we make in our copy of the repository, by changing another commit.

The same arguments always give the same hash, so a search that resumes finds its runs again.
"""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

from .git import GitFailed, git, git_bytes
from .repository import Repository


def diff_between(repository: Repository, old: str, new: str, context: int = 3, renames: bool = False) -> bytes:
    """As `git apply` takes it, with binary files and submodules."""
    return git_bytes(repository.path, *_diff_tree(context, renames), old, new)


def diff_as_text(repository: Repository, old: str, new: str) -> str:
    """A diff that still applies after a trip through JSON: if it isn't UTF-8, it is given in git's binary form."""
    try:
        return diff_between(repository, old, new, renames=True).decode()
    except UnicodeDecodeError:
        with tempfile.NamedTemporaryFile() as attributes:
            Path(attributes.name).write_text("* -diff\n")
            settings = [f"core.attributesFile={attributes.name}", "core.quotePath=true"]
            diff = git_bytes(repository.path, *_diff_tree(3, True), old, new, settings=settings)
            return diff.decode(errors="replace")


def _diff_tree(context: int, renames: bool) -> list[str]:
    options = ["-p", "--binary", "--full-index", "--ignore-submodules=none", f"-U{context}"]
    return ["diff-tree", *options, "--find-renames" if renames else "--no-renames"]


def applied(repository: Repository, diff: bytes, onto: str, subject: str, merge: bool = True) -> str | None:
    """A child of `onto` with the diff applied. None if it doesn't apply there, or if `onto` has it already.

    With `merge`, a diff that names blobs which we have is merged three ways, and so survives changes to the lines
    around it.
    """
    words = ["apply", "--cached", "--whitespace=nowarn", "--no-ignore-whitespace"]
    if merge:
        words.append("--3way")
    try:
        return _child(repository, onto, subject, words, diff)
    except _RefusedError as error:
        too_old = merge and "--cached" in str(error)  # before 2.32, git merges only in a working tree
        return applied(repository, diff, onto, subject, merge=False) if too_old else None


def with_entry(repository: Repository, onto: str, path: str, object_id: str, subject: str) -> str:
    """`onto`, with another blob for one of its files, or another commit for one of its submodules."""
    mode = repository.git("ls-tree", onto, "--", f":(literal){path}").split()[0]
    return _child(repository, onto, subject, ["update-index", "--cacheinfo", mode, object_id, path]) or onto


def with_entries(repository: Repository, onto: str, entries: Mapping[str, str | None], subject: str) -> str:
    """`onto`, with each of these paths set to "MODE OBJECT", or removed."""
    removal = f"0 {'0' * len(onto)}"
    rows = (f"{entry or removal}\t{path}\0" for path, entry in entries.items())
    feed = os.fsencode("".join(rows))
    return _child(repository, onto, subject, ["update-index", "-z", "--index-info"], feed) or onto


def reverted(repository: Repository, commit: str, parent: str, onto: str) -> str | None:
    """`onto` without the change from `parent` to `commit`, or None if later work overlaps it."""
    return applied(repository, diff_between(repository, commit, parent, context=1), onto, f"Revert {commit}")


class _RefusedError(GitFailed):
    """git wouldn't make the change."""


def _child(repository: Repository, onto: str, subject: str, change: list[str], feed: bytes = b"") -> str | None:
    """`change` is a git command that edits the index. None if it leaves everything as it was."""
    with tempfile.TemporaryDirectory() as scratch:
        date, old_tree = repository.git("log", "-1", "--format=%ct %T", onto).split()
        variables = {"GIT_INDEX_FILE": str(Path(scratch, "index"))}
        for role in ("AUTHOR", "COMMITTER"):
            variables[f"GIT_{role}_NAME"] = "bisectbot"
            variables[f"GIT_{role}_EMAIL"] = "bisectbot@example.invalid"
            variables[f"GIT_{role}_DATE"] = f"@{date} +0000"
        git(repository.path, "read-tree", onto, variables=variables)
        try:
            git_bytes(repository.path, *change, feed=feed, variables=variables)
        except GitFailed as error:
            raise _RefusedError(str(error)) from error
        if (tree := git(repository.path, "write-tree", variables=variables)) == old_tree:
            return None
        words = ["commit-tree", "--no-gpg-sign", "-p", onto, "-m", subject, tree]
        return git(repository.path, *words, variables=variables)
