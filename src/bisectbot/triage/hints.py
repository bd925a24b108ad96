"""The probes that were written for one bug, and whose declared symptoms and hints a report has."""

import re
from collections.abc import Iterator, Mapping, Sequence

from ..probe.header import Header
from .findings import ReportFinding, found_in
from .posts import Post


def fitting_probes(posts: Sequence[Post], probes: Mapping[str, Header]) -> dict[str, list[ReportFinding]]:
    """The words that matched, by name. The probe with most of them comes first."""
    own = [post for post in posts if post.may_be_by_reporter]
    fitting = {}
    for name, header in probes.items():
        symptoms = list(_matches(name, header.symptoms, own))
        if header.symptoms and not symptoms:
            continue
        hints = list(_matches(name, header.hints, posts))
        # With no symptom to go on, one hint among several is a passing mention.
        if (symptoms or hints) and len(hints) >= min(1 if symptoms else 2, len(header.hints)):
            fitting[name] = [*symptoms, *hints]
    return dict(sorted(fitting.items(), key=lambda pair: -len(pair[1])))


def _matches(name: str, patterns: Sequence[str], posts: Sequence[Post]) -> Iterator[ReportFinding]:
    for pattern in patterns:
        for post in posts:
            if found := re.search(pattern, post.text, re.M | re.I):
                yield found_in(post, "probe", name, found)
                break
