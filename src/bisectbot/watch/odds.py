"""Whether a commit has a failure, or the probe only fails now and then: run it until the odds say which."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..observations import Observation
from ..probing.signatures import Signature
from ..search.duel import Counts
from ..search.rates import Rates, log_sum
from .lab import Lab
from .state import Track

# Half of all bugs show every time. One that shows in under a quarter of the runs isn't told from a flaky probe.
_BROKEN = {0.9999: 0.5, 0.8: 0.15, 0.6: 0.1, 0.4: 0.125, 0.25: 0.125}
_HEALTHY = {0.001: 0.8, 0.02: 0.08, 0.05: 0.06, 0.1: 0.04, 0.15: 0.02}
_GRID = np.array([(p, q, wp * wq) for p, wp in _BROKEN.items() for q, wq in _HEALTHY.items()]).T
_RATES = Rates(_GRID[0], _GRID[1], _GRID[2])
_KEPT_ON_THE_PRIOR = 0.05  # a bug can become rarer, and a probe flakier
_HEADS_REMEMBERED = 100
# Enough to tell 25% from 5% at odds of 1,000, nine times in ten.
MOST_RUNS = 80
_MOST_WITHOUT_A_VERDICT = 4


@dataclass(frozen=True)
class Symptom:
    """One failure, among the others that a probe has."""

    names: tuple[str, ...]
    tolerated: tuple[str, ...] = ()


class Runs:
    """This tick's runs, by commit."""

    def __init__(self, lab: Lab, track: Track) -> None:
        self._lab, self._track = lab, track
        self.at: dict[str, list[Observation]] = defaultdict(list)
        clean = [point for point in track.history[-_HEADS_REMEMBERED:] if point.clean]
        self._background = sum(point.fails for point in clean), sum(point.passes for point in clean)

    def again(self, commit: str) -> Observation:
        self.at[commit].append(seen := self._lab.run(commit))
        return seen

    def signature(self, failures: Sequence[Observation] = ()) -> Signature:
        seen = [one for own in self.at.values() for one in own]
        return Signature.learn(failures, [], [*seen, *filter(None, [self._track.passing])])

    def counts(self, commit: str, symptom: Symptom) -> Counts:
        signature, seen = self.signature(), self.at[commit]
        fails = sum(signature.is_among(one, symptom.names) for one in seen)
        return Counts(fails, sum(one.passed or signature.is_among(one, symptom.tolerated) for one in seen))

    def odds(self, counts: Counts, elsewhere: Counts) -> float:
        """That these runs are a broken commit's. `elsewhere` is how the failure went where it is known to be."""
        learnt = _RATES.given(np.array([elsewhere.fails, elsewhere.passes, *self._background], dtype=float))
        sides = np.array([[counts.fails, counts.passes, 0, 0], [0, 0, counts.fails, counts.passes]], dtype=float)
        broken, healthy = log_sum(learnt.blended(_RATES, _KEPT_ON_THE_PRIOR).log_joint(sides))
        return math.exp(min(broken - healthy, 700))

    def has(self, commit: str, symptom: Symptom, elsewhere: Counts, yes: float, no: float) -> bool | None:
        """Run until the odds are `yes` to 1 that it has the failure, or `no` to 1 that it hasn't."""
        while True:
            counts = self.counts(commit, symptom)
            odds = self.odds(counts, elsewhere)
            if odds >= yes or odds <= 1 / no:
                return odds >= yes
            if self.exhausted(commit, counts):
                return None
            self.again(commit)

    def exhausted(self, commit: str, counts: Counts) -> bool:
        seen = self.at[commit]
        silent = len(seen) - counts.runs
        refused = bool(seen) and all(one.untestable for one in seen)
        return refused or len(seen) >= MOST_RUNS or silent >= _MOST_WITHOUT_A_VERDICT + counts.runs
