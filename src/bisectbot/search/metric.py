"""Measurements turned into verdicts: a run fails if it lies on the bad end's side of a line between the ends."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist, mean, median

from .model import Sample, Verdict

FEWEST_RUNS = 5
FEWEST_EXACT_RUNS = 3  # when neither end varies at all
# Enough to tell apart two ends that are 1.2 times the noise apart. Closer ones would take thousands of runs to bisect.
MOST_RUNS = 20


@dataclass(frozen=True)
class Scale:
    good: float
    bad: float
    noise: float
    distinct: bool  # the gap is more than noise
    line: float = 0.5  # where passing turns to failing, as a share of the gap

    @classmethod
    def learn(cls, good: Sequence[float], bad: Sequence[float], confidence: float) -> "Scale":
        good, bad = _without_outliers(good, bad), _without_outliers(bad, good)
        means = mean(good), mean(bad)  # exact, so that equal values have no noise
        freedom = max(1, len(good) + len(bad) - 2)
        squares = sum((value - own) ** 2 for side, own in zip((good, bad), means, strict=True) for value in side)
        noise = math.sqrt(squares / freedom)
        # Two-sided, with a fifth of the allowed error since we look after each run; then Student's correction.
        normal = NormalDist().inv_cdf(1 - (1 - confidence) / 10)
        needed = normal + (normal**3 + normal) / (4 * freedom)
        gap = abs(means[1] - means[0])
        distinct = gap > needed * noise * math.sqrt(1 / len(good) + 1 / len(bad)) and not math.isclose(*means)
        return cls(*means, noise, distinct)

    def verdict(self, value: float) -> Verdict:
        return Verdict.FAIL if self.share(value) > self.line else Verdict.PASS

    def share(self, value: float) -> float:
        """0 at the good end's level, and 1 at the bad end's."""
        return (value - self.good) / (self.bad - self.good) if self.bad != self.good else 0.0

    def judged(self, sample: Sample) -> Sample:
        return sample if sample.value is None else replace(sample, verdict=self.verdict(sample.value))


def usable(sample: Sample) -> Sample:
    """A run that broke down measured nothing, whatever it printed. NaN and infinity lie on no scale."""
    if sample.value is None:
        return sample
    if sample.verdict in (Verdict.OTHER, Verdict.UNTESTABLE):
        return replace(sample, value=None)
    return sample if math.isfinite(sample.value) else Sample(sample.step, Verdict.OTHER)


def values_at(node: int, samples: Sequence[Sample]) -> list[float]:
    return [sample.value for sample in samples if sample.step.node == node and sample.value is not None]


def _without_outliers(values: Sequence[float], others: Sequence[float]) -> Sequence[float]:
    """A cold first run can be far off. Drop what lies ten typical deviations (about 7 sigma) from the median."""
    middles = median(values), median(others)
    typical = median(
        abs(value - middle) for side, middle in zip((values, others), middles, strict=True) for value in side
    )
    kept = [value for value in values if abs(value - middles[0]) <= 10 * typical]
    return kept if typical and len(kept) >= 0.75 * len(values) else values
