"""Commits that we make in our copy of the repository, by applying a diff to another commit."""

import tempfile
from pathlib import Path

from .git import GitFailed, git, git_bytes
from .repository import Repository


def diff_between(repository: Repository, old: str, new: str, context: int = 3) -> bytes:
    """As `git apply` takes it, with binary files and submodules."""
    options = ["-p", "--binary", "--full-index", "--ignore-submodules=none", f"-U{context}"]
    return git_bytes(repository.path, "diff-tree", *options, old, new)


def applied(repository: Repository, diff: bytes, onto: str, subject: str, merge: bool = True) -> str | None:
    """A child of `onto` with the diff applied. None if it doesn't apply there, or if `onto` has it already.

    The same arguments always give the same hash, so a search that resumes finds its runs again. With `merge`, a diff
    that names blobs which we have is merged three ways, and so survives changes to the lines around it.
    """
    with tempfile.TemporaryDirectory() as scratch:
        date, old_tree = repository.git("log", "-1", "--format=%ct %T", onto).split()
        variables = {"GIT_INDEX_FILE": str(Path(scratch, "index"))}
        for role in ("AUTHOR", "COMMITTER"):
            variables[f"GIT_{role}_NAME"] = "bisectbot"
            variables[f"GIT_{role}_EMAIL"] = "bisectbot@example.invalid"
            variables[f"GIT_{role}_DATE"] = f"@{date} +0000"
        git(repository.path, "read-tree", onto, variables=variables)
        try:
            words = ["apply", "--cached", "--whitespace=nowarn", "--no-ignore-whitespace", *["--3way"] * merge]
            git_bytes(repository.path, *words, feed=diff, variables=variables)
        except GitFailed as error:
            too_old = merge and "--cached" in str(error)  # before 2.32, git merges only in a working tree
            return applied(repository, diff, onto, subject, merge=False) if too_old else None
        if (tree := git(repository.path, "write-tree", variables=variables)) == old_tree:
            return None
        return git(
            repository.path, "commit-tree", "--no-gpg-sign", "-p", onto, "-m", subject, tree, variables=variables
        )


def reverted(repository: Repository, commit: str, parent: str, onto: str) -> str | None:
    """`onto` without the change from `parent` to `commit`, or None if later work overlaps it."""
    return applied(repository, diff_between(repository, commit, parent, context=1), onto, f"Revert {commit}")


def picked(repository: Repository, commit: str, parent: str, onto: str) -> str | None:
    """`onto` with the change from `parent` to `commit`, as `git cherry-pick` would make it."""
    return applied(repository, diff_between(repository, parent, commit), onto, f"Apply {commit}")
