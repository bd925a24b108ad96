"""Which of a culprit's hunks to try first."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ..history.hunks import Hunk
from ..system.logs import read_tail
from ..text import decode
from .culprit import Culprit

_SELDOM_RUN = re.compile(r"(^|/)(docs?|tests?|examples?|benchmarks?|\.\w+)/|\.(md|rst|png|jpg|svg)$")
_LOG_BYTES = 6000
# A shortlist costs one run, and one that holds the answer saves a run for each halving.
_FIRST_SHORTLIST, _GROWTH = 1, 4


def shortlists(culprit: Culprit, hunks: Sequence[Hunk]) -> Iterator[list[Hunk]]:
    """Ever longer starts of one ranking, with the likeliest hunk first. The last has them all."""
    scores = _shared_words(hunks, _words(_clues(culprit)))
    groups = {hunk: bool(_SELDOM_RUN.search(hunk.path)) for hunk in hunks}
    ranked = sorted(hunks, key=lambda hunk: (groups[hunk], -scores[hunk]))
    sizes = {size for size in range(1, len(ranked)) if groups[ranked[size - 1]] != groups[ranked[size]]}
    size = _FIRST_SHORTLIST
    while 2 * size < min(sizes, default=len(ranked)) and scores[ranked[size // _GROWTH]] > 0:
        yield ranked[:size]
        size *= _GROWTH
    yield from (ranked[:size] for size in sorted({*sizes, len(ranked)}))


def _clues(culprit: Culprit) -> Iterator[str]:
    """The probe's text, and how it failed."""
    bench, result = culprit.bench, culprit.result
    yield from (decode(file.data[:100_000]) for file in bench.probe.files if file.script)
    yield from (*bench.setup.command, bench.setup.serve or "", *bench.setup.params, *bench.setup.params.values())
    yield result.failure or ""
    failed = [run for run in result.runs if run.verdict == "fail"]
    for name in filter(None, (failed[-1].probe_log, failed[-1].server_log) if failed else ()):
        yield read_tail(Path(result.logs) / name, _LOG_BYTES).partition("Traceback")[2]


def _words(texts: Iterable[str]) -> set[str]:
    return {word for text in texts for word in re.findall(r"[A-Za-z_]\w{2,}", text)}


def _shared_words(hunks: Sequence[Hunk], clues: set[str]) -> dict[Hunk, float]:
    """A word counts for more the fewer hunks have it, and a long hunk needs more of them."""
    words = {
        hunk: _words([Path(hunk.path).stem, *hunk.changed("+").values(), *hunk.changed("-").values()]) for hunk in hunks
    }
    counts = Counter(word for own in words.values() for word in own & clues)
    return {
        hunk: sum(math.log(len(hunks) / counts[word]) ** 2 for word in sorted(own & clues)) / math.sqrt(10 + len(own))
        for hunk, own in words.items()
    }
