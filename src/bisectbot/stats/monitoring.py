"""What a watch asks of each night's runs: is this a failure or a flaky probe, and has a number moved?"""

import itertools
from collections.abc import Sequence
from statistics import median

import numpy as np

from .noise import Gap, level_of
from .one_sample import odds_broken
from .rates import Counts, grid

# A search is told that there is a bug, and may spend many runs on a rare one. A watch must clear a
# head every night, so it doesn't tell a bug that shows in under a quarter of the runs from a flake.
_BROKEN = {0.9999: 0.5, 0.8: 0.15, 0.6: 0.1, 0.4: 0.125, 0.25: 0.125}
_HEALTHY = {0.001: 0.8, 0.02: 0.08, 0.05: 0.06, 0.1: 0.04, 0.15: 0.02}
_RATES = grid([(p, q, wp * wq) for p, wp in _BROKEN.items() for q, wq in _HEALTHY.items()])

_FEWEST_EXACT_RUNS = 3
_FEWEST_NOISY_RUNS = 6
_MOST_RUNS = 24  # with a noise of 3%, this many on each side measure a change to within 0.9%
_CLEAR = 3  # standard errors
_FEWEST_MOVES = 6


def odds_of_a_bug(counts: Counts, where_broken: Counts, where_healthy: Counts) -> float:
    """The odds that `counts` are a broken commit's. The others are from commits whose state is known."""
    known = [where_broken.fails, where_broken.passes, where_healthy.fails, where_healthy.passes]
    learnt = _RATES.given(np.array(known, dtype=float))
    return odds_broken(counts, learnt.hedged(share=0.05))  # a bug can become rarer, and a probe flakier


def jitter_of(heads: Sequence[Sequence[float]], noise: float) -> float:
    """How far the level usually moves from head to head, or 0 if the noise of single runs explains that."""
    levels = [level_of(values, noise) for values in heads]
    moves = [abs(one - other) for one, other in itertools.pairwise(levels)]
    if len(moves) < _FEWEST_MOVES or median(moves) <= 2 * noise:
        return 0.0
    return median(moves)


def settled_gap(before: Sequence[float], after: Sequence[float], noise: float, size: float) -> Gap | None:
    """None until the change is clearly larger or smaller than `size`, or more runs would hardly help."""
    count = min(len(before), len(after))
    if count < (_FEWEST_NOISY_RUNS if noise else _FEWEST_EXACT_RUNS):
        return None
    gap = Gap.between(before, after, noise)
    is_clear = abs(abs(gap.change) - size) >= _CLEAR * gap.error
    return gap if is_clear or count >= _MOST_RUNS else None
