"""Commits that the error itself points to: by its wording, the line that raised it, or a name that it misses."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from ...model.failures import missing_names
from ...stats import prior
from ...text import shorten
from .diffs import Diff, word_list, words_in
from .weights import Diffs, Pointer

Phrase = tuple[bytes, ...]

# A message is matched by its runs of this many words. So it is found however the source wraps
# it, whatever an f-string puts into it, and whatever a reply's JSON puts round it.
_PHRASE = 3
_FEWEST_WORDS = 4  # unless that is more than the message has
_SURE_WITH_WORDS = 6
_MOST_AUTHORS = 3  # a phrase that more commits add is a turn of speech
_MOST_MESSAGES = 20
_SHORTEST_LINE = 12  # characters; `raise` and `return x` stand everywhere
_ONLY_MENTIONS = 0.25  # for a commit that adds or removes uses of a name, and not the name itself

_NO_WORDS = re.compile(rb"""\\+[nrt]|\b[fFrRbB]{1,2}(?=["'])""")  # escapes and literals' prefixes
_FIELD = re.compile(rb"\{[^{}\"]*\}|%[sdrf]")
_COMMENT = re.compile(rb"\s*(#|//)")
_CLASS_NAME = re.compile(r"^[\w.]+(Error|Exception): ")


def by_wording(diffs: Diffs, messages: Sequence[str]) -> Pointer:
    """The commits that add a part of one of these messages to the code's strings."""
    said = [_words_of(_CLASS_NAME.sub("", one).encode(errors="replace")) for one in messages]
    said = said[-_MOST_MESSAGES:]
    wanted = {phrase for words in said for phrase in _phrases(words)}
    added = {sha: _new_phrases(diff, wanted) for sha, diff in diffs.items()}
    authors = Counter(phrase for own in added.values() for phrase in own)

    scores: dict[str, float] = {}
    reasons, is_sure = {}, False
    for sha, own in added.items():
        rare = {phrase for phrase in own if authors[phrase] <= _MOST_AUTHORS}
        for words in said if rare else ():
            matched = _covered(words, rare)
            score = float(len(matched) ** 3)
            if len(matched) >= min(_FEWEST_WORDS, len(words)) and score > scores.get(sha, 0):
                scores[sha] = score
                reasons[sha] = f'adds the error\'s words "{shorten(b" ".join(matched).decode(), 60)}"'
                is_sure = is_sure or len(matched) >= min(_SURE_WITH_WORDS, len(words))
    return Pointer(prior.TRUST_IN_WORDING if is_sure else prior.TRUST_IN_A_FEW_WORDS, scores, reasons)


def by_raising_line(diffs: Diffs, places: Iterable[tuple[str, str]]) -> Pointer:
    """Each place is a file's name, without its folder, and the source of a line that raised."""
    scores, reasons = {}, {}
    for name, source in places:
        line = source.strip().encode(errors="replace")
        if len(line) < _SHORTEST_LINE or line.endswith((b"Error(", b"Exception(")):
            continue
        for sha, diff in diffs.items():
            bodies = [body for path, body in diff.code if path.rpartition("/")[2] == name]
            added, removed = ([one.strip() for one in _lines(bodies, sign)] for sign in (b"+", b"-"))
            if added.count(line) > removed.count(line):
                scores[sha], reasons[sha] = 1.0, f"writes the line of {name} that raised the error"
    return Pointer(prior.TRUST_IN_THE_RAISING_LINE, scores, reasons)


def by_missing_name(diffs: Diffs, messages: Sequence[str]) -> Pointer:
    """The commits that remove what an error says is missing or, less so, that begin to use it."""
    scores: dict[str, float] = {}
    reasons = {}
    names = {name for message in messages for name in missing_names(message)}
    for name in sorted(names):
        for sha, diff in diffs.items():
            score, reason = _change_to(name, diff)
            if score > scores.get(sha, 0):
                scores[sha], reasons[sha] = score, f"{reason} {name}, which the error misses"
    return Pointer(prior.TRUST_IN_A_MISSING_NAME, scores, reasons)


def _change_to(name: str, diff: Diff) -> tuple[float, str]:
    as_a_path = "/" + name.replace(".", "/")
    modules = (f"{as_a_path}.py", f"{as_a_path}/__init__.py")
    if any(f"/{path}".endswith(modules) for path in diff.deleted):
        return 1.0, "removes"
    # An option's dashes are underscores in the field that defines it.
    own = re.escape(name.encode()).replace(rb"\-", b"[-_]")
    mention = re.compile(rb"(?<!\w)%b(?!\w)" % own)
    bodies = [body for _, body in diff.code if mention.search(body)]
    definition = re.compile(
        rb"""(?:def|class|import|as)\ %b\b | ^\s*(?:self\.)?%b\s*(?::|=[^=]|,?$) | ["']-*%b["']\s*[:,)]"""
        % (own, own, own),
        re.X,
    )

    def growth(pattern: re.Pattern[bytes]) -> int:
        added, removed = (sum(map(bool, map(pattern.search, _lines(bodies, sign)))) for sign in (b"+", b"-"))
        return added - removed

    if growth(definition) < 0:
        return 1.0, "removes"
    return (_ONLY_MENTIONS if bodies else 0.0), "changes a use of"


def _new_phrases(diff: Diff, wanted: set[Phrase]) -> set[Phrase]:
    """Those that it adds more often than it removes them, which text that only moves does not."""
    known = set(diff.words.split())
    possible = {phrase for phrase in wanted if known.issuperset(phrase)}
    if not possible:
        return set()
    some_words = {word for phrase in possible for word in phrase}
    bodies = [body for _, body in diff.code if len(words_in(body) & some_words) >= _PHRASE - 1]
    added, removed = (_count_phrases(bodies, sign, possible) for sign in (b"+", b"-"))
    return set(added - removed)


def _count_phrases(bodies: Sequence[bytes], sign: bytes, wanted: set[Phrase]) -> Counter[Phrase]:
    counts: Counter[Phrase] = Counter()
    for body in bodies:
        quoting = (line for line in _lines([body], sign) if b'"' in line or b"'" in line)
        text = b" ".join(line for line in quoting if not _COMMENT.match(line))
        for piece in _FIELD.split(text):
            counts.update(wanted.intersection(_phrases(_words_of(piece))))
    return counts


def _lines(bodies: Iterable[bytes], sign: bytes) -> Iterator[bytes]:
    return (line[1:] for body in bodies for line in body.split(b"\n") if line.startswith(sign))


def _words_of(text: bytes) -> list[bytes]:
    return word_list(_NO_WORDS.sub(b" ", text))


def _phrases(words: Sequence[bytes]) -> list[Phrase]:
    return [tuple(words[start : start + _PHRASE]) for start in range(len(words) - _PHRASE + 1)]


def _covered(words: Sequence[bytes], phrases: set[Phrase]) -> list[bytes]:
    starts = [start for start, phrase in enumerate(_phrases(words)) if phrase in phrases]
    positions = {start + offset for start in starts for offset in range(_PHRASE)}
    return [words[position] for position in sorted(positions)]
