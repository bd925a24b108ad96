"""What each commit changes: files, functions, words and how many lines."""

import os
import re
import string
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from ...history import hunks
from ...history.git import GitFailed, git_bytes
from ...history.repository import Repository

# Reading the lines takes about two seconds for every 1,000 commits. A longer range gets only the paths.
_MOST_READ_IN_FULL = 5000
_AT_ONCE = 250  # commits, to bound the memory
_READERS = 4  # most of the time is git's
_NOT_CODE = re.compile(r"(^|/)(tests?|docs?|examples|benchmarks)/|\.(md|rst|txt|json)$")
_IN_A_WORD = (string.ascii_letters + string.digits + "_").encode()
_TO_WORDS = bytes(bytes([byte]).lower()[0] if byte in _IN_A_WORD else 32 for byte in range(256))


@dataclass
class Diff:
    files: dict[str, set[str]] = field(default_factory=dict)  # each with its changed functions, where they are known
    lines: int = 0
    words: bytes = b""  # distinct, with spaces between them
    code: list[tuple[str, bytes]] = field(default_factory=list)  # paths and hunks, but for tests and docs
    deleted: list[str] = field(default_factory=list)


def is_code(path: str) -> bool:
    return not _NOT_CODE.search(path)


def word_list(text: bytes) -> list[bytes]:
    return text.translate(_TO_WORDS).split()


def words_in(text: bytes) -> set[bytes]:
    return set(word_list(text))


def read_diffs(repository: Repository, commits: Sequence[str], ignored: Sequence[str] = ()) -> dict[str, Diff]:
    """A merge has an empty one: its branch's commits hold its changes."""
    diffs = {sha: Diff() for sha in commits}
    command = ["diff-tree", "--stdin", "-r", "--raw", "--no-renames"]
    if len(commits) <= _MOST_READ_IN_FULL:
        command += ["--patch", "--unified=0", "--no-ext-diff", "--no-textconv"]
    paths = ["--", *(f":(exclude,literal){path}" for path in ignored)]
    # A short range is shared among the readers too: its commits may be whole releases.
    batch = min(_AT_ONCE, max(1, len(commits) // _READERS))

    def read(start: int) -> dict[str, Diff]:
        feed = "".join(f"{sha}\n" for sha in commits[start : start + batch]).encode()
        try:
            output = git_bytes(repository.path, *command, *paths, feed=feed, settings=settings)
        except GitFailed:  # a partial clone may lack the files, and a search can do without clues
            return {}
        return {sha: _summary(text) for sha, text in hunks.by_commit(output).items()}

    with hunks.naming_functions() as settings, ThreadPoolExecutor(_READERS) as pool:
        for found in pool.map(read, range(0, len(commits), batch)):
            diffs |= found
    return diffs


def _summary(text: bytes) -> Diff:
    """`text` lists one commit's files, and then has their patches unless the range is too long."""
    listing = text.partition(b"\ndiff --git ")[0]
    rows = [line.partition(b"\t") for line in listing.split(b"\n") if line.startswith(b":")]
    paths = [path for _, _, path in rows]
    files: dict[str, set[str]] = {hunks.unquoted(path): set() for path in paths}
    bodies, code = [], []
    for hunk in hunks.parse(text):
        if hunk.body:
            files[hunk.path] |= hunk.functions()
            bodies.append(hunk.body)
            if is_code(hunk.path):
                code.append((hunk.path, hunk.body))
    changes = b"".join(bodies)
    return Diff(
        # Paths are shown and stored, so they must be valid text.
        files={os.fsencode(path).decode(errors="replace"): own for path, own in files.items()},
        lines=changes.count(b"\n") - len(bodies),
        words=b" ".join(words_in(b" ".join([*paths, changes]))),
        code=code,
        deleted=[hunks.unquoted(path) for status, _, path in rows if status.endswith(b"D")],
    )
