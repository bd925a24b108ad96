"""Read git's diffs as hunks, and write any choice of those as a diff again.

This is the only parser of diffs. It keeps bytes, since a hunk must apply exactly as it was, and it
only cuts the text up: lines are looked at when they are asked for. A plan reads megabytes of diffs.
"""

import itertools
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from .patches import diff_between
from .repository import Repository

TOP_LEVEL = "<module>"  # as Python names it
LARGE_FILES_ARE_BINARY = "core.bigFileThreshold=1m"
_DRIVERS = b"*.py diff=python\n*.rs diff=rust\n*.go diff=golang\n"
_COMMIT = re.compile(rb"\n([0-9a-f]{40,64})(?=\n)")
_RANGES = re.compile(rb"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
_RENAME = re.compile(rb"\nrename from (.*)\nrename to (.*)")
_INDIVISIBLE = re.compile(rb"^(new file|deleted file|GIT binary patch|index .* 160000$)", re.M)
_ABOUT_THE_FILE = re.compile(rb"^(old mode|rename from)", re.M)
_HEADING = re.compile(rb"@@ [^@]*@@ (?!class )[^\n(]*?(\w+) ?\(")
_DEFINITION = re.compile(rb"\n[-+][ \t]*(?:async )?def (\w+)")
_UNINDENTED = re.compile(rb"\n[-+](?!def |async |class )[A-Za-z_@]")


class Hunk(NamedTuple):
    """As `git diff` shows one. A change that has no lines, as to a binary file, has an empty body."""

    number: int  # its place in the diff
    path: str
    old_path: str
    header: bytes  # its file's; empty if the body has its own
    body: bytes

    def changed(self, sign: str) -> dict[int, str]:
        """The lines that it adds (+) or removes (-), by their numbers in the file that has them."""
        return self._lines(sign, in_the_old_file=sign == "-")

    def context(self) -> dict[int, str]:
        """The lines that it leaves as they are, by their numbers in the new file."""
        return self._lines(" ", in_the_old_file=False)

    def _lines(self, sign: str, in_the_old_file: bool) -> dict[int, str]:
        ranges = _RANGES.search(self.body)
        if not ranges:
            return {}
        start, own_sign = (ranges[1], "-") if in_the_old_file else (ranges[3], "+")
        lines = self.body[ranges.start() :].decode(errors="replace").split("\n")[1:]
        of_that_file = [line for line in lines if line[:1] in (own_sign, " ")]
        numbered = enumerate(of_that_file, int(start))
        return {number: line[1:] for number, line in numbered if line[0] == sign}

    @property
    def line(self) -> int:
        """Where it starts in the new file."""
        ranges = _RANGES.search(self.body)
        return int(ranges[3]) if ranges else 0

    @property
    def function(self) -> str:
        """The function in which it starts, as git's heading names it. Exact only with no context lines."""
        heading = _HEADING.match(self.body)
        return heading[1].decode() if heading else TOP_LEVEL

    def functions(self) -> set[str]:
        """The function in which it starts, and those of Python's definitions that it changes."""
        found = {self.function}
        if b"def " in self.body:  # far quicker than the pattern, and most hunks have none
            found.update(name.decode() for name in _DEFINITION.findall(self.body))
        if TOP_LEVEL not in found and _UNINDENTED.search(self.body):
            found.add(TOP_LEVEL)
        return found

    def __str__(self) -> str:
        return f"{self.path}:{self.line}" if self.header and self.body else self.path


@contextmanager
def naming_functions() -> Iterator[list[str]]:
    """git's settings for reading many diffs: headings name methods too, and large files count as binary."""
    with tempfile.NamedTemporaryFile(buffering=0) as attributes:
        attributes.write(_DRIVERS)
        yield [f"core.attributesFile={attributes.name}", LARGE_FILES_ARE_BINARY]


def by_commit(output: bytes) -> dict[str, bytes]:
    """Cut up the diffs of many commits, each of which follows a line with only its hash."""
    _, *pieces = _COMMIT.split(b"\n" + output)
    return {sha.decode(): diff for sha, diff in zip(pieces[::2], pieces[1::2], strict=True)}


def parse(diff: bytes) -> list[Hunk]:
    """Whatever comes before the first file is passed over."""
    hunks: list[Hunk] = []
    for section in (b"\n" + diff.removesuffix(b"\n")).split(b"\ndiff --git ")[1:]:
        head, *pieces = section.split(b"\n@@ ")
        old_path, path = _paths(head)
        header = b"diff --git %b\n" % head
        for body in [b"@@ %b\n" % piece for piece in pieces] or [b""]:
            hunks.append(Hunk(len(hunks), path, old_path, header, body))
    return hunks


def _paths(head: bytes) -> tuple[str, str]:
    if renamed := _RENAME.search(head):
        return unquoted(renamed[1]), unquoted(renamed[2])
    # The line is "a/PATH b/PATH". A path may hold " b/" itself, so cut it in the middle.
    names = head.partition(b"\n")[0]
    path = unquoted(names[: len(names) // 2]).removeprefix("a/")
    return path, path


def unquoted(path: bytes) -> str:
    """git writes a path that has unusual characters as a C string."""
    if path.startswith(b'"'):
        path = path[1:-1].decode("unicode_escape").encode("latin-1")
    return os.fsdecode(path)


def hunks_between(repository: Repository, old: str, new: str, context: int = 3) -> list[Hunk]:
    """Any of these applies without the others.

    A new, deleted or binary file is one hunk, and so is a change of name or mode.
    """
    hunks: list[Hunk] = []
    parsed = parse(diff_between(repository, old, new, context, renames=True))
    for _, group in itertools.groupby(parsed, lambda hunk: hunk.path):
        own = list(group)
        first = own[0]
        if _INDIVISIBLE.search(first.header):  # a file that becomes a link is deleted, and then new
            text = b"".join(hunk.header + hunk.body for hunk in own)
            own = [first._replace(header=b"", body=text)]
        elif _ABOUT_THE_FILE.search(first.header) and first.body:
            own.insert(0, first._replace(body=b""))
        hunks += own
    return [hunk._replace(number=number) for number, hunk in enumerate(hunks)]


def diff_of(hunks: Iterable[Hunk]) -> bytes:
    parts: list[bytes] = []
    for header, of_one_file in itertools.groupby(sorted(hunks), lambda hunk: hunk.header):
        bodies = [hunk.body for hunk in of_one_file]
        if header:
            bodies = [_header_for(header, bodies), *_renumbered(filter(None, bodies))]
        parts += bodies
    return b"".join(parts)


def _header_for(header: bytes, bodies: list[bytes]) -> bytes:
    about_the_file, _, names = re.sub(rb"(?m)^index .*\n", b"", header).partition(b"\n--- ")
    if not bodies[0]:
        return about_the_file.rstrip(b"\n") + (b"\n--- " + names if bodies[1:] else b"\n")
    old = names.partition(b"\n")[0]  # as git quotes it
    new = old.replace(b"a/", b"b/", 1)
    return b"diff --git %b %b\n--- %b\n+++ %b\n" % (old.rstrip(b"\t"), new.rstrip(b"\t"), old, new)


def _renumbered(bodies: Iterable[bytes]) -> Iterator[bytes]:
    """git looks for a hunk nearest to its new line, so where lines repeat, a stale number would misplace it."""
    shift = 0
    for body in bodies:
        ranges = _RANGES.match(body)
        assert ranges
        start, old_count, _, new_count = (int(number or 1) for number in ranges.groups())
        new_start = start + shift + (not old_count) - (not new_count)
        yield b"@@ -%d,%d +%d,%d @@%b" % (start, old_count, new_start, new_count, body[ranges.end() :])
        shift += new_count - old_count
