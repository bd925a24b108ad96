"""Measuring. Stored values only ever raise a suspicion: what is reported has been measured anew, side by side."""

import itertools
from statistics import median

from ..stats.model import Verdict
from ..stats.noise import Gap, level_of, noise_of
from ..stats.retries import give_up
from ..stats.two_sample import next_arm
from .odds import Runs, no_verdict
from .state import Track

_HEADS_FOR_THE_NOISE = 30
_FEWEST_EXACT_RUNS, _FEWEST_RUNS = 3, 6
# With a noise of 3%, this many on each side measure a change to within 0.9%.
_MOST_RUNS = 24
_CLEAR = 3  # standard errors


class Gauge:
    def __init__(self, track: Track, runs: Runs) -> None:
        self._runs = runs
        latest = track.history[-_HEADS_FOR_THE_NOISE:]
        self._stored = [point.values for point in latest if point.values and point.number >= track.setting_since]

    @property
    def noise(self) -> float:
        return noise_of([*self._stored, *map(self.values, self._runs.at)])

    @property
    def jitter(self) -> float:
        """How far the level usually moves from head to head, where that isn't the noise of single runs."""
        noise = self.noise
        levels = [level_of(values, noise) for values in self._stored]
        moves = [abs(one - other) for one, other in itertools.pairwise(levels)]
        return median(moves) if len(moves) >= _FEWEST_RUNS and median(moves) > 2 * noise else 0.0

    def values(self, commit: str) -> list[float]:
        return [seen.value for seen in self._runs.at[commit] if seen.value is not None]

    def measure(self, commit: str) -> float | None:
        misses: list[Verdict] = []
        while not give_up(misses):
            if (seen := self._runs.again(commit)).value is not None:
                return seen.value
            misses.append(no_verdict(seen))
        return None

    def fill(self, commit: str, count: int) -> bool:
        return all(self.measure(commit) is not None for _ in range(count - len(self.values(commit))))

    def compare(self, older: str, newer: str, line: float) -> Gap | None:
        """Interleaved runs, until the change is clearly larger or smaller than `line`. None if one gives no value."""
        sides: tuple[list[float], list[float]] = [], []
        while True:
            arm = next_arm([len(side) for side in sides])
            if (value := self.measure((older, newer)[arm])) is None:
                return None
            sides[arm].append(value)
            count = min(map(len, sides))
            if count >= _FEWEST_EXACT_RUNS and count >= (_FEWEST_RUNS if (noise := self.noise) else 0):
                gap = Gap.between(*sides, noise)
                if abs(abs(gap.change) - line) >= _CLEAR * gap.error or count >= _MOST_RUNS:
                    return gap
