"""What was read from a report, with the words that it came from."""

from dataclasses import dataclass
from typing import Literal

from ..text import printable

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


def quote(text: str, start: int = 0, end: int = 0) -> str:
    """The line of `text` that holds start..end, cut down around them."""
    margin = max(_WORDS - (end - start), 0) // 2
    first = max(start - margin, 0)
    first = text.rfind("\n", first, start) + 1 or first
    line = text[first : first + _WORDS + 1].partition("\n")[0]
    before, after = "…" * (first > 0 and text[first - 1] != "\n"), "…" * (len(line) > _WORDS)
    return printable(before + " ".join(line[:_WORDS].split()) + after)
