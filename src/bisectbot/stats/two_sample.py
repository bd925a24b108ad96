"""Whether one thing fails and another doesn't, from interleaved runs of both."""

import math
from collections.abc import Sequence

import numpy as np

from .rates import Counts, Rates, log_sum

# Odds at which a difference is given up on. A real one sinks this low in well under 1% of comparisons.
_HOPELESS = 1e-3


def differ(broken: Counts, healthy: Counts, rates: Rates, confidence: float) -> bool | None:
    """Compare "they fail at these two rates" with the one common rate that fits the runs best. None until it is clear.

    If they do share a rate, whatever it is, the odds ever reach k in at most 1 of k comparisons (Ville's
    inequality). So it is sound to look after each run, as long as `rates` didn't come from these runs.
    """
    log_odds = _log_odds(broken, healthy, rates)
    return None if math.log(_HOPELESS) < log_odds < -math.log(1 - confidence) else log_odds > 0


def confidence_in(broken: Counts, healthy: Counts, rates: Rates) -> float:
    """The highest confidence at which these runs show a difference."""
    return max(0.0, -math.expm1(-_log_odds(broken, healthy, rates)))


def _log_odds(broken: Counts, healthy: Counts, rates: Rates) -> float:
    counts = np.array([broken.fails, broken.passes, healthy.fails, healthy.passes], dtype=float)
    pooled = (broken.fails + healthy.fails, broken.passes + healthy.passes)
    best_common = sum(count * math.log(count / sum(pooled)) for count in pooled if count)
    return float(log_sum(rates.log_joint(counts))) - best_common


def next_arm(runs: Sequence[int]) -> int:
    """The arm with the fewest runs. Rounds go AB BA BA AB, so a fault on every nth run favours neither."""
    shift = min(runs).bit_count()
    return min(range(len(runs)), key=lambda arm: (runs[arm], (arm + shift) % len(runs)))
