"""What was read from a report, with the words that it came from."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from ..text import printable
from .posts import Post

Kind = Literal[
    "good", "bad", "unsure", "suspect", "gpu", "model", "setting", "client", "test", "build", "error", "probe"
]
_WORDS = 160


@dataclass(frozen=True)
class ReportFinding:
    kind: Kind
    value: str
    words: str  # a stranger's text: escape it wherever it is shown
    post: int  # 0 is the report itself, 1 its first comment


def found_in(post: Post, kind: Kind, value: str, match: re.Match[str]) -> ReportFinding:
    return ReportFinding(kind, value, quote(match.string, *match.span()), post.number)


def first_in(posts: Iterable[Post], pattern: str, kind: Kind, value: str) -> ReportFinding | None:
    searched = ((post, re.search(pattern, post.text, re.M | re.I)) for post in posts)
    return next((found_in(post, kind, value, match) for post, match in searched if match), None)


def quote(text: str, start: int = 0, end: int = 0) -> str:
    """The line of `text` that holds start..end, cut down around them."""
    margin = max(_WORDS - (end - start), 0) // 2
    first = max(start - margin, 0)
    first = text.rfind("\n", first, start) + 1 or first
    line = text[first : first + _WORDS + 1].partition("\n")[0]
    before = "…" if first > 0 and text[first - 1] != "\n" else ""
    after = "…" if len(line) > _WORDS else ""
    return printable(before + " ".join(line[:_WORDS].split()) + after)
