"""From the starts so far to the next one, or to the comparison. It runs nothing.

Each end is started once for the whole battery. After that a start is spent only on the parts that look worse.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from ..model.comparisons import Comparison, Row
from ..stats.two_sample import next_arm
from .figures import START
from .judging import MOST_STARTS, judge_part
from .records import PartRun, Start

GOOD, BAD = 0, 1
_TRIES_TO_START = 2
_MOST_STARTS_IN_ALL = 2 * MOST_STARTS  # of one end, since a part that kills the server holds up those after it
Starts = tuple[Sequence[Start], Sequence[Start]]  # of the good end, and of the bad one


@dataclass(frozen=True)
class NextStart:
    end: int
    parts: tuple[str, ...] = ()  # none for all that the user asked for


def next_start(starts: Starts, only_the_worst: bool = False) -> NextStart | None:
    """With `only_the_worst`, nothing is spent on a part that looks less bad than a difference which is certain."""
    plan = _plan(starts)
    if not plan:
        return NextStart(GOOD) if len(starts[GOOD]) < _TRIES_TO_START else None
    never_ready = bool(starts[BAD]) and not any(start.plan for start in starts[BAD])
    wanted: tuple[list[str], list[str]] = [], []
    worst = next(iter(comparison_of(starts).differences), None) if only_the_worst else None
    for part in [START] if never_ready else plan:
        for end in _ends_to_ask(part, starts, worst):
            wanted[end].append(part)
    ends = [end for end in (GOOD, BAD) if wanted[end] and len(starts[end]) < _MOST_STARTS_IN_ALL]
    if not ends:
        return None
    # The ends take turns, so that a machine that gets slower or quicker favours neither.
    end = ends[0] if len(ends) == 1 else next_arm([len(own) for own in starts])
    if not starts[BAD] and GOOD in ends:  # first learn all that the good end supports
        end = GOOD
    harmless_first = sorted(wanted[end], key=lambda part: any(run.is_fatal for run in _runs(part, starts[end])))
    return NextStart(end, tuple(harmless_first))


def comparison_of(starts: Starts) -> Comparison:
    rows: list[Row] = []
    left_out = {}
    for part in _plan(starts):
        good, bad = (_runs(part, own) for own in starts)
        if good and not _is_supported(good):
            left_out[part] = f"at the good end, {good[0].failure}"
        elif not (good and bad):
            left_out[part] = "it was never reached"
        else:
            rows += judge_part(part, good, bad, _first_levels(starts))
    return Comparison(rows=tuple(sorted(rows, key=_rank)), left_out=left_out, starts=sum(map(len, starts)))


def _rank(row: Row) -> tuple[int, bool, float]:
    """What is broken comes before any figure, and in the battery's order, which has the simplest request first."""
    state = ("worse", "unclear", "same").index(row.state)
    return state, row.is_figure, 0 if row.state == "same" else -row.severity


def _plan(starts: Starts) -> list[str]:
    first = next((start.plan for start in starts[GOOD] if start.plan), None)
    return list(dict.fromkeys([START, *first])) if first else []


def _runs(part: str, starts: Sequence[Start]) -> list[PartRun]:
    return [start.parts[part] for start in starts if part in start.parts]


def _is_supported(at_good: Sequence[PartRun]) -> bool:
    return any(run.failure is None for run in at_good)


def _first_levels(starts: Starts) -> dict[str, float]:
    runs = [run for start in reversed(starts[GOOD]) for run in start.parts.values()]
    return {name: median(rounds) for run in runs for name, rounds in run.figures.items()}


def _ends_to_ask(part: str, starts: Starts, to_outrank: Row | None) -> list[int]:
    good, bad = (_runs(part, own) for own in starts)
    if not good:
        return [GOOD]
    if not _is_supported(good):
        return []
    if not bad:
        return [BAD]
    rows = judge_part(part, good, bad, _first_levels(starts))
    unclear = [row for row in rows if row.state == "unclear"]
    if to_outrank:
        unclear = [row for row in unclear if _rank(row.but(state="worse")) < _rank(to_outrank)]
    # One figure that is surely worse is enough to search with, so its part's other figures get no more starts.
    if not unclear or any(row.state == "worse" for row in rows):
        return []
    counts = [len(good), len(bad)]
    if all(row.is_figure for row in unclear):  # a start that was made for another part didn't measure this one
        counts = [sum(bool(run.figures) for run in runs) for runs in (good, bad)]
    return [end for end in (GOOD, BAD) if counts[end] == min(counts) < MOST_STARTS]
