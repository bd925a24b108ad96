"""From what people claim to the good and bad versions, the most trusted first."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from packaging.version import Version

from ..text import listed
from .claims import VersionClaim, blames_an_unnumbered_version, claims_in, reports_the_bug
from .cues import AS_WELL, OTHER_VERSION
from .findings import Kind, ReportFinding
from .mentions import release_number
from .posts import MOST_POSTS, Post
from .sentences import Role

_GOOD, _BAD = ("good", "older"), ("bad", "newer", "shown")
_UNNUMBERED = Version("999")
_CAME_WITH = re.compile(r"\b(?:since|regression in) (?:vllm )?v?\d", re.I)
Votes = dict[str, list[VersionClaim]]  # by revision


@dataclass(frozen=True)
class Versions:
    good: list[str]
    bad: list[str]
    warnings: list[str]
    findings: list[ReportFinding]


def versions_in(posts: Sequence[Post]) -> Versions:
    claims, unread = claims_in(posts)
    by_post = groupby(sorted(claims, key=lambda claim: claim.post.number), lambda claim: claim.post.number)
    claims = [claim for _, own in by_post for claim in _with_the_version_in_use(_without_stray_verdicts(list(own)))]
    good, bad = _votes(claims, _GOOD), _votes(claims, _BAD)
    # A report that speaks of an upgrade or a regression is about two versions.
    about_two = any(OTHER_VERSION.search(line.lower()) for line in posts[0].prose)
    warnings = _settle_disputes(good, bad, about_two)
    if not good and (oldest := _oldest_without_a_verdict(claims, bad, about_two)):
        claims[claims.index(oldest)] = replace(oldest, role="good")
        good = {oldest.revision: [oldest]}

    worst = sorted(bad, key=lambda revision: _trust(bad[revision]), reverse=True)
    failing = sorted(filter(None, map(release_number, bad)))
    surrounded = [revision for revision in good if failing and failing[0] < _number(revision) < failing[-1]]

    def rank(revision: str) -> tuple[object, ...]:
        older = not failing or _number(revision) < failing[0]
        # Of the versions before the bug the newest leaves least to search, and of those after it the oldest.
        nearness = _number(revision).release if older else tuple(-part for part in _number(revision).release)
        return revision not in surrounded, older, _trust(good[revision])[:3], nearness, _number(revision)

    best = sorted(good, key=rank, reverse=True)
    # Of the versions that the report itself saw fail, the first after the good one leaves least to search.
    seen = [revision for revision in worst if any(claim.post.number == 0 for claim in bad[revision])]
    later = [revision for revision in seen if best and is_older(best[0], revision)]
    if later:
        worst.sort(key=lambda revision: revision != min(later, key=_number))
    if surrounded:
        warnings.append(
            f"Contradiction: {listed(surrounded)} is said to work, yet the older {failing[0]} and the newer "
            f"{failing[-1]} are said to fail. The bug may be intermittent, or there may be two."
        )
    if best and worst and release_number(worst[0]) and _number(best[0]) > _number(worst[0]):
        warnings.append(f"The good version, {best[0]}, is newer than the bad one, so the search finds the fix.")
    if unread or len(posts) > MOST_POSTS:
        warnings.append("The thread is so long that its end wasn't read for versions.")
    findings = [ReportFinding(_kind(claim), claim.revision, claim.words, claim.post.number) for claim in claims]
    return Versions(best, worst, warnings, findings)


def _without_stray_verdicts(claims: Sequence[VersionClaim]) -> list[VersionClaim]:
    """A report is full of words of trouble, and some land beside the old version that it is compared with.

    So the oldest of a post's versions is bad only if the post insists on it, and has no newer one as good.
    """
    numbers = {number for claim in claims if claim.role != "unsure" and (number := release_number(claim.revision))}
    numbers |= {_UNNUMBERED} if numbers and blames_an_unnumbered_version(claims[0].post) else set()
    good = {_number(claim.revision) for claim in claims if claim.role in _GOOD}
    if len(numbers) < 2 or max(numbers) in good:  # if the newest works, the post is about a fix
        return list(claims)
    oldest = [claim for claim in claims if _number(claim.revision) == min(numbers)]
    insists = any(claim.role == "shown" or (claim.role in ("bad", "named") and claim.insists) for claim in oldest)
    if insists and not any(number > min(numbers) for number in good):
        return list(claims)
    roles: dict[str, Role] = {"bad": "unsure", "named": "baseline"} if _UNNUMBERED in numbers else {"bad": "unsure"}
    return [replace(claim, role=roles.get(claim.role, claim.role)) if claim in oldest else claim for claim in claims]


def _with_the_version_in_use(claims: Sequence[VersionClaim]) -> Iterator[VersionClaim]:
    """A post about the bug was written on the newest version that it shows or, failing that, names."""
    judged = {claim.revision for claim in claims if claim.role in ("good", "bad", "older", "newer", "baseline")}
    shown = [claim.revision for claim in claims if claim.role == "shown" and claim.revision not in judged]
    named = [claim.revision for claim in claims if claim.role == "named" and claim.revision not in judged]
    # People often run collect_env after going back from the version that fails.
    failing = [
        claim.revision for claim in claims if claim.role in ("bad", "newer") and not AS_WELL.search(claim.words.lower())
    ]
    shown = [revision for revision in shown if not any(is_older(revision, other) for other in failing)]
    has_bad = any(claim.role in ("bad", "newer") for claim in claims)
    in_use = max(shown or ([] if has_bad else named), key=_number, default=None)
    if not reports_the_bug(claims[0].post):
        in_use = None
    for claim in claims:
        if claim.role in ("shown", "named") and claim.revision == in_use:
            yield replace(claim, role="shown")
        elif claim.role == "shown" and not (claim.post.number == 0 and claim.revision in judged):
            yield replace(claim, role="named")
        else:
            yield claim


def _settle_disputes(good: Votes, bad: Votes, about_two: bool) -> list[str]:
    """Takes each version that is said both to work and to fail from one side or both. Returns warnings."""
    warnings = []
    reported = [revision for revision, claims in bad.items() if any(claim.post.by_reporter for claim in claims)]
    for revision in [revision for revision in good if revision in bad]:
        said_to_fail = any(claim.role != "shown" for claim in bad[revision])
        has_newer = any(other != revision and not is_older(other, revision) for other in reported)
        # People often run collect_env after going back to the version that works.
        if any(claim.post.number == 0 for claim in good[revision]) and (has_newer or (about_two and not said_to_fail)):
            del bad[revision]
            outcome = "The report has it as the good end, which the search tests first." * said_to_fail
        else:
            del good[revision]
            outcome = "It isn't taken as good."
            if not any(claim.post.number == 0 for claim in bad[revision]):
                del bad[revision]
        if outcome:
            warnings.append(f"Contradiction: {revision} is said both to work and to fail. {outcome}")
    return warnings


def _oldest_without_a_verdict(claims: Sequence[VersionClaim], bad: Votes, about_two: bool) -> VersionClaim | None:
    """A regression between two versions has the older as good. The search tests both ends anyway."""
    # If the title says when the bug came, the trouble that an older version has is another one.
    is_dated = any(claim.post.number == 0 and _CAME_WITH.search(claim.post.title) for claim in claims)
    doubts = ("good", "bad") if is_dated else ("good", "bad", "unsure")
    doubted = {claim.revision for claim in claims if claim.role in doubts}
    found = [
        claim
        for claim in claims
        if claim.post.number == 0 and claim.revision not in bad and claim.revision not in doubted
        if claim.role == "baseline" or (about_two and any(is_older(claim.revision, other) for other in bad))
        if not any(is_older(other, claim.revision) for other in bad)
    ]
    return min(found, key=lambda claim: _number(claim.revision), default=None)


def _votes(claims: Iterable[VersionClaim], roles: Sequence[str]) -> Votes:
    found: Votes = {}
    for claim in claims:
        if claim.role in roles:
            found.setdefault(claim.revision, []).append(claim)
    return found


def _trust(claims: Sequence[VersionClaim]) -> tuple[bool, bool, int, int]:
    """The report's own word, then its author's, then the number of people who agree, and of ways it is said."""
    return (
        any(claim.post.number == 0 for claim in claims),
        any(claim.post.by_reporter for claim in claims),
        len({claim.post.author for claim in claims}),
        len({claim.role for claim in claims}) + any(claim.role == "shown" for claim in claims),
    )


def _kind(claim: VersionClaim) -> Kind:
    return "good" if claim.role in _GOOD else "bad" if claim.role in _BAD else "unsure"


def _number(revision: str) -> Version:
    """A commit's place among the releases is unknown, so it sorts first."""
    return release_number(revision) or Version("0")


def is_older(revision: str, other: str) -> bool:
    return Version("0") < _number(revision) < _number(other)
