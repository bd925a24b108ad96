"""Whether one thing fails and another doesn't, from interleaved runs of both."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from .rates import Rates, log_sum

# Odds at which a difference is given up on. A real one sinks this low in well under 1% of duels.
_HOPELESS = 1e-3


class Duel(Enum):
    OPEN = auto()
    DIFFERENT = auto()
    ALIKE = auto()


@dataclass(frozen=True)
class Counts:
    fails: int = 0
    passes: int = 0

    @property
    def runs(self) -> int:
        return self.fails + self.passes


def judge(broken: Counts, healthy: Counts, rates: Rates, confidence: float) -> Duel:
    """Compare "they fail at these two rates" with the one common rate that fits the runs best.

    If they do share a rate, whatever it is, the odds ever reach k in at most 1 of k duels (Ville's
    inequality). So it is sound to look after each run, as long as `rates` didn't come from these runs.
    """
    counts = np.array([broken.fails, broken.passes, healthy.fails, healthy.passes], dtype=float)
    pooled = (broken.fails + healthy.fails, broken.passes + healthy.passes)
    best_common = sum(count * math.log(count / sum(pooled)) for count in pooled if count)
    log_odds = float(log_sum(rates.log_joint(counts))) - best_common
    if log_odds >= -math.log(1 - confidence):
        return Duel.DIFFERENT
    return Duel.ALIKE if log_odds <= math.log(_HOPELESS) else Duel.OPEN


def next_arm(runs: Sequence[int]) -> int:
    """The arm with the fewest runs. Rounds go AB BA BA AB, so a fault on every nth run favours neither."""
    round_number = min(runs)
    shift = round_number.bit_count()
    return min(range(len(runs)), key=lambda arm: (runs[arm], (arm + shift) % len(runs)))
