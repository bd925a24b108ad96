"""From what people claim to the good and bad versions, the most trusted first."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from packaging.version import Version

from .claims import Basis, Claim
from .mentions import release_number

_MOVED_ON = re.compile(
    r"\b(?:(?:latest|newer|new) (?:versions?|vllm|release|image|commit)|(?:on|in|latest|from) main|main branch|nightly|"
    r"upgrad\w+)\b|最新|升级",
    re.I,
)
_MOST_NAMED = 5


@dataclass(frozen=True)
class Versions:
    good: list[str]
    bad: list[str]
    warnings: list[str]


def weigh(claims: Sequence[Claim]) -> Versions:
    good, bad = _by_revision(claims, "good"), _by_revision(claims, "bad")
    disputed = [revision for revision in good if revision in bad]
    for revision in disputed:
        if _only_the_environment(bad[revision], good[revision], has_another=len(bad) > 1):
            del bad[revision]
        else:
            del good[revision]
    disputed = [revision for revision in disputed if revision in bad]
    # Where one person's word stands against another's, neither is taken, unless it is the report's own version.
    for revision in disputed:
        if not any(claim.post.number == 0 for claim in bad[revision]):
            del bad[revision]
    worst = sorted(bad, key=lambda revision: _trust(bad[revision]), reverse=True)
    failing = sorted(filter(None, map(release_number, bad)))
    surrounded = [revision for revision in good if failing and failing[0] < _number(revision) < failing[-1]]

    def standing(revision: str) -> tuple[object, ...]:
        older = not failing or _number(revision) < failing[0]
        # Of the versions before the bug the newest leaves least to search, and of those after it the oldest.
        nearness = _number(revision).release if older else tuple(-part for part in _number(revision).release)
        return revision not in surrounded, older, _trust(good[revision])[:3], nearness, _number(revision)

    best = sorted(good, key=standing, reverse=True)
    warnings = []
    if disputed:
        warnings.append(
            f"Contradiction: {_listed(disputed)} is said both to work and to fail, so it isn't taken as good."
        )
    if surrounded:
        warnings.append(
            f"Contradiction: {_listed(surrounded)} is said to work, yet the older {failing[0]} and the newer "
            f"{failing[-1]} are said to fail. The bug may be intermittent, or there may be two."
        )
    if not worst:
        warnings.append("No bad version was found. Ask the reporter which version of vLLM fails.")
    if not best:
        warnings.append("No good version was found. `--good auto` looks for one among earlier releases.")
    elif worst and release_number(worst[0]) and _number(best[0]) > _number(worst[0]):
        warnings.append(f"The good version, {best[0]}, is newer than the bad one, so the search finds the fix.")
    return Versions(best, worst, warnings)


def _by_revision(claims: Iterable[Claim], stance: str) -> dict[str, list[Claim]]:
    found: dict[str, list[Claim]] = {}
    for claim in claims:
        if claim.stance == stance:
            found.setdefault(claim.revision, []).append(claim)
    return found


def _only_the_environment(against: Sequence[Claim], in_favour: Sequence[Claim], has_another: bool) -> bool:
    """People often run collect_env after going back to the version that works."""
    own = [claim for claim in in_favour if claim.post.number == 0]
    if not own or any(claim.basis is Basis.SAID for claim in against):
        return False
    return has_another or any(_MOVED_ON.search(line) for line in own[0].post.prose)


def _trust(claims: Sequence[Claim]) -> tuple[bool, bool, int, bool, int]:
    """The report's own word, then its author's, then the number of people who agree."""
    return (
        any(claim.post.number == 0 for claim in claims),
        any(claim.post.by_reporter for claim in claims),
        any(claim.basis is not Basis.IMPLIED for claim in claims) * len({claim.post.author for claim in claims}),
        any(claim.basis is Basis.PRINTED for claim in claims),
        len({claim.basis for claim in claims}),
    )


def _number(revision: str) -> Version:
    """A commit's place among the releases is unknown."""
    return release_number(revision) or Version("0")


def _listed(revisions: Sequence[str]) -> str:
    named = ", ".join(revisions[:_MOST_NAMED]) + " and more" * (len(revisions) > _MOST_NAMED)
    return named if len(revisions) == 1 else f"each of {named}"
