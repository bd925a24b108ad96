"""A diff's lines, as every kind of report shows them."""

from collections.abc import Iterator
from typing import Literal

from ..text import shorten
from .scrubbing import scrub

MOST_HUNKS = 12
TIED = "(the others can't be tested without it)"
LineKind = Literal["added", "removed", "same", "place", "header"]
_KINDS: dict[str, LineKind] = {"+": "added", "-": "removed", "@": "place"}
_ONLY_NAMES_THE_FILE = ("diff --git ", "index ", "--- ", "+++ ")
_LONGEST_LINE = 300


def patch_lines(diff: str) -> Iterator[tuple[LineKind, str]]:
    in_header = True
    for line in diff.removesuffix("\n").split("\n"):
        in_header = line.startswith("diff --git ") or (in_header and not line.startswith("@@ "))
        yield "header" if in_header else _KINDS.get(line[:1], "same"), line


def lines_of(diff: str, most: int = 60, characters: int = 50_000) -> list[tuple[LineKind, str]]:
    """Of one hunk, for reading: scrubbed, and cut to size."""
    text, binary, _ = scrub(diff).partition("\nGIT binary patch\n")
    if binary:
        text += "\nbinary file"
    lines = [
        (kind, shorten(line.removesuffix("\r"), _LONGEST_LINE))
        for kind, line in patch_lines(text)
        if kind != "header" or not line.startswith(_ONLY_NAMES_THE_FILE)
    ]
    for count, (_, line) in enumerate(lines):
        characters -= len(line)
        if count == most or characters < 0:
            return [*lines[:count], ("header", f"… {len(lines) - count:,} more lines")]
    return lines
