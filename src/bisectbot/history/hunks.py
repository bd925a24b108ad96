"""A commit's change as hunks, any of which can be applied to its parent without the others."""

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from .git import git_paths
from .patches import diff_between
from .repository import Repository

_RANGES = re.compile(rb"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
_INDIVISIBLE = re.compile(rb"^(new file|deleted file|GIT binary patch|index .* 160000$)", re.M)
_ABOUT_THE_FILE = re.compile(rb"^(old mode|rename from)", re.M)


@dataclass(frozen=True, order=True)
class Hunk:
    """As `git diff` shows one. A new, deleted or binary file is one hunk, and so is a change of name or mode."""

    number: int  # its place in the diff
    path: str = field(compare=False)
    old_path: str = field(compare=False)
    header: bytes = field(compare=False, repr=False)  # its file's; empty if the body has its own
    body: bytes = field(compare=False, repr=False)  # empty for a change of name or mode

    def changed(self, sign: str) -> dict[int, str]:
        """The lines that it adds (+) or removes (-), by their numbers in the file that has them."""
        if not (ranges := _RANGES.search(self.body)):
            return {}
        lines = self.body[ranges.start() :].decode(errors="replace").split("\n")[1:]
        of_that_file = enumerate(
            (line for line in lines if line[:1] in (sign, " ")), int(ranges[3 if sign == "+" else 1])
        )
        return {number: line[1:] for number, line in of_that_file if line[0] == sign}

    @property
    def line(self) -> int:
        """Where it starts in the new file."""
        return int(found[3]) if (found := _RANGES.search(self.body)) else 0

    def __str__(self) -> str:
        return f"{self.path}:{self.line}" if self.header and self.body else self.path


def hunks_between(repository: Repository, old: str, new: str) -> list[Hunk]:
    sections = re.split(rb"(?m)^(?=diff --git )", diff_between(repository, old, new, renames=True))[1:]
    # A file that becomes a link has two sections, with the same first line.
    files = (b"".join(same) for _, same in itertools.groupby(sections, lambda text: text.partition(b"\n")[0]))
    hunks: list[Hunk] = []
    for text, (old_path, path) in zip(files, _paths(repository, old, new), strict=True):
        header, *bodies = re.split(rb"(?m)^(?=@@ )", text)
        if _INDIVISIBLE.search(header):
            header, bodies = b"", [text]
        elif _ABOUT_THE_FILE.search(header):
            bodies.insert(0, b"")
        hunks += [Hunk(number, path, old_path, header, body) for number, body in enumerate(bodies, len(hunks))]
    return hunks


def _paths(repository: Repository, old: str, new: str) -> Iterator[tuple[str, str]]:
    options = ["-r", "-z", "--name-status", "--find-renames", "--ignore-submodules=none"]
    fields = iter(git_paths(repository.path, "diff-tree", *options, old, new))
    for status in fields:
        first = next(fields)
        yield first, next(fields) if status.startswith("R") else first


def diff_of(hunks: Iterable[Hunk]) -> bytes:
    parts: list[bytes] = []
    for header, of_one_file in itertools.groupby(sorted(hunks), lambda hunk: hunk.header):
        bodies = [hunk.body for hunk in of_one_file]
        parts += [_header_for(header, bodies), *_renumbered(filter(None, bodies))] if header else bodies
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
