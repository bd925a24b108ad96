"""Which of a culprit's hunks to try first: those in code that the probe ran, and those that share its words."""

import ast
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from pathlib import Path

from ..bisect.prior.diffs import words_in
from ..engine.trials import repeat
from ..history.hunks import Hunk
from ..model.variants import Purpose
from ..stats.model import Verdict
from .culprit import Culprit
from .dependencies import Needs, parsed, with_needs

_SELDOM_RUN = re.compile(r"(^|/)(docs?|tests?|examples?|benchmarks?|\.\w+)/|\.(md|rst|png|jpg|svg)$")
_FEWEST_TO_TRACE = 8  # hunks of Python; halving fewer takes only three runs
# A shortlist costs one run, and one that holds the answer saves a run for each halving.
_GROWTH = 4
Ran = Mapping[str, Sequence[str]]  # the functions that ran in each file


class _Group(IntEnum):
    RAN = 0
    LOADED = 1  # its file was, but its function never ran
    OTHER = 2
    SELDOM_RUN = 3


def shortlists(culprit: Culprit, hunks: Sequence[Hunk], needs: Needs) -> Iterator[list[Hunk]]:
    """Ever longer starts of one ranking, with the likeliest hunk first. The last has them all."""
    groups, scores = _groups(culprit, hunks, _trace(culprit, hunks)), _shared_words(hunks, _clues(culprit))
    # A hunk that brings many others along is less likely to be testable, and says less if it fails.
    ranked = sorted(
        hunks, key=lambda hunk: (groups[hunk], -scores[hunk] / math.log(2 + len(with_needs([hunk], needs))))
    )
    ends = [size for size in range(1, len(ranked)) if groups[ranked[size - 1]] != groups[ranked[size]]] + [len(ranked)]
    size = 1
    while 2 * size < ends[0] and scores[ranked[size // _GROWTH]] > 0:
        yield ranked[:size]
        size *= _GROWTH
    yield from (ranked[:end] for end in ends)


def _trace(culprit: Culprit, hunks: Sequence[Hunk]) -> Ran:
    """The search's own if it made one. A run that broke down in another way may have stopped short."""
    trials = culprit.trials
    judge, traces = trials.judge(), [entry.observation for entry in trials.journal.entries if entry.variant.traced]
    if not traces and sum(hunk.path.endswith(".py") for hunk in hunks) >= _FEWEST_TO_TRACE:
        job = trials.evidence.job(culprit.itself.but(traced=True), Purpose(kind="trace"))
        traces = repeat(culprit.loop, job, 1, judge)
    return next((seen.ran for seen in traces if judge.verdict(seen) in (Verdict.FAIL, Verdict.PASS)), {})


def _groups(culprit: Culprit, hunks: Sequence[Hunk], ran: Ran) -> dict[Hunk, _Group]:
    paths = sorted({hunk.path for hunk in hunks if hunk.path in ran and hunk.path.endswith(".py")})
    texts = culprit.repository.read([(culprit.itself.commit, path) for path in paths])
    idle = {path: _idle_lines(text or "", ran[path]) for path, text in zip(paths, texts, strict=True)}

    def group(hunk: Hunk) -> _Group:
        if hunk.path not in ran:
            return _Group.SELDOM_RUN if _SELDOM_RUN.search(hunk.path) else _Group.OTHER
        lines = {number for number, line in hunk.changed("+").items() if line.strip()} or {hunk.line + 3}
        return _Group.LOADED if lines <= idle.get(hunk.path, set()) else _Group.RAN

    return {hunk: group(hunk) for hunk in hunks}


def _idle_lines(text: str, ran: Sequence[str]) -> set[int]:
    """Those of the functions that never ran."""
    functions = (node for node in ast.walk(parsed(text)) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef))
    return {line for one in functions if one.name not in ran for line in range(one.lineno, (one.end_lineno or 0) + 1)}


def _clues(culprit: Culprit) -> set[bytes]:
    """The words of the probe, and of its failure."""
    setup, failures = culprit.request, culprit.trials.evidence.at_bad[-1:]
    texts = [*setup.command, setup.serve or "", *setup.params, *setup.params.values(), culprit.result.failure or ""]
    texts += [f"{Path(path).stem} {function}" for seen in failures for path, function in seen.frames]
    scripts = (file.data[:100_000] for file in culprit.experiment.probe.files if file.script)
    return {word for word in words_in(b" ".join([_joined(texts), *scripts])) if len(word) > 2}


def _shared_words(hunks: Sequence[Hunk], clues: set[bytes]) -> dict[Hunk, float]:
    """A word counts for more the fewer hunks have it, and a long hunk needs more of them."""
    words = {
        hunk: words_in(_joined([Path(hunk.path).stem, *hunk.changed("+").values(), *hunk.changed("-").values()]))
        for hunk in hunks
    }
    counts = Counter(word for own in words.values() for word in own & clues)
    return {
        hunk: sum(math.log(len(hunks) / counts[word]) ** 2 for word in sorted(own & clues)) / math.sqrt(10 + len(own))
        for hunk, own in words.items()
    }


def _joined(texts: Sequence[str]) -> bytes:
    return " ".join(texts).encode(errors="replace")
