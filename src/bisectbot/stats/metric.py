"""Measurements turned into verdicts: a run fails if it lies on the bad end's side of a line between the ends."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from .model import Problem, Sample, Verdict
from .noise import Gap, errors_to_differ, noise_of

FEWEST_RUNS = 5
FEWEST_EXACT_RUNS = 3  # when neither end varies at all
# Enough to tell apart two ends that are 1.2 times the noise apart. Closer ones would take thousands of runs to bisect.
MOST_RUNS = 26


@dataclass(frozen=True)
class Scale:
    good: float
    bad: float
    noise: float
    distinct: bool  # the gap is more than noise
    line: float = 0.5  # where passing turns to failing, as a share of the gap

    @classmethod
    def learn(cls, good: Sequence[float], bad: Sequence[float], confidence: float) -> "Scale":
        noise = noise_of([good, bad])
        gap = Gap.between(good, bad, noise)
        errors = errors_to_differ(len(good), len(bad), confidence) if noise else 0
        return cls(gap.before, gap.after, noise, gap.beyond(0, errors))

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


def scale_of(problem: Problem, samples: Sequence[Sample]) -> Scale | None:
    good, bad = (values_at(end, samples) for end in (problem.good, problem.bad))
    return Scale.learn(good, bad, problem.confidence) if good and bad else None
