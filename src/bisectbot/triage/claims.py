"""Everything that a thread says, or shows, of vLLM's versions."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, islice
from typing import Literal

from .cues import AS_WELL, CONDITION, HEDGE, SAME, Stance, stance_of, stances_in
from .findings import quote
from .mentions import Mention, OtherPackages, may_mention, mentions_in, revision_of
from .posts import Post, sentences_of, without_markup
from .sentences import Role, read_sentence
from .tables import is_table_row, read_table

# Far more than people write. It bounds the time that a generated text can take.
_MOST_CHARACTERS = 40_000
_MOST_PRINTED = 100
_MOST_ROWS = 50
_MOST_LINES = 1000
_PRINTED = re.compile(
    r"(?:vLLM Version {0,40}: {0,4}|vLLM (?:API )?server version |LLM engine \(|█  version )(v?\d[\w.+@-]{2,80})"
    r"(?: \(git sha: ([\da-f]{7,40}))?"
)
_TAGS = re.compile(r"^[# ]*(?:title:\t)?(?:\[[A-Za-z /]{2,20}\]:? ?)+")
_REFERS_BACK = re.compile(
    r"(?:and |but |now |then )*(?:it|this|that|everything|works|same|still|no |the (?:issue|problem|error|bug))"
)
# A line that gives the version and nothing else, as an environment's description does.
_VERSION_LINE = re.compile(r"[\W_]*(?:(?:vllm|version|docker|image|版本)[\w/-]*[\W_]*){1,3}v?\d[\w.+-]*", re.I)
# A newer version with no number beside it.
_UNNUMBERED = re.compile(
    r"(?<!\d )(?<!\d \()(?:\b(?:latest|nightly|(?:on|in|with|current|today's) main|main (?:branch|is)|"
    r"(?:new(?:er|est)?|current|last) (?:version|release|image|update)|now)\b|/vllm-openai(?=\s))(?![^.,]{0,25}\d\.\d)"
)
_THIS_OLD = re.compile(
    r"\b(?:since|starting|introduced|first bad|(?:upgrad|updat)\w+ (?:\w+ ){0,2}to)\W+(?:[a-z]+\W+){0,2}v?\d|"
    r"\b(?:or|and) (?:later|newer|above|up)\b|>=|开始|起"
)
_SHORT = 120


@dataclass(frozen=True)
class VersionClaim:
    revision: str
    role: Role | Literal["shown"]  # by collect_env, a log or the title
    post: Post
    words: str
    vague: bool = False
    insists: bool = False  # that the bug is this old: "since", "too", "still", or a list of versions that fail


def claims_in(posts: Sequence[Post]) -> tuple[list[VersionClaim], bool]:
    """The claims, and whether the thread's end was left unread."""
    others, room = OtherPackages(post.text for post in posts), _MOST_CHARACTERS
    claims = [claim for post in posts for claim in _printed(post)]
    for post in posts:
        for is_table, group in groupby(post.prose, is_table_row):
            for size, found in (_in_table if is_table else _in_prose)(list(group), post, others):
                claims += found
                if (room := room - size - 20) < 0:
                    return _one_name_each(claims), True
    return _one_name_each(claims), False


def reports_the_bug(post: Post) -> bool:
    """Whether a version that the post only shows can be taken as bad."""
    text = "\n".join(line for line in post.prose[:20] if len(line) < 4 * _SHORT).lower()
    agrees = SAME.search(text) or (post.by_reporter and stance_of(text) == "bad")
    return post.number == 0 or (bool(agrees) and "good" not in stances_in(text))


def blames_an_unnumbered_version(post: Post) -> bool:
    """As in "the nightly crashes". A version that such a post names is more likely the one it is compared with."""
    lines = (line.lower() for line in post.prose[:_MOST_LINES])
    sentences = (sentence for line in lines if _UNNUMBERED.search(line) for sentence in sentences_of(line))
    return not may_mention(post.title) and any(
        _UNNUMBERED.search(text)
        and stance_of(text) != "good"
        and not any(one.search(text) for one in (HEDGE, AS_WELL, _THIS_OLD))
        for text in sentences
    )


