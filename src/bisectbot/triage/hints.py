"""Which probes fit a report, by the hints that each declares."""

import re
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import accumulate

from ..probing.header import Header
from .findings import Finding, quote
from .posts import Post


def fitting_probes(posts: Sequence[Post], probes: Mapping[str, Header]) -> tuple[list[str], list[Finding], list[str]]:
    """The names, best first; the words that matched; and warnings."""
    texts = [post.text + "\n" for post in posts]
    text, ends = "".join(texts), list(accumulate(map(len, texts)))
    lower = text.replace("İ", "I").lower()  # the one letter that grows in lower case
    # Ignoring case makes a search several times slower, and most hints have none to ignore.
    hints = {hint for header in probes.values() for hint in header.hints}
    matches = {hint: re.search(hint, lower, re.M if hint == hint.lower() else re.M | re.I) for hint in hints}
    hits = {
        name: [
            Finding("probe", name, quote(text, *match.span()), bisect_right(ends, match.start()))
            for match in map(matches.get, header.hints)
            if match
        ]
        for name, header in probes.items()
    }

    def score(name: str) -> tuple[int, int]:
        return len(hits[name]), sum(hit.post == 0 for hit in hits[name])

    ranked = sorted((name for name in hits if hits[name]), key=score, reverse=True)
    # One hint among many is a passing mention, and counts only if it is in the report and nothing fits better.
    sure = [name for name in ranked if len(hits[name]) >= min(2, len(probes[name].hints))]
    names = sure or [name for name in ranked if hits[name][0].post == 0]
    warnings = []
    if not names:
        warnings.append("No probe fits this report. `bisectbot probes new NAME` starts one.")
    elif not sure:
        warnings.append(f"Only one hint points to {names[0]}. Check it with `bisectbot probes show {names[0]}`.")
    if len(names) > 1 and score(names[0]) == score(names[1]):
        warnings.append(f"The probes {names[0]} and {names[1]} fit equally well.")
    return names, [hit for name in names for hit in hits[name]], warnings
