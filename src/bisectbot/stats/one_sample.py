"""Whether one commit or set-up is broken, from its own runs: a sequential probability ratio test."""

import math

import numpy as np

from .rates import Counts, Rates, log_sum

MOST_RUNS = 80  # enough to tell a failure rate of 25% from 5% at odds of 1,000, nine times in ten
_ODDS_FOR_THE_EXPECTED = 25


def odds_broken(counts: Counts, rates: Rates) -> float:
    sides = np.array([[counts.fails, counts.passes, 0, 0], [0, 0, counts.fails, counts.passes]], dtype=float)
    broken, healthy = log_sum(rates.log_joint(sides))
    return math.exp(min(broken - healthy, 700))


def is_broken(counts: Counts, rates: Rates, confidence: float) -> bool | None:
    """None until the runs say. One run never does: it may have been an accident."""
    odds = odds_broken(counts, rates)
    return odds > 1 if counts.runs > 1 and not 1 - confidence < odds < 1 / (1 - confidence) else None


def is_broken_if_expected(counts: Counts, rates: Rates, confidence: float, expected: bool | None) -> bool | None:
    """Where one answer is expected, a single run that agrees may be enough."""
    broken = is_broken(counts, rates, confidence)
    if broken is not None or expected is None or not counts.runs:
        return broken
    odds = odds_broken(counts, rates)
    odds_for_the_expected = odds if expected else 1 / odds
    return expected if odds_for_the_expected >= _ODDS_FOR_THE_EXPECTED else None
