"""Which probes fit a report, by the symptoms and hints that each declares."""

import re
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import accumulate

from ..probe.header import Header
from .findings import ReportFinding, quote
from .posts import Post


def fitting_probes(
    posts: Sequence[Post], probes: Mapping[str, Header], has_error: bool
) -> tuple[list[str], list[ReportFinding], list[str]]:
    """The names, best first; the words that matched; and warnings."""
    texts = [post.text + "\n" for post in posts]
    text, ends = "".join(texts), list(accumulate(map(len, texts)))
    lower = text.replace("İ", "I").lower()  # the one letter that grows in lower case
    title = posts[0].title

    def hits_of(name: str, patterns: Sequence[str]) -> list[ReportFinding]:
        # Ignoring case makes a search several times slower, and most patterns have none to ignore.
        matches = (re.search(one, lower, re.M if one == one.lower() else re.M | re.I) for one in patterns)
        return [
            ReportFinding("probe", name, quote(text, *one.span()), bisect_right(ends, one.start()))
            for one in matches
            if one
        ]

    hits, scores, sure = {}, {}, []
    for name, header in probes.items():
        symptoms = [hit for hit in hits_of(name, header.symptoms) if posts[hit.post].may_be_by_reporter]
        in_title = any(re.search(symptom, title, re.I) for symptom in header.symptoms)
        # Someone who reports an error may mention in passing that it is slow, too.
        if header.symptoms and (not symptoms or (header.metric and has_error and not in_title)):
            continue
        hints = hits_of(name, header.hints)
        if (found := [*symptoms, *hints]) and (hints or not header.hints):
            past_the_tag = any(
                re.search(symptom, title.partition("]")[2] or title, re.I) for symptom in header.symptoms
            )
            hits[name], scores[name] = found, (past_the_tag, len(found), sum(hit.post == 0 for hit in found))
            sure += [name] * bool(symptoms or len(hints) >= min(2, len(header.hints)))

    ranked = sorted(hits, key=lambda name: scores[name], reverse=True)
    # One hint among many is a passing mention, and counts only if it is in the report and nothing fits better.
    names = [name for name in ranked if name in sure] or [name for name in ranked if hits[name][0].post == 0]
    warnings = []
    if names and not sure:
        warnings.append(f"Only one hint points to {names[0]}. Check it with `bisectbot probes show {names[0]}`.")
    rivals = [name for name in names if not probes[name].client]
    if len(rivals) > 1 and scores[rivals[0]] == scores[rivals[1]]:
        warnings.append(f"The probes {rivals[0]} and {rivals[1]} fit equally well.")
    return names, [hit for name in names for hit in hits[name]], warnings
