"""The pull requests and commits that a thread blames."""

import re
from collections.abc import Sequence

from .cues import NEGATION, words
from .findings import ReportFinding, quote
from .posts import Post

_CHANGE = re.compile(
    r"(?:github\.com/vllm-project/vllm/pull/|\bpr ?#?|(?<!issue )(?<!frame )(?<![\w/&])#)(\d{3,6})\b|"
    r"(?:github\.com/vllm-project/vllm/commit/|(?<![^\s(]))((?=\d*[a-f])(?=[a-f]*\d)(?:[\da-f]{40}|[\da-f]{7,11}))\b",
    re.A,
)
_BLAME = words(
    r"suspect\w*|culprit|caus(?:e|es|ed|ing)|introduc\w+|bisect\w*|due to|blame|broken? by|broke|breaks|regress\w*|"
    r"revert(?:ing|ed)?(?! (?:back )?to)|(?:since|after)(?= (?:pr|commit|#|http))|first bad|responsible",
    "引入|导致|怀疑",
)
_CURE = words(
    r"fix\w*(?! it| the| this)|(?:re)?solve[sd]? (?:by|in)|addressed|duplicate|parent|last good|works?", "修复"
)
_MOST_SUSPECTS = 3


def suspects_in(posts: Sequence[Post]) -> list[ReportFinding]:
    """A wrong suspect costs a search a few runs and no more, so a guess counts too."""
    found: dict[str, ReportFinding] = {}
    for post in posts:
        for sentence in post.sentences:
            for part in re.split(r";|,? but |,? which (?=fix|solv|resolv)", sentence.lower()):
                if name := _blamed(part):
                    found.setdefault(name[:7], ReportFinding("suspect", name, quote(sentence), post.number))
    return list(found.values())[:_MOST_SUSPECTS]


def _blamed(text: str) -> str | None:
    blame = _BLAME.search(text)
    if not blame or _CURE.search(text) or NEGATION.search(text[max(blame.start() - 12, 0) : blame.end()]):
        return None
    change = _CHANGE.search(text, blame.start()) or _CHANGE.search(text)
    return (change[2] or f"#{change[1]}") if change else None
