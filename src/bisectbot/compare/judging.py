"""Whether one part of the battery got worse, from its runs at both ends. It runs nothing.

The unit of repetition is a start of the server. Rounds within one start share its memory layout, its
compiled kernels and whatever else the machine was doing, so they understate the noise.
"""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean, median

from ..model.comparisons import Row, State
from ..stats.noise import Gap, noise_of
from ..text import plural
from .figures import PART_TITLES, Figure, figure_of
from .records import PartRun

MOST_STARTS = 6  # of each end, for one part
_FALSE_ALARMS = 0.05  # the chance of any, in a whole comparison
_SUSPECT = 0.5  # of the least change that counts; below it, no more starts are spent
_STEADY_FAILURES, _INTERMITTENT_FAILURES = 2, 3
_STARTS_FOR_A_TIME = 4  # on a machine with two speeds, the ends then meet one each in at most 1 of 256 comparisons
_SLOWEST_MACHINE = 2  # times its own best
_WORKS = "works"


def judge_part(part: str, good: Sequence[PartRun], bad: Sequence[PartRun], levels: Mapping[str, float]) -> list[Row]:
    """Both ends have run it, and it has worked at the good one. More starts may settle a row that is unclear.

    `levels` has every figure of the comparison, as the good end first gave it.
    """
    works = _whether_it_works(part, good, bad)
    rows = []
    for name in dict.fromkeys(name for run in good for name in run.figures):
        before, after = ([run.figures[name] for run in runs if name in run.figures] for runs in (good, bad))
        if after:
            rows.append(_figure(name, part, before, after, levels))
    return rows if rows and works.state == "same" else [works, *rows]


def _whether_it_works(part: str, good: Sequence[PartRun], bad: Sequence[PartRun]) -> Row:
    at_good, at_bad = ([run.failure for run in runs if run.failure] for runs in (good, bad))
    enough = _STEADY_FAILURES if len(at_bad) == len(bad) else _INTERMITTENT_FAILURES
    state: State = "unclear"
    if len(at_bad) * len(good) <= len(at_good) * len(bad):
        state = "same"
    elif not at_good and min(len(at_bad), len(good)) >= enough:
        state = "worse"
    return Row(
        name=part,
        part=part,
        title=PART_TITLES[part],
        state=state,
        good=_what_happened(at_good, len(good)),
        bad=_what_happened(at_bad, len(bad)),
    )


def _what_happened(failures: Sequence[str], starts: int) -> str:
    if not failures:
        return _WORKS
    if len(failures) == starts:
        return failures[0]
    return f"in {len(failures)} of {plural(starts, 'start')}: {failures[0]}"


def _figure(name: str, part: str, good: list[list[float]], bad: list[list[float]], levels: Mapping[str, float]) -> Row:
    """`good` and `bad` hold the rounds of each start."""
    figure, starts = figure_of(name, levels), min(len(good), len(bad))
    if figure.first_is_cold and starts > 1:
        good, bad = good[1:], bad[1:]
    before, after = ([median(rounds) for rounds in end] for end in (good, bad))
    # Two starts may agree by luck. They can't be steadier than their own rounds make them.
    noise = max(noise_of([before, after]), fmean(map(_error_of_the_median, [*good, *bad])))
    gap = Gap.between(before, after, noise)
    loss = gap.change if figure.better == "lower" else -gap.change
    least = figure.least(gap.before) or math.inf
    state = _state(figure, gap, loss, min(len(before), len(after)), len(levels))
    if state == "worse" and figure.is_timed and _may_be_the_machine(figure, before, after, starts):
        state = "unclear"
    if state == "unclear" and starts >= MOST_STARTS and loss < least:
        state = "same"
    return Row(
        name=name,
        part=part,
        title=figure.title,
        state=state,
        good=gap.before,
        bad=gap.after,
        good_values=tuple(before),
        bad_values=tuple(after),
        severity=loss / least,
    )


def _state(figure: Figure, gap: Gap, loss: float, starts: int, figures_in_all: int) -> State:
    least = figure.least(gap.before)
    if loss <= _SUSPECT * least:
        return "same"
    if starts < 2:
        return "unclear"
    if loss + gap.error < least:
        return "same"
    # Every figure may be looked at after each further start, and all of these looks share the chance.
    allowed = _FALSE_ALARMS / (figures_in_all * (MOST_STARTS - 1))
    is_beyond_noise = not gap.error or chance_above(loss / gap.error, 2 * starts - 2) <= allowed
    return "worse" if loss >= least and is_beyond_noise else "unclear"


def _may_be_the_machine(figure: Figure, before: Sequence[float], after: Sequence[float], starts: int) -> bool:
    """A machine may be slow for whole starts. The t-test misses that, or sets the quick ones aside as outliers."""
    good, bad = (sorted(value if figure.better == "lower" else 1 / value for value in end) for end in (before, after))
    margin = 1 + _SUSPECT * figure.share
    if bad[0] >= _SLOWEST_MACHINE * median(good):
        return False
    if bad[0] < margin * good[0]:
        return True
    good_was_as_slow = bad[0] < margin * good[-1]
    return starts < (MOST_STARTS if good_was_as_slow else _STARTS_FOR_A_TIME)


def _error_of_the_median(rounds: Sequence[float]) -> float:
    middle = median(rounds)
    deviation = 1.48 * median(abs(value - middle) for value in rounds)
    return 1.25 * deviation / math.sqrt(len(rounds))


def chance_above(t: float, freedom: int) -> float:
    """The upper tail of Student's t. With even degrees of freedom it is a finite sum."""
    sine = t / math.sqrt(freedom + t * t)
    term, total = 1.0, 0.0
    for step in range(freedom // 2):
        total += term
        term *= (1 - sine * sine) * (2 * step + 1) / (2 * step + 2)
    return (1 - sine * total) / 2
