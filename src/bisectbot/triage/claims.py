"""Everything that a thread says, or shows, of vLLM's versions."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import islice

from .cues import CONDITION, HEDGE, SAME, Stance, praises, stance_of, stances_in
from .findings import Finding, quote
from .mentions import Mention, Packages, may_mention, mentions_in, revision_of
from .posts import Post
from .sentences import read_sentence

# Far more than people write. It bounds the time that a generated text can take.
_MOST_CHARACTERS = 40_000
_MOST_PRINTED = 100
_PRINTED = re.compile(
    r"(?:vLLM Version {0,40}: {0,4}|vLLM API server version |LLM engine \(|vLLM server version )(v?\d[\w.+@-]{2,80})"
    r"(?: \(git sha: ([\da-f]{7,40}))?"
)
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\bvs\.)(?<!e\.g\.)(?<!i\.e\.) +|(?<=[!?])(?=[^\x00-\x7f])")
_MARKUP = re.compile(r"[`*]|</?\w{1,10}>|~~[^~]{1,200}~~|\]\(http[^)\s]{1,300}\)|[\[\]]")
_LINK = re.compile(r"https?://(?!github\.com/vllm-project/vllm/(?:commit|tree)/[\da-f]{7})\S+")
_TAGS = re.compile(r"^[# ]*(?:title:\t)?(?:\[[\w /]{2,20}\]:? ?)+")
_SHORT = 120


class Basis(IntEnum):
    IMPLIED = 1  # it was in use, or was left behind
    PRINTED = 2  # by collect_env, or in a log
    SAID = 3


@dataclass(frozen=True)
class Claim:
    revision: str
    stance: Stance | None
    basis: Basis
    post: Post
    words: str
    vague: bool = False

    @property
    def finding(self) -> Finding:
        return Finding(self.stance or "unsure", self.revision, self.words, self.post.number)


@dataclass(frozen=True)
class _Sentence:
    post: Post
    text: str
    is_title: bool
    heading: str
    following: str


def claims_in(posts: Sequence[Post]) -> tuple[list[Claim], bool]:
    """The claims, and whether some sentences were left unread."""
    others = Packages(post.text for post in posts)
    claims = [claim for post in posts for claim in _printed(post)]
    room = _MOST_CHARACTERS
    for sentence in (sentence for post in posts for sentence in _sentences(post)):
        if (room := room - len(sentence.text) - 20) < 0:
            break
        claims += _written(sentence, others)
    by_post: dict[int, list[Claim]] = {}
    for claim in _one_name_each(claims):
        by_post.setdefault(claim.post.number, []).append(claim)
    return [claim for own in by_post.values() for claim in _settled(own)], room < 0


def sentences_of(line: str) -> list[str]:
    return _SENTENCE_END.split(_LINK.sub("", _MARKUP.sub("", line)).strip())


def _sentences(post: Post) -> Iterator[_Sentence]:
    heading, seen = "", set()
    for line, next_line in zip(post.prose, [*post.prose[1:], ""], strict=False):
        if not may_mention(line):
            if not line.startswith("```"):
                heading = line if len(line) < _SHORT and (line.rstrip("*").endswith(":") or line[0] == "#") else ""
            continue
        is_title = line == post.title
        parts = sentences_of(_TAGS.sub("", line) if is_title else line)
        for text, following in zip(parts, [*parts[1:], "" if is_title else next_line], strict=True):
            if text not in seen and may_mention(text) and not _PRINTED.search(text):
                seen.add(text)
                yield _Sentence(post, text, is_title, heading if len(parts) == 1 else "", following)


def _printed(post: Post) -> Iterator[Claim]:
    found: dict[str, Claim] = {}
    for match in islice(_PRINTED.finditer(post.text), _MOST_PRINTED):
        if revision := revision_of(match[1].rstrip(".")) or match[2]:
            found.setdefault(revision, Claim(revision, "bad", Basis.PRINTED, post, quote(post.text, *match.span())))
    yield from found.values()


def _written(sentence: _Sentence, others: Packages) -> Iterator[Claim]:
    if not (mentions := list(islice(mentions_in(sentence.text, others), 20))):
        return
    for mention, said in read_sentence(sentence.text, mentions, _context(sentence, mentions)):
        words = quote(sentence.text, mention.start, mention.end)
        claim = Claim(mention.revision, None, Basis.SAID, sentence.post, words, mention.vague)
        if said in ("good", "bad"):
            yield replace(claim, stance="good" if said == "good" else "bad")
        elif said == "used":
            yield replace(claim, stance="bad", basis=Basis.PRINTED if sentence.is_title else Basis.IMPLIED)
        elif said == "left" and sentence.post.number == 0:
            yield replace(claim, stance="good", basis=Basis.IMPLIED)
        elif sentence.is_title and len(mentions) == 1 and _only_complains(sentence.text.lower()):
            yield replace(claim, stance="bad", basis=Basis.IMPLIED)
        else:
            yield claim


def _only_complains(title: str) -> bool:
    return not praises(title) and not re.search(
        r"than|compar|before|prior|after|until|between|vs|from|比|之前|<|>", title
    )


def _context(sentence: _Sentence, mentions: Sequence[Mention]) -> Stance | None:
    """The verdict in "Works:" above a list, or in the "It works." after "I tried 0.6.1."."""
    heading, following = sentence.heading.lower(), sentence.following.lower()
    is_item = len(sentence.text) - sum(mention.end - mention.start for mention in mentions) < 25
    if is_item and not re.search("describe|reproduc", heading) and not HEDGE.search(heading) and stance_of(heading):
        return stance_of(heading)
    refers_back = re.match(
        r"(?:and |but |now |then )*(?:it|this|that|everything|works|same|still|no |the (?:issue|problem|error|bug))",
        following,
    )
    if refers_back and len(following) < _SHORT and not may_mention(following):
        moved = re.search(r"tried|tested|grad|revert|back|switch|updat", sentence.text, re.I)
        stance = None if HEDGE.search(following) or CONDITION.search(following) else stance_of(following)
        return stance if moved or stance == "bad" else None
    return None


def _one_name_each(claims: Sequence[Claim]) -> Iterator[Claim]:
    """A hash takes its longest spelling. `0.8` gives way to a `0.8.5` elsewhere in the thread."""
    longest = {claim.revision[:7]: claim.revision for claim in sorted(claims, key=lambda claim: len(claim.revision))}
    exact = {claim.revision for claim in claims if not claim.vague}
    series = {".".join(revision.split(".")[:2]) + ".0" for revision in exact}
    for claim in claims:
        if "." not in claim.revision:
            yield replace(claim, revision=longest[claim.revision[:7]])
        elif not claim.vague or claim.revision in exact or claim.revision not in series:
            yield claim


def _settled(claims: Sequence[Claim]) -> Iterator[Claim]:
    """A version that a post only shows or names is bad if the post is about the bug, and means no other."""
    post = claims[0].post
    said = {(claim.revision, claim.stance) for claim in claims if claim.basis is Basis.SAID and claim.stance}
    spoken_of = {revision for revision, _ in said}
    unspoken = [claim for claim in claims if claim.stance == "bad" and claim.revision not in spoken_of]
    best = max((claim.basis for claim in unspoken), default=None)
    candidates = {claim.revision for claim in unspoken if claim.basis is best}
    outranked = best is Basis.IMPLIED and any(stance == "bad" for _, stance in said)
    meant = candidates if len(candidates) == 1 and not outranked and _has_the_bug(post) else set()
    for claim in claims:
        shown = claim.basis is not Basis.SAID and claim.stance == "bad"
        if not shown or claim.revision in meant or (claim.revision, "bad") in said:
            yield claim
        elif claim.post.number == 0 and claim.basis is Basis.PRINTED and claim.revision in spoken_of:
            yield claim  # it is weighed against the words that call it good
        else:
            yield replace(claim, stance=None)


def _has_the_bug(post: Post) -> bool:
    if post.number == 0:
        return True
    text = "\n".join(line for line in post.prose[:20] if len(line) < 4 * _SHORT).lower()
    return bool(SAME.search(text) or (post.by_reporter and stance_of(text) == "bad")) and "good" not in stances_in(text)