def _printed(post: Post) -> Iterator[VersionClaim]:
    found: dict[str, VersionClaim] = {}
    for match in islice(_PRINTED.finditer(post.text), _MOST_PRINTED):
        if revision := revision_of(match[1].rstrip(".")) or match[2]:
            found.setdefault(revision, VersionClaim(revision, "shown", post, quote(post.text, *match.span())))
    yield from found.values()


def _in_table(lines: list[str], post: Post, others: OtherPackages) -> Iterator[tuple[int, list[VersionClaim]]]:
    """The number of characters read, and the claims in them."""
    if any(map(may_mention, lines := lines[:_MOST_ROWS])):
        rows = read_table([without_markup(line) for line in lines], others)
        yield (
            sum(map(len, lines)),
            [VersionClaim(one.revision, role, post, quote(row), one.vague, insists=True) for one, role, row in rows],
        )


def _in_prose(lines: list[str], post: Post, others: OtherPackages) -> Iterator[tuple[int, list[VersionClaim]]]:
    """For each sentence that names a version, its length and its claims."""
    heading, seen = "", set()
    for line, next_line in zip(lines, [*lines[1:], ""], strict=True):
        if not may_mention(line):
            if not line.startswith("```"):
                heading = line if len(line) < _SHORT and re.search(r"^#|:\**$", line) else ""
            continue
        is_title = line == post.title
        sentences = sentences_of(_TAGS.sub("", line) if is_title else line)
        for text, following in zip(sentences, [*sentences[1:], "" if is_title else next_line], strict=True):
            if text in seen or not may_mention(text) or _PRINTED.search(text):
                continue
            seen.add(text)
            mentions, claims = list(islice(mentions_in(text, others, is_title), 20)), []
            context = _context(text, mentions, heading.lower() if len(sentences) == 1 else "", following.lower())
            readings = read_sentence(text, mentions, context, own=post.number == 0)
            is_shown = is_title or _VERSION_LINE.fullmatch(text)
            around = f"{text} {following if context else ''}".lower()
            insists = (
                bool(AS_WELL.search(around) or _THIS_OLD.search(around))
                or [role for _, role in readings].count("bad") > 1
            )
            for mention, role in readings:
                claim = VersionClaim(
                    mention.revision, role, post, quote(text, mention.start, mention.end), mention.vague, insists
                )
                claims.append(replace(claim, role="shown") if is_shown and role == "named" else claim)
            yield len(text), claims


def _context(sentence: str, mentions: Sequence[Mention], heading: str, following: str) -> Stance | None:
    """The verdict in "Works:" above a list, or in the "It works." after "I tried 0.6.1."."""
    is_item = len(sentence) - sum(mention.end - mention.start for mention in mentions) < 25
    if is_item and not re.search("describe|reproduc", heading) and not HEDGE.search(heading) and stance_of(heading):
        return stance_of(heading)
    if _REFERS_BACK.match(following) and len(following) < _SHORT and not may_mention(following):
        moved = re.search(r"tried|tested|grad|revert|back|switch|updat", sentence, re.I)
        stance = None if HEDGE.search(following) or CONDITION.search(following) else stance_of(following)
        return stance if moved or stance == "bad" else None
    return None


def _one_name_each(claims: Sequence[VersionClaim]) -> list[VersionClaim]:
    """A hash takes its longest spelling. `0.8` gives way to a `0.8.5` elsewhere in the thread."""
    longest = {claim.revision[:7]: claim.revision for claim in sorted(claims, key=lambda claim: len(claim.revision))}
    exact = {claim.revision for claim in claims if not claim.vague}
    series = {".".join(revision.split(".")[:2]) + ".0" for revision in exact}
    return [
        claim if "." in claim.revision else replace(claim, revision=longest[claim.revision[:7]])
        for claim in claims
        if not claim.vague or claim.revision in exact or claim.revision not in series
    ]
