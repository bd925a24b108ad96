"""A thread as clean posts, however it was saved or typed."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from ..text import without_colours

_SPACING = str.maketrans("\r\u2028\u2029\x85\u00a0", "\n\n\n\n ", "\ufeff\u200b\u2060\u00ad\0")
_QUOTES = str.maketrans("“”「」『』‘’", '"' * 6 + "'" * 2)
_MARKS = str.maketrans("\u2010\u2011\u2212、【】", "---,[]", "\u200c\u200d\ufe0f")
_SIGNS = str.maketrans({"→": "->", "≥": ">=", "≤": "<=", "。": ". "})
_DOTTED = re.compile(r"(?<![\d.])\d{1,3}(?:。(?:\d{1,3}|post\d|dev\d{1,5})(?![\d]|\.\d)){1,5}")
_PIP_SHOW = re.compile(r"Name: ([\w.-]{1,60})\nVersion: ")
_NAME = r"@?([A-Za-z0-9][\w-]{0,38}(?:\[bot\])?)"
# How an author is shown: in a saved thread, on GitHub's page, and by `gh issue view --comments`.
_AUTHOR = re.compile(
    rf"\n(?:\n\[{_NAME}\](?=\n\n)|[#* ]{{0,6}}{_NAME}\**(?: commented(?: on| [A-Z\d]|:|$)| · (?:comment|"
    rf"description) ·).{{0,40}}$|"
    rf"author:\t{_NAME}$)",
    re.M,
)
_TAGGED_TITLE = re.compile(r"^[# ]{0,4}(?:title:\t)?\[[A-Za-z ]{3,20}\]:.*", re.M)
# Pasted outside a code block, a log loses its line ends.
_RUN_TOGETHER = re.compile(
    r" (?=(?:[\w.-]{1,80} :: |\(\w{1,30} pid=\d+\) )?(?:INFO|WARNING|ERROR|CRITICAL) \d\d-\d\d \d\d:)(?<!:: )(?<!\d\) )"
)
_LONG_LINE = 1000
# Patterns, a probe's own among them, only ever see this much at once, which keeps their time linear.
_PIECE = re.compile(r".{1,1500}(?:[.!?] |$)|.{1,1500},|.{1,1500} |.{1,1500}")
_LOG = re.compile(
    r"\b(?:DEBUG|INFO|WARNING|ERROR|CRITICAL)\b[: \]]|\[rank\d|\bpid=\d|^\s*(?:File \"|\[(?:pip3?|conda)\]|Traceback |"
    r"frame #|[\w.]+(?:Error|Warning): |Requirement already|Collecting |Downloading |/bisect\b|bisectbot )"
)
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\bvs\.)(?<!e\.g\.)(?<!i\.e\.) +|(?<=[!?])(?=[^\x00-\x7f])")
_MARKUP = re.compile(r"[`*]|</?\w{1,10}>|~~[^~]{1,200}~~|\]\(http[^)\s]{1,300}\)|[\[\]]")
_LINK = re.compile(r"https?://(?!github\.com/vllm-project/vllm/(?:(?:commit|tree)/[\da-f]{7}|pull/\d))\S+")
_QUOTED_IF_LONGER = 40
# The bulk of a large report is log lines that differ only in their numbers.
_MOST_ALIKE = 100
MOST_POSTS = 2000
MOST_PROSE = 200_000  # characters in a thread: far more than people write, and it bounds the time
_WRAPPED_IF_LONGER = 60


@dataclass(frozen=True)
class Post:
    number: int
    author: str  # or, where the thread doesn't say, # and the number
    by_reporter: bool
    text: str  # for reading: with plain punctuation, and without most of a long log
    typed: str  # for commands and code, which must stay as they are
    title: str
    prose: str  # the lines that a person wrote

    @cached_property
    def sentences(self) -> list[str]:
        return [sentence for line in self.prose.split("\n") for sentence in sentences_of(line)]

    @property
    def may_be_by_reporter(self) -> bool:
        return self.by_reporter or self.author.startswith("#")


def read_posts(texts: Sequence[str]) -> list[Post]:
    """The first text is the report, title first. Each may itself be a whole saved thread."""
    parts = [part for text in texts for piece in _from_json(text) for part in _by_author(_with_plain_spacing(piece))]
    posts: list[Post] = []
    earlier: set[str] = set()
    room = MOST_PROSE
    for number, (author, typed) in enumerate(parts[: MOST_POSTS + 1]):
        # A reply quotes with `>`, or, once copied from the page, with no mark at all.
        typed = re.sub(r"^>.*\n?", "", typed, flags=re.M) if number else typed
        lines = [line for line in _lines(_with_plain_punctuation(typed)) if line not in earlier]
        earlier.update(line for line in lines if len(line) > _QUOTED_IF_LONGER)
        text = "\n".join(lines)
        by_reporter = number == 0 or (author != "" and author == parts[0][0])
        title = "" if number else _title(text)
        prose = _prose(lines, title)[:room]
        room -= len(prose)
        posts.append(Post(number, author or f"#{number}", by_reporter, text, typed, title, prose))
    return posts


def without_markup(line: str) -> str:
    """Links go too, except to vLLM's commits and pull requests."""
    return _LINK.sub("", _MARKUP.sub("", line)).strip()


