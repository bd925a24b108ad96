"""A metric's level and noise, from runs among which a few may be far off, and whether two levels differ."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median

# A run this many standard deviations from its commit's median is an outlier, such as a cold start.
_OUTLIER = 7
# The differences worth finding are about twice the noise. This is their variance, in units of the noise's.
_EFFECT_VARIANCE = 4


def noise_of(series: Sequence[Sequence[float]]) -> float:
    """One run's standard deviation, pooled over the runs of several commits."""
    # The median difference between two runs is 0.95 standard deviations, whatever a few outliers do.
    gaps = [abs(one - other) for values in series for one, other in itertools.combinations(values[-10:], 2)]
    typical = median(gaps or [0]) or math.inf
    kept = [own for values in series if values and (own := _without_outliers(values, typical))]
    squares = sum((value - level) ** 2 for values in kept for level in [_mean(values)] for value in values)
    return math.sqrt(squares / max(1, sum(len(values) - 1 for values in kept)))


def level_of(values: Sequence[float], noise: float) -> float:
    return _mean(_without_outliers(values, noise) or [median(values)])


@dataclass(frozen=True)
class Gap:
    before: float
    after: float
    error: float  # the standard error of the change

    @classmethod
    def between(cls, before: Sequence[float], after: Sequence[float], noise: float) -> "Gap":
        error = noise * math.sqrt(1 / len(before) + 1 / len(after))
        return cls(level_of(before, noise), level_of(after, noise), error)

    @property
    def change(self) -> float:
        return self.after - self.before

    def beyond(self, least: float, errors: float) -> bool:
        return abs(self.change) >= max(least, errors * self.error) and not math.isclose(self.before, self.after)


def errors_to_differ(runs: int, other_runs: int, confidence: float) -> float:
    """The standard errors by which two levels must differ, in a t-test that may be looked at after every run.

    It is where the Bayes factor for a difference reaches 1 / (1 - confidence). For equal levels, Ville's
    inequality gives that a chance of at most 1 - confidence, however long the runs go on.
    """
    freedom, spread = runs + other_runs - 2, 1 + _EFFECT_VARIANCE / (1 / runs + 1 / other_runs)
    ratio = (math.sqrt(spread) / (1 - confidence)) ** (2 / (freedom + 1))
    return math.sqrt(freedom * (ratio - 1) / (1 - ratio / spread)) if ratio < spread else math.inf


def _without_outliers(values: Sequence[float], noise: float) -> Sequence[float]:
    middle = median(values)
    return [value for value in values if abs(value - middle) <= _OUTLIER * noise]


def _mean(values: Sequence[float]) -> float:
    """Exact for equal values, so that they have no noise."""
    return values[0] + fmean(value - values[0] for value in values)
