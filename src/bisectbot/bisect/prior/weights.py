"""How strongly each kind of evidence points to each commit, and why."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from ...history.hunks import TOP_LEVEL
from ...stats import prior
from ...text import listed
from .diffs import Diff, words_in

Diffs = Mapping[str, Diff]
Code = Mapping[str, Collection[str]]  # the functions in each file
# For a commit that changes the right file, but none of the right functions.
_ONLY_THE_FILE = 0.3
# A word that more of the commits have says nothing of any.
_COMMON = 0.05
_SHORTEST_WORD = 4


@dataclass(frozen=True)
class Pointer:
    """One kind of evidence. A commit that it doesn't point to is left out."""

    trust: float
    scores: dict[str, float]
    reasons: dict[str, str]


def by_traceback(diffs: Diffs, frames: Iterable[tuple[str, str]], whose: str) -> Pointer:
    """The frames' paths may be those of another machine."""
    by_name: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for path, function in frames:
        by_name[path.rpartition("/")[2]].append((path, function))
    code = {
        path: {function for other, function in by_name[name] if _same_file(path, other)}
        for path in {path for diff in diffs.values() for path in diff.files}
        if (name := path.rpartition("/")[2]) in by_name
    }
    return _by_code(diffs, {path: own for path, own in code.items() if own}, prior.TRUST_IN_A_TRACEBACK, f"in {whose}")


def by_trace(diffs: Diffs, ran: Code, unseen: Collection[str]) -> Pointer:
    """`unseen` are the commits that change what no trace shows: native code, or the packages."""
    found = _by_code(diffs, ran, prior.TRUST_IN_A_TRACE, "which the probe ran")
    return replace(found, scores=found.scores | dict.fromkeys(unseen, 1.0)) if ran else found


def by_words(diffs: Diffs, subjects: Mapping[str, str], words: Collection[bytes]) -> Pointer:
    """A rare word counts for more, and so does a match in a short diff.

    An ordinary word such as "often" may stand in any comment, so it counts only in a commit's
    subject or paths. A name from the code, such as kv_scale, counts anywhere.
    """
    words = {word for word in words if not word[:1].isdigit()}
    names = {word for word in words if len(word) >= _SHORTEST_WORD and not word.isalpha()}
    parts = {part for word in words for part in word.split(b"_") if len(part) >= _SHORTEST_WORD}
    shared = {}
    for sha, diff in diffs.items():
        about = " ".join([subjects[sha], *diff.files]).encode(errors="replace")
        shared[sha] = names.intersection(diff.words.split()) | (names & words_in(about))
        shared[sha] |= parts & words_in(about.replace(b"_", b" "))
    counts = Counter(word for own in shared.values() for word in own)
    rarity = {
        word: math.log(len(diffs) / count) for word, count in counts.items() if count <= max(1, _COMMON * len(diffs))
    }
    scores, reasons = {}, {}
    for sha, own in shared.items():
        if rare := sorted(own & rarity.keys(), key=lambda word: (-rarity[word], -len(word), word)):
            scores[sha] = sum(map(rarity.__getitem__, rare)) ** 2 / math.sqrt(50 + diffs[sha].words.count(b" "))
            reasons[sha] = f"shares {listed(word.decode() for word in rare[:3])} with the probe or its failure"
    return Pointer(prior.TRUST_IN_WORDS, scores, reasons)


def by_name(commits: Mapping[str, Sequence[str]]) -> Pointer:
    """`commits` holds those of each --suspect. One that names few commits says more of each."""
    scores: dict[str, float] = defaultdict(float)
    reasons = {}
    for name, shas in commits.items():
        for sha in shas:
            scores[sha] += 1 / len(shas)
            reasons[sha] = f"--suspect {name}"
    return Pointer(prior.TRUST_IN_A_SUSPECT, scores, reasons)


def by_size(diffs: Diffs, native: Collection[str]) -> Pointer:
    """Of vLLM's known culprits, commits of 1,000 lines are 2.3 times as common as on average, those under 10 lines
    half as common, and those that change native code twice as common."""
    sizes = {sha: min(2.3, max(0.5, (diff.lines / 80) ** (1 / 3))) for sha, diff in diffs.items()}
    return Pointer(1.0, {sha: size * (2 if sha in native else 1) for sha, size in sizes.items()}, {})


def touching(diffs: Diffs, pattern: str) -> list[str]:
    """The commits that change this file, or a file in this folder, or one that matches these wildcards."""
    pattern = str(PurePosixPath(pattern))
    return [
        sha
        for sha, diff in diffs.items()
        if any(f"{path}/".startswith(f"{pattern}/") or fnmatchcase(path, pattern) for path in diff.files)
    ]


def _by_code(diffs: Diffs, code: Code, trust: float, why: str) -> Pointer:
    scores, reasons = {}, {}
    for sha, diff in diffs.items():
        matches = []
        for path in diff.files.keys() & code.keys():
            shared = diff.files[path].intersection(code[path])
            # Where a file's functions are unknown, any change to it counts in full.
            in_full = shared or not diff.files[path] or not any(code[path])
            matches.append((1.0 if in_full else _ONLY_THE_FILE, max(shared - {TOP_LEVEL}, default=""), path))
        if matches:
            scores[sha], function, path = max(matches)
            reasons[sha] = f"changes {function + ' in ' if function else ''}{path}, {why}"
    return Pointer(trust, scores, reasons)


def _same_file(tracked: str, printed: str) -> bool:
    """A package under src/ is installed without that folder, and a compiler may print only the end of a path."""
    return f"/{printed}".endswith(f"/{tracked.removeprefix('src/')}") or tracked.endswith(f"/{printed}")
