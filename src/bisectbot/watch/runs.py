"""One tick's runs of one probe. It makes more until `stats/monitoring.py` has an answer."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ..logparse.signatures import Signature
from ..model.observations import Observation
from ..model.watch import Track
from ..stats.model import Verdict
from ..stats.monitoring import jitter_of, odds_of_a_bug, settled_gap
from ..stats.noise import Gap, noise_of
from ..stats.one_sample import MOST_RUNS
from ..stats.rates import Counts
from ..stats.retries import give_up
from ..stats.two_sample import next_arm
from .backend import Backend

_HEADS_FOR_FLAKINESS = 100
_HEADS_FOR_THE_NOISE = 30


@dataclass(frozen=True)
class Symptom:
    """One failure, among the others that a probe has."""

    names: tuple[str, ...]
    tolerated: tuple[str, ...] = ()


class Runs:
    """Earlier ticks only say how flaky and how noisy the probe is. What is reported has been run anew."""

    def __init__(self, backend: Backend, track: Track) -> None:
        self._backend = backend
        self._track = track
        self.at: dict[str, list[Observation]] = defaultdict(list)
        clean = [point for point in track.history[-_HEADS_FOR_FLAKINESS:] if point.clean]
        self._healthy = Counts(sum(one.fails for one in clean), sum(one.passes for one in clean))
        latest = track.history[-_HEADS_FOR_THE_NOISE:]
        comparable = [point for point in latest if point.number >= track.setting_since]
        self._earlier_values = [point.values for point in comparable if point.values]

    def again(self, commit: str) -> Observation:
        seen = self._backend.run(commit)
        self.at[commit].append(seen)
        return seen

    def signature(self, failures: Sequence[Observation] = (), known: Sequence[str] = ()) -> Signature:
        seen = [one for own in self.at.values() for one in own]
        return Signature.learn(failures, [], [*seen, *filter(None, [self._track.passing])], known)

    def counts(self, commit: str, symptom: Symptom) -> Counts:
        return Counts.of(self._verdicts(commit, symptom))

    def odds(self, counts: Counts, where_broken: Counts) -> float:
        return odds_of_a_bug(counts, where_broken, self._healthy)

    def has(self, commit: str, symptom: Symptom, where_broken: Counts, yes: float, no: float) -> bool | None:
        """Run until the odds are `yes` to 1 that it has the failure, or `no` to 1 that it hasn't."""
        while True:
            odds = self.odds(self.counts(commit, symptom), where_broken)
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
            if seen.passed or signature.is_among(seen, symptom.tolerated):
                return Verdict.PASS
            return _no_verdict(seen)

        return [verdict(seen) for seen in self.at[commit]]

    def values(self, commit: str) -> list[float]:
        return [seen.value for seen in self.at[commit] if seen.value is not None]

    @property
    def noise(self) -> float:
        return noise_of([*self._earlier_values, *map(self.values, self.at)])

    @property
    def jitter(self) -> float:
        return jitter_of(self._earlier_values, self.noise)

    def measure_until(self, commit: str, count: int) -> bool:
        """False if it stopped giving values before it had `count`."""
        missing = count - len(self.values(commit))
        return all(self._measure(commit) is not None for _ in range(missing))

    def compare(self, older: str, newer: str, size: float) -> Gap | None:
        """New, interleaved runs, to tell whether the change is larger than `size`. None if one gives no value."""
        sides: tuple[list[float], list[float]] = [], []
        gap = None
        while gap is None:
            side = next_arm([len(values) for values in sides])
            value = self._measure((older, newer)[side])
            if value is None:
                return None
            sides[side].append(value)
            gap = settled_gap(*sides, self.noise, size)
        return gap

    def _measure(self, commit: str) -> float | None:
        misses: list[Verdict] = []
        while not give_up(misses):
            seen = self.again(commit)
            if seen.value is not None:
                return seen.value
            misses.append(_no_verdict(seen))
        return None


def _no_verdict(seen: Observation) -> Verdict:
    return Verdict.UNTESTABLE if seen.untestable else Verdict.OTHER
