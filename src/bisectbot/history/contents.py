"""A fingerprint of some paths' content at each of many commits, and commits made from others' content."""

import functools
import hashlib
from collections.abc import Collection, Mapping, Sequence
from itertools import accumulate
from pathlib import Path

from .git import git_bytes, git_paths
from .repository import Repository

Parents = Mapping[str, Sequence[str]]  # parents first; a commit whose first parent is absent stands alone


def fingerprints(repository: Repository, commits: Parents, patterns: Sequence[str]) -> dict[str, str]:
    """Commits get equal fingerprints exactly when they agree on every file under `patterns`.

    A fingerprint is the sum of its files' hashes. So it depends on content alone, yet follows
    from the first parent's by one diff, and a whole range takes one run of git.
    """
    paths = [spec for pattern in patterns for spec in _pathspecs(pattern)]
    diff = ["diff-tree", "-r", "-z", "--raw", "--no-renames", "--no-abbrev", "--ignore-submodules=none"]
    follows = {sha: parents[0] for sha, parents in commits.items() if parents and parents[0] in commits}
    sums: dict[str, int] = {}
    if follows:
        feed = "".join(f"{sha} {parent}\n" for sha, parent in follows.items())
        sums = _changes(git_bytes(repository.path, *diff, "--stdin", "--", *paths, feed=feed.encode()))
    empty_tree = repository.git("hash-object", "-t", "tree", "--stdin")
    for sha in commits:
        if sha in follows:
            sums[sha] = sums.get(sha, 0) + sums[follows[sha]]
        else:
            sums[sha] = _changes(git_bytes(repository.path, *diff, empty_tree, sha, "--", *paths)).get("", 0)
    return {sha: f"{total:x}" for sha, total in sums.items()}


NO_FILES = "0"


def blobs_at(repository: Repository, commit: str, paths: Collection[str]) -> dict[str, str]:
    """The blob of each of these paths that the commit tracks. A path inside a submodule gets the submodule's commit."""
    tops = frozenset(path.partition("/")[0] for path in paths)
    tree = _tree(repository.path, commit, tops) if tops else {}
    found = {
        path: next(filter(None, map(tree.get, accumulate(path.split("/"), "{}/{}".format))), None) for path in paths
    }
    return {path: blob for path, blob in found.items() if blob}


@functools.lru_cache(maxsize=8)
def _tree(folder: Path, commit: str, tops: frozenset[str]) -> dict[str, str]:
    rows = git_paths(folder, "ls-tree", "-r", "-z", commit, "--", *(f":(literal){top}" for top in tops))
    return {path: about.split()[2] for about, _, path in (row.partition("\t") for row in rows)}


def _pathspecs(pattern: str) -> list[str]:
    # Git's own wildcards let * cross folders. Here that errs on the safe side: more inputs, never fewer.
    return [pattern, pattern.replace("**/", ""), f"{pattern}/*"] if set(pattern) & set("*?[") else [pattern]


def _changes(output: bytes) -> dict[str, int]:
    changes: dict[str, int] = {}
    fields, sha = iter(output.split(b"\0")[:-1]), ""
    for field in fields:
        if not field.startswith(b":"):
            sha = field.decode()
            continue
        old_mode, new_mode, old_blob, new_blob, _ = field[1:].split()
        path = next(fields)
        changes[sha] = changes.get(sha, 0) + _number(path, new_mode, new_blob) - _number(path, old_mode, old_blob)
    return changes


def _number(path: bytes, mode: bytes, blob: bytes) -> int:
    return int.from_bytes(hashlib.sha256(mode + blob + path).digest()[:16]) if int(mode) else 0
