"""Everything that a thread says, or shows, of vLLM's versions."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, islice, pairwise

from .cues import AS_WELL, CONDITION, HEDGE, SAME, Stance, stance_of, stances_in
from .findings import quote
from .mentions import Mention, mentions_in, revision_of
from .posts import Post, sentences_of, without_markup
from .sentences import Role, read_sentence
from .tables import is_table_row, read_table

_MOST_CLAIMS = 500  # they are compared in pairs
_MOST_ROWS = 50
_PRINTED = re.compile(
    r"(?:vLLM Version {0,40}: {0,4}|vLLM (?:API )?server version |LLM engine \(|█ {1,2}version )(v?\d[\w.+@-]{2,80})"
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
    role: Role
    post: Post
    words: str
    vague: bool = False
    insists: bool = False  # that the bug is this old: "since", "too", "still", or a list of versions that fail


def claims_in(posts: Sequence[Post]) -> list[VersionClaim]:
    claims = (claim for post in posts for claim in _in_post(post))
    return _one_name_each(list(islice(claims, _MOST_CLAIMS)))


def reports_the_bug(post: Post) -> bool:
    """Whether a version that the post only shows can be taken as bad."""
    text = "\n".join(post.sentences[:20]).lower()
    agrees = SAME.search(text) or (post.by_reporter and stance_of(text) == "bad")
    return post.number == 0 or (bool(agrees) and "good" not in stances_in(text))


def about_an_unnumbered_version(post: Post) -> list[str]:
    """The sentences, such as "the nightly crashes", that may put the bug in a version with no number."""
    sentences = [] if mentions_in(post.title, in_title=True) else post.sentences
    about_one = filter(_UNNUMBERED.search, map(str.lower, sentences))
    return [text for text in about_one if stance_of(text) != "good" and not HEDGE.search(text) and not _insists(text)]


def _insists(text: str) -> bool:
    return bool(AS_WELL.search(text) or _THIS_OLD.search(text))


def _in_post(post: Post) -> Iterator[VersionClaim]:
    printed = {match[1]: match for match in _PRINTED.finditer(post.text)}  # a log repeats it
    for number, match in printed.items():
        if revision := revision_of(number.rstrip(".")) or match[2]:
            yield VersionClaim(revision, "shown", post, quote(post.text, *match.span()))
    for is_table, lines in groupby(post.prose.split("\n"), is_table_row):
        yield from (_in_table if is_table else _in_prose)(list(lines), post)


def _in_table(lines: list[str], post: Post) -> Iterator[VersionClaim]:
    for mention, role, row in read_table([without_markup(line) for line in lines[:_MOST_ROWS]]):
        yield VersionClaim(mention.revision, role, post, quote(row), mention.vague, insists=True)


def _in_prose(lines: list[str], post: Post) -> Iterator[VersionClaim]:
    heading = ""
    for line, next_line in pairwise([*lines, ""]):
        if line == post.title:
            yield from _in_line(_TAGS.sub("", line), post, "", "", is_title=True)
        elif any(map(mentions_in, sentences_of(line))):
            yield from _in_line(line, post, heading, without_markup(next_line), is_title=False)
        elif not line.startswith("```"):
            heading = line if len(line) < _SHORT and re.search(r"^#|:\**$", line) else ""


def _in_line(line: str, post: Post, heading: str, next_line: str, is_title: bool) -> Iterator[VersionClaim]:
    for text, following in pairwise([*sentences_of(line), next_line]):
        mentions = mentions_in(text, is_title)[:20]
        if len(mentions) < (2 if _PRINTED.search(text) else 1):
            continue
        context = _context(text, mentions, heading.lower(), following.lower())
        readings = read_sentence(text, mentions, context, own=post.number == 0)
        is_a_list = [role for _, role in readings].count("bad") > 1
        insists = is_a_list or _insists(f"{text} {following if context else ''}".lower())
        is_shown = is_title or _VERSION_LINE.fullmatch(text.partition(" (Docker")[0])
        for mention, role in readings:
            words = quote(text, mention.start, mention.end)
            role = "shown" if is_shown and role == "named" else role
            yield VersionClaim(mention.revision, role, post, words, mention.vague, insists)


def _context(sentence: str, mentions: Sequence[Mention], heading: str, following: str) -> Stance | None:
    """The verdict in "Works:" above a list, or in the "It works." after "I tried 0.6.1."."""
    is_item = len(sentence) - sum(mention.end - mention.start for mention in mentions) < 25
    if is_item and not re.search("describe|reproduc", heading) and not HEDGE.search(heading) and stance_of(heading):
        return stance_of(heading)
    if _REFERS_BACK.match(following) and len(following) < _SHORT and not mentions_in(following):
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
