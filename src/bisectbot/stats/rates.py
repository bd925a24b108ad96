"""How often a broken and a healthy commit fail: a grid of possibilities, each with a weight."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from .graph import Floats
from .model import FLAKY_IF_UNKNOWN, Problem, Verdict

# Keeps logarithms finite where a rate is 0 or 1.
_NEVER = 1e-9


@dataclass(frozen=True)
class Counts:
    fails: int = 0
    passes: int = 0

    @classmethod
    def of(cls, verdicts: Sequence[Verdict]) -> "Counts":
        return cls(verdicts.count(Verdict.FAIL), verdicts.count(Verdict.PASS))

    @property
    def runs(self) -> int:
        return self.fails + self.passes


@dataclass(frozen=True)
class Rates:
    broken: Floats
    healthy: Floats
    weights: Floats
    prior: Floats  # the weights before any run

    @cached_property
    def _logs(self) -> Floats:
        return np.log([self.broken, 1 - self.broken, self.healthy, 1 - self.healthy])

    def log_likelihood(self, counts: Floats) -> Floats:
        """For rows of (broken fails, broken passes, healthy fails, healthy passes): one column per grid point."""
        return counts @ self._logs

    def log_joint(self, counts: Floats) -> Floats:
        return self.log_likelihood(counts) + np.log(self.weights + 1e-300)

    def given(self, counts: Floats) -> "Rates":
        return replace(self, weights=normalised(self.log_joint(counts)))

    def hedged(self, *, share: float = 0.02) -> "Rates":
        """With a share of the weight back on the prior, for runs elsewhere that may fail at a rate of their own."""
        return replace(self, weights=(1 - share) * self.weights + share * self.prior)


def normalised(logs: Floats, axis: int = -1) -> Floats:
    weights = np.exp(logs - logs.max(axis, keepdims=True))
    shares: Floats = weights / weights.sum(axis, keepdims=True)
    return shares


def log_sum(logs: Floats, axis: int = -1) -> Floats:
    top = logs.max(axis, keepdims=True)
    total: Floats = top.squeeze(axis) + np.log(np.exp(logs - top).sum(axis))
    return total


def runs_to_rule_out(rate: float, confidence: float) -> int:
    """Passes in a row that a bug of this rate gives less than once in 1/(1-confidence): 17 for 25% at 0.99."""
    return 1 if rate >= 1 else max(1, math.ceil(math.log(1 - confidence) / math.log(1 - rate)))


def grid(points: list[tuple[float, float, float]]) -> Rates:
    broken, healthy, weights = np.array(points).T
    weights /= weights.sum()
    return Rates(broken.clip(_NEVER, 1 - _NEVER), healthy.clip(_NEVER, 1 - _NEVER), weights, weights)


_FLAKY_RATES = (0.95, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.22, 0.15, 0.1, 0.05)
# One probe in ten is taken to fail now and then on healthy commits.
_HEALTHY = {0.0: 0.9, 0.01: 0.03, 0.04: 0.035, 0.1: 0.02, 0.2: 0.015}


def _broken_rates(flaky: float) -> dict[float, float]:
    return {1.0: 1 - flaky} | dict.fromkeys(_FLAKY_RATES, flaky / len(_FLAKY_RATES))


@cache
def failure_rates(flaky: float) -> Rates:
    """A kind of failure that seldom comes and goes on broken commits seldom does on healthy ones."""
    by_accident = flaky / FLAKY_IF_UNKNOWN
    points = []
    for broken, weight in _broken_rates(flaky).items():
        for healthy, share in _HEALTHY.items():
            # Less than three times the rate is too close to "no commit is to blame" to tell apart.
            if 3 * healthy <= broken:
                points.append((broken, healthy, weight * share * (by_accident if healthy else 1)))
    return grid(points)


FAILURES = failure_rates(FLAKY_IF_UNKNOWN)

# Noise carries a measurement across the midpoint about equally often from either side.
_CROSSINGS = (0.0, 0.015, 0.04, 0.1, 0.2, 0.33)
MEASUREMENTS = grid(
    [
        (1 - down, up, (4.0 if i == j == 0 else 1.0) * 0.3 ** abs(i - j))
        for i, down in enumerate(_CROSSINGS)
        for j, up in enumerate(_CROSSINGS)
    ]
)

# No commit is to blame: one rate everywhere.
EVERYWHERE = grid([(rate, rate, weight) for rate, weight in _broken_rates(FLAKY_IF_UNKNOWN).items()])


def rates_for(problem: Problem) -> Rates:
    return MEASUREMENTS if problem.metric else failure_rates(problem.flaky)
