"""From what people claim to the good and bad ends, the most trusted first."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from packaging.version import Version

from ..ci.issues import CiReport
from ..text import listed
from .claims import VersionClaim, about_an_unnumbered_version, claims_in, reports_the_bug
from .cues import AS_WELL, HEDGE, OTHER_VERSION, Stance, stance_of
from .findings import Kind, ReportFinding, quote
from .mentions import release_number
from .posts import Post

_KINDS: dict[str, Kind] = {"good": "good", "bad": "bad", "shown": "bad"}  # by role
_UNNUMBERED = Version("999")
_CAME_WITH = re.compile(r"\b(?:since|regression in) (?:vllm )?v?\d", re.I)
_MOVED = re.compile(r"upgrad|updat|pull(?:ed|ing)|switch|new(?:er|est)? (?:version|release)")
_DATE = re.compile(r"(?<![\w/.-])20[23]\d-[01]\d-[0-3]\d(?![\w/-]| \d\d:)")
_SINCE = re.compile(r"\b(?:since|after|starting (?:with|from)) (?:pr ?)?(#\d{3,6})\b")
_CLAUSE_END = re.compile(r"[,;]| but | and (?=[a-z])")
Votes = dict[str, list[VersionClaim]]  # by revision


@dataclass
class Ends:
    good: list[str]
    bad: list[str]
    warnings: list[str]
    findings: list[ReportFinding]


def ends_in(posts: Sequence[Post], ci: CiReport) -> Ends:
    """Dates, "since #123" and main count only where no version was found."""
    ends = _versions(posts)
    if ci.is_about_ci and ci.good and ci.bad and not _DATE.match(ci.good[:10]):
        ends.good, ends.bad = [ci.good], [ci.bad]
    for sentence in posts[0].sentences:
        for end, revision in _dates_and_pull_requests(sentence.lower()):
            if not getattr(ends, end) and revision not in ends.good + ends.bad:
                setattr(ends, end, [revision])
                ends.findings.append(ReportFinding(end, revision, quote(sentence), 0))
    if not ends.bad and (ends.good or about_an_unnumbered_version(posts[0])):
        ends.bad = ["main"]
        ends.warnings.append(
            "The report gives no number for the version that fails, so main stands for it. "
            "If the report is old, give its date as `--bad`."
        )
    return ends


def is_older(revision: str, other: str) -> bool:
    return Version("0") < _number(revision) < _number(other)


def _versions(posts: Sequence[Post]) -> Ends:
    claims: list[VersionClaim] = []
    for _, of_one_post in groupby(claims_in(posts), lambda claim: claim.post.number):
        claims += _with_the_version_in_use(_without_stray_verdicts(list(of_one_post)))
    good, bad = _votes(claims, "good"), _votes(claims, "bad")
    # A report that speaks of an upgrade or a regression is about two versions.
    about_two = bool(OTHER_VERSION.search(posts[0].prose.lower()))
    warnings = list(_settle_disputes(good, bad, about_two))
    if not good and (oldest := _oldest_without_a_verdict(claims, bad, about_two)):
        claims[claims.index(oldest)] = replace(oldest, role="good")
        good = {oldest.revision: [oldest]}
        if oldest.role != "baseline":
            warnings.append(f"The report doesn't say that {oldest.revision} works. That is a guess.")
    findings = [
        ReportFinding(_KINDS.get(claim.role, "unsure"), claim.revision, claim.words, claim.post.number)
        for claim in claims
    ]
    best, worst = _in_order(good, bad)
    return Ends(best, worst, [*warnings, *_oddities(best, worst)], findings)


def _in_order(good: Votes, bad: Votes) -> tuple[list[str], list[str]]:
    """By trust, and then so that least is left to search."""
    before = [one for one in good if not any(is_older(other, one) for other in bad)]
    best = sorted(before, key=lambda one: (_trust(good[one]), _number(one)), reverse=True)
    best += sorted((one for one in good if one not in before), key=_number)
    worst = sorted(bad, key=lambda one: (_trust(bad[one]), len({claim.role for claim in bad[one]})), reverse=True)
    later = [one for one in worst if best and is_older(best[0], one) and _in_the_report(bad[one])]
    nearest = min(later, key=_number, default=None)
    return best, sorted(worst, key=lambda one: one != nearest)


def _oddities(good: Sequence[str], bad: Sequence[str]) -> Iterator[str]:
    failing = sorted(filter(None, map(release_number, bad)))
    if surrounded := [one for one in good if failing and failing[0] < _number(one) < failing[-1]]:
        yield (
            f"Contradiction: {listed(surrounded)} is said to work, yet the older {failing[0]} and the newer "
            f"{failing[-1]} are said to fail. The bug may be intermittent, or there may be two."
        )
    if good and bad and is_older(bad[0], good[0]):
        yield f"The good version, {good[0]}, is newer than the bad one, so the search finds the fix."


def _without_stray_verdicts(claims: list[VersionClaim]) -> list[VersionClaim]:
    """A report is full of words of trouble, and some land beside the old version that it is compared with.

    So the oldest of a post's versions is bad only if the post insists on it, and has no newer one as good.
    """
    numbers = {number for claim in claims if claim.role != "unsure" and (number := release_number(claim.revision))}
    # The tag `latest` alone may well be the version that the post names, unless that has an image of its own.
    unnumbered, said = about_an_unnumbered_version(claims[0].post), " ".join(claim.words for claim in claims)
    if any(stance_of(text) or _MOVED.search(text) or "/vllm-openai:" in said for text in unnumbered):
        numbers.add(_UNNUMBERED)
    good = {_number(claim.revision) for claim in claims if claim.role == "good"}
    if len(numbers) < 2 or max(numbers) in good:  # if the newest works, the post is about a fix
        return claims
    first = min(numbers)
    oldest = {claim for claim in claims if _number(claim.revision) == first}
    insists = any(claim.role == "shown" or (claim.role in ("bad", "named") and claim.insists) for claim in oldest)
    if insists and not any(number > first for number in good):
        return claims
    claims = [replace(one, role="unsure") if one in oldest and one.role == "bad" else one for one in claims]
    if _UNNUMBERED in numbers:
        return [replace(one, role="baseline") if one in oldest and one.role == "named" else one for one in claims]
    return claims


def _with_the_version_in_use(claims: Sequence[VersionClaim]) -> Iterator[VersionClaim]:
    """A post about the bug was written on the newest version that it shows or, failing that, names."""
    judged = {claim.revision for claim in claims if claim.role in ("good", "bad", "baseline")}
    shown = [claim.revision for claim in claims if claim.role == "shown" and claim.revision not in judged]
    named = [claim.revision for claim in claims if claim.role == "named" and claim.revision not in judged]
    failing = [claim for claim in claims if claim.role == "bad"]
    # People often run collect_env after going back from the version that fails.
    left = {claim.revision for claim in failing if not AS_WELL.search(claim.words.lower())}
    shown = [revision for revision in shown if not any(is_older(revision, other) for other in left)]
    candidates = shown if shown or failing else named
    in_use = max(candidates, key=_number) if candidates and reports_the_bug(claims[0].post) else None
    for claim in claims:
        if claim.role in ("shown", "named") and claim.revision == in_use:
            yield replace(claim, role="shown")
        elif claim.role == "shown" and not (claim.post.number == 0 and claim.revision in judged):
            yield replace(claim, role="named")
        else:
            yield claim


def _settle_disputes(good: Votes, bad: Votes, about_two: bool) -> Iterator[str]:
    """Takes each version that is said both to work and to fail from one side or both. Gives warnings."""
    reported = [revision for revision, claims in bad.items() if any(claim.post.by_reporter for claim in claims)]
    for revision in [revision for revision in good if revision in bad]:
        warning = f"Contradiction: {revision} is said both to work and to fail."
        said_to_fail = any(claim.role != "shown" for claim in bad[revision])
        has_newer = any(other != revision and not is_older(other, revision) for other in reported)
        if _in_the_report(good[revision]) and (has_newer or (about_two and not said_to_fail)):
            del bad[revision]
            if said_to_fail:
                yield f"{warning} The report has it as the good end, which the search tests first."
        else:
            del good[revision]
            if not _in_the_report(bad[revision]):
                del bad[revision]
            yield f"{warning} It isn't taken as good."


def _oldest_without_a_verdict(claims: Sequence[VersionClaim], bad: Votes, about_two: bool) -> VersionClaim | None:
    """A regression between two versions has the older as good. The search tests both ends anyway."""
    # If the title says when the bug came, the trouble that an older version has is another one.
    is_dated = any(_CAME_WITH.search(claim.post.title) for claim in claims)
    doubts = ("good", "bad") if is_dated else ("good", "bad", "unsure")
    # "It was fine until 0.6.0" is unsure, but casts no doubt on that version.
    unsure = [claim for claim in claims if claim.role == "unsure"]
    praised = {one for one in unsure if "good" in map(stance_of, _CLAUSE_END.split(one.words.lower()))}
    doubted = {*bad, *(claim.revision for claim in claims if claim.role in doubts and claim not in praised)}
    found = [
        claim
        for claim in claims
        if claim.post.number == 0 and claim.revision not in doubted
        if claim.role == "baseline" or (about_two and any(is_older(claim.revision, other) for other in bad))
        if not any(is_older(other, claim.revision) for other in bad)
    ]
    return min(found, key=lambda claim: _number(claim.revision), default=None)


def _dates_and_pull_requests(sentence: str) -> Iterator[tuple[Stance, str]]:
    for clause in _CLAUSE_END.split(sentence):
        dates, since = sorted(_DATE.findall(clause)), _SINCE.search(clause)
        if not (dates or since) or HEDGE.search(clause):
            continue
        stance = stance_of(clause)
        if len(dates) == 2 and stance != "good":  # "between ... and ..."
            yield from (("good", dates[0]), ("bad", dates[1]))
        elif dates and stance:
            yield stance, dates[0]
        elif since and stance != "good":
            yield "bad", since[1]


def _votes(claims: Sequence[VersionClaim], kind: Kind) -> Votes:
    found: Votes = {}
    for claim in claims:
        if _KINDS.get(claim.role) == kind:
            found.setdefault(claim.revision, []).append(claim)
    return found


def _trust(claims: Sequence[VersionClaim]) -> tuple[bool, bool, int]:
    """The report's own word, then its author's, then the number of people who agree."""
    by_reporter = any(claim.post.by_reporter for claim in claims)
    return _in_the_report(claims), by_reporter, len({claim.post.author for claim in claims})


def _in_the_report(claims: Sequence[VersionClaim]) -> bool:
    return any(claim.post.number == 0 for claim in claims)


def _number(revision: str) -> Version:
    """A commit's place among the releases is unknown, so it sorts first."""
    return release_number(revision) or Version("0")