def sentences_of(line: str) -> list[str]:
    return _SENTENCE_END.split(without_markup(line))


def is_log_line(line: str) -> bool:
    return bool(_LOG.search(line, 0, 200))


def _with_plain_spacing(text: str) -> str:
    text = without_colours(text).replace("\r\n", "\n").translate(_SPACING)
    return "\n".join(line.rstrip() for line in text.split("\n"))


def _with_plain_punctuation(text: str) -> str:
    if not text.isascii():
        text = re.sub("：(?=[A-Za-z])", ": ", text)  # the wide colon includes its space
        text = _DOTTED.sub(lambda match: match[0].replace("。", "."), unicodedata.normalize("NFKC", text))
        text = text.translate(_QUOTES).translate(_MARKS).translate(_SIGNS)
    return _PIP_SHOW.sub(r"\1==", "\n".join(line.rstrip() for line in text.split("\n")))


def _from_json(text: str) -> list[str]:
    """What `gh issue view --json title,body,comments` prints."""
    try:
        issue = json.loads(text.removeprefix("\ufeff"))
        comments = issue.get("comments")
        bodies = [comment["body"] or "" for comment in comments] if isinstance(comments, list) else []
        return [f"{issue.get('title', '')}\n\n{issue['body'] or ''}", *map(str, bodies)]
    except (ValueError, AttributeError, KeyError, TypeError, RecursionError):
        return [text]


def _by_author(text: str) -> list[tuple[str, str]]:
    text = "\n\n" + text
    marks = list(_AUTHOR.finditer(text))
    ends = [*(mark.start() for mark in marks), len(text)]
    parts = [(mark[mark.lastindex or 0], text[mark.end() : end]) for mark, end in zip(marks, ends[1:], strict=True)]
    top = text[: ends[0]].strip()
    # What stands before the first author is a title or the page's furniture, unless the report itself has no author.
    if parts and ("\n" not in top or " opened this issue" in top or "· description ·" in marks[0][0]):
        return [(parts[0][0], f"{top}\n\n{parts[0][1]}"), *parts[1:]]
    return [("", top), *parts]


def _lines(text: str) -> Iterator[str]:
    shapes: Counter[bytes] = Counter()
    for whole in re.sub(r"\n{3,}", "\n\n", text).split("\n"):
        lines = [whole]
        if len(whole) > _LONG_LINE:
            lines = [piece.rstrip() for part in _RUN_TOGETHER.split(whole) for piece in _PIECE.findall(part)]
        for line in lines:
            shape = line.encode(errors="replace").translate(None, b"0123456789")
            shapes[shape] += 1
            if shapes[shape] <= _MOST_ALIKE or not line:
                yield line


def _prose(lines: Sequence[str], title: str) -> str:
    """Without logs and blank lines. A line that an editor wrapped is joined again."""
    kept: list[str] = []
    for last, line in pairwise(["", *("" if is_log_line(line) else line for line in lines)]):
        if line and last != title and _runs_on(last, line) and len(kept[-1]) < _LONG_LINE:
            kept[-1] += " " + line
        elif line:
            kept.append(line)
    return "\n".join(kept)


def _runs_on(line: str, following: str) -> bool:
    if len(line) <= _WRAPPED_IF_LONGER or not re.fullmatch(r"[A-Za-z,\d]", line[-1]):
        return False
    if re.match(r"(?:v|vllm.)?\d", following):
        return line.lower().endswith((" in", " on", " to", " with", " from", " since", " and", " vllm", " version"))
    return bool(re.match(r"[a-z]+\b(?![\w.-]{0,40} ?[:=])", following))


def _title(text: str) -> str:
    tagged = _TAGGED_TITLE.search(text, 0, 2000)
    return tagged[0] if tagged else text.lstrip("\n").partition("\n")[0]
