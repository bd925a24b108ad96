"""Whether a commit has a failure, or the probe only fails now and then: run it until the odds say which."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..logparse.signatures import Signature
from ..model.observations import Observation
from ..stats.model import Verdict
from ..stats.one_sample import MOST_RUNS, odds_broken
from ..stats.rates import Counts, grid
from ..stats.retries import give_up
from .backend import Backend
from .state import Track

# Half of all bugs show every time. One that shows in under a quarter of the runs isn't told from a flaky probe.
_BROKEN = {0.9999: 0.5, 0.8: 0.15, 0.6: 0.1, 0.4: 0.125, 0.25: 0.125}
_HEALTHY = {0.001: 0.8, 0.02: 0.08, 0.05: 0.06, 0.1: 0.04, 0.15: 0.02}
_RATES = grid([(p, q, wp * wq) for p, wp in _BROKEN.items() for q, wq in _HEALTHY.items()])
_HEADS_REMEMBERED = 100


@dataclass(frozen=True)
class Symptom:
    """One failure, among the others that a probe has."""

    names: tuple[str, ...]
    tolerated: tuple[str, ...] = ()


class Runs:
    """This tick's runs, by commit."""

    def __init__(self, backend: Backend, track: Track) -> None:
        self._backend, self._track = backend, track
        self.at: dict[str, list[Observation]] = defaultdict(list)
        clean = [point for point in track.history[-_HEADS_REMEMBERED:] if point.clean]
        self._background = sum(point.fails for point in clean), sum(point.passes for point in clean)

    def again(self, commit: str) -> Observation:
        self.at[commit].append(seen := self._backend.run(commit))
        return seen

    def signature(self, failures: Sequence[Observation] = (), known: Sequence[str] = ()) -> Signature:
        seen = [one for own in self.at.values() for one in own]
        return Signature.learn(failures, [], [*seen, *filter(None, [self._track.passing])], known)

    def counts(self, commit: str, symptom: Symptom) -> Counts:
        return Counts.of(self._verdicts(commit, symptom))

    def odds(self, counts: Counts, elsewhere: Counts) -> float:
        """That these runs are a broken commit's. `elsewhere` counts the runs at commits known to have the failure."""
        learnt = _RATES.given(np.array([elsewhere.fails, elsewhere.passes, *self._background], dtype=float))
        return odds_broken(counts, learnt.hedged(share=0.05))  # a bug can become rarer, and a probe flakier

    def has(self, commit: str, symptom: Symptom, elsewhere: Counts, yes: float, no: float) -> bool | None:
        """Run until the odds are `yes` to 1 that it has the failure, or `no` to 1 that it hasn't."""
        while True:
            odds = self.odds(self.counts(commit, symptom), elsewhere)
            if odds >= yes or odds <= 1 / no:
                return odds >= yes
            if self.exhausted(commit, symptom):
                return None
            self.again(commit)

    def exhausted(self, commit: str, symptom: Symptom) -> bool:
        return len(self.at[commit]) >= MOST_RUNS or give_up(self._verdicts(commit, symptom))

    def _verdicts(self, commit: str, symptom: Symptom) -> list[Verdict]:
        signature = self.signature()

        def verdict(seen: Observation) -> Verdict:
            if signature.has_any(seen, symptom.names):
                return Verdict.FAIL
            return Verdict.PASS if seen.passed or signature.is_among(seen, symptom.tolerated) else no_verdict(seen)

        return [verdict(seen) for seen in self.at[commit]]


def no_verdict(seen: Observation) -> Verdict:
    return Verdict.UNTESTABLE if seen.untestable else Verdict.OTHER
