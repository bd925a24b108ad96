"""A metric's level and noise, from runs among which a few may be far off."""

import itertools
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, median

_HIGHER = re.compile(r"throughput|per_?s|/s|\b(tps|qps|rps|fps|t?flops|speed(up)?|accuracy|acc|score|bandwidth)\b")
_LOWER = re.compile(r"\b(latency|time|duration|seconds|secs?|ms|ttft|tpot|itl|loss|errors?|perplexity|memory)\b")
# A difference of neighbouring runs this many times the typical one (about 4 sigma) is a stray, such as a cold start.
_STRAY = 6


def better_by_name(metric: str) -> str:
    name = metric.lower()
    words = name.replace("_", " ")
    higher, lower = _HIGHER.search(name) or _HIGHER.search(words), _LOWER.search(words)
    return "same" if bool(higher) == bool(lower) else "higher" if higher else "lower"


def noise_of(series: Iterable[Sequence[float]]) -> float:
    """One run's standard deviation, from neighbouring runs at one commit, so that no step or drift adds to it."""
    gaps = [abs(one - other) for values in series for one, other in itertools.pairwise(values)]
    if not gaps:
        return 0.0
    limit = _STRAY * median(gaps)
    return math.hypot(*(kept := [gap for gap in gaps if gap <= limit])) / math.sqrt(2 * len(kept))


def level_of(values: Sequence[float], noise: float) -> float:
    middle = median(values)
    return fmean([value for value in values if abs(value - middle) <= 4 * noise] or [middle])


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

    def describe(self, metric: str) -> str:
        share = f" ({self.change / abs(self.before):+.1%})" if self.before else ""
        return f"{metric} went from {self.before:.6g} to {self.after:.6g}{share}"
