"""What each commit changes: files, functions, words and how many lines."""

import re
import string
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from ...history.git import GitFailed, git_bytes
from ...history.repository import Repository

TOP_LEVEL = "<module>"  # as Python names it
# Reading the lines takes about two seconds for every 1,000 commits. A longer range gets only the paths.
_MOST_READ_IN_FULL = 5000
_AT_ONCE = 250  # commits, to bound the memory
_READERS = 4  # most of the time is git's
_DRIVERS = b"*.py diff=python\n*.rs diff=rust\n*.go diff=golang\n"
_IN_A_WORD = (string.ascii_letters + string.digits + "_").encode()
_TO_WORDS = bytes(bytes([byte]).lower()[0] if byte in _IN_A_WORD else 32 for byte in range(256))
_COMMIT = re.compile(rb"\n([0-9a-f]{40,64})(?=\n)")
_PATH = re.compile(rb'\n:\d[^\t\n]*\t"?([^\n"]*)')
_CONTEXT = re.compile(rb"@@ (?:[^\n(]*?(\w+) ?\(|\s*class )")
_DEFINITION = re.compile(rb"\n[-+][ \t]*(?:async )?def (\w+)")
_UNINDENTED = re.compile(rb"\n[-+](?!def |async |class )[A-Za-z_@]")


@dataclass
class Diff:
    files: dict[str, set[str]] = field(default_factory=dict)  # each with its changed functions, where they are known
    lines: int = 0
    words: bytes = b""  # distinct, with spaces between them


def words_in(text: bytes) -> set[bytes]:
    return set(text.translate(_TO_WORDS).split())


def read_diffs(repository: Repository, commits: Sequence[str], ignored: Sequence[str] = ()) -> dict[str, Diff]:
    """A merge has an empty one: its branch's commits hold its changes."""
    diffs = {sha: Diff() for sha in commits}
    command = ["diff-tree", "--stdin", "-r", "--raw", "--no-renames"]
    lines = ["--patch", "--unified=0", "--no-ext-diff", "--no-textconv"] * (len(commits) <= _MOST_READ_IN_FULL)
    paths = ["--", *(f":(exclude,literal){path}" for path in ignored)]
    # A short range is shared among the readers too: its commits may be whole releases.
    batch = min(_AT_ONCE, max(1, len(commits) // _READERS))

    def read(start: int) -> dict[str, Diff]:
        feed = "".join(f"{sha}\n" for sha in commits[start : start + batch]).encode()
        settings = [f"core.attributesFile={attributes.name}", "core.bigFileThreshold=1m"]
        try:
            output = git_bytes(repository.path, *command, *lines, *paths, feed=feed, settings=settings)
        except GitFailed:  # a partial clone may lack the files, and a search can do without clues
            return {}
        _, *pieces = _COMMIT.split(b"\n" + output.removesuffix(b"\n"))
        return {sha.decode(): _parse(text) for sha, text in zip(pieces[::2], pieces[1::2], strict=True)}

    with tempfile.NamedTemporaryFile(buffering=0) as attributes, ThreadPoolExecutor(_READERS) as pool:
        attributes.write(_DRIVERS)
        for found in pool.map(read, range(0, len(commits), batch)):
            diffs |= found
    return diffs


def _parse(text: bytes) -> Diff:
    listing, *patches = text.split(b"\ndiff --git ")
    paths = _PATH.findall(listing)
    diff, words = Diff({path.decode(errors="replace"): set() for path in paths}), words_in(b" ".join(paths))
    for patch in patches:
        head, *hunks = patch.split(b"\n@@ ")
        path = head.partition(b"\n")[0].rpartition(b" b/")[2].decode(errors="replace")
        functions = diff.files.get(path, set())
        for hunk in hunks:
            diff.lines += hunk.count(b"\n")
            if b"def " in hunk:  # far quicker than the pattern, and most hunks have none
                functions.update(name.decode() for name in _DEFINITION.findall(hunk))
            around = _CONTEXT.search(hunk.partition(b"\n")[0])
            if around and around[1] and b"@@ class " not in around[0]:
                functions.add(around[1].decode())
                if not _UNINDENTED.search(hunk):
                    continue
            functions.add(TOP_LEVEL)
        words |= words_in(b" ".join(hunks))
    diff.words = b" ".join(words)
    return diff
