"""The probes that were written for one bug, and whose declared symptoms and hints a report has."""

from collections.abc import Mapping, Sequence

from ..probe.header import Header
from .findings import ReportFinding, first_in
from .posts import Post


def fitting_probes(posts: Sequence[Post], probes: Mapping[str, Header]) -> dict[str, list[ReportFinding]]:
    """The words that matched, by name. The probe with most of them comes first."""
    own = [post for post in posts if post.may_be_by_reporter]
    fitting = {}
    for name, header in probes.items():
        symptoms = [found for pattern in header.symptoms if (found := first_in(own, pattern, "probe", name))]
        if header.symptoms and not symptoms:
            continue
        hints = [found for pattern in header.hints if (found := first_in(posts, pattern, "probe", name))]
        # With no symptom to go on, one hint among several is a passing mention.
        if (symptoms or hints) and len(hints) >= min(1 if symptoms else 2, len(header.hints)):
            fitting[name] = [*symptoms, *hints]
    return dict(sorted(fitting.items(), key=lambda pair: -len(pair[1])))
