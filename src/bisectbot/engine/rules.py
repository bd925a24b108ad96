"""How a search judges its runs: what counts as bad, how long a run may take, and how sure it must be."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..model.observations import JournalEntry, Observation
from ..model.request import Criterion
from ..model.variants import Variant

LONGER_LIMIT = "a longer limit"  # the series of runs that tell a slow commit from one that hangs
FIRST_LOOK = "a first look"  # the series of a run that is given up on early, and then says nothing
_TIMES_THE_GOOD_END = 10
_TIMES_A_SLOW_RUN = 3
_FIRST_TIMEOUT = 3600.0  # before the good end has given a time


@dataclass(frozen=True)
class Rules:
    criterion: Criterion
    timeout: float | None  # the user's own limit
    min_timeout: float
    expected_seconds: float  # of a run, until one has been timed
    confidence: float = 0.99
    min_rate: float = 0.25

    def time_limit(self, at_good: Sequence[Observation]) -> float:
        """After this long, a run counts as a hang."""
        times = [seen.seconds for seen in at_good if seen.passed]
        return self.timeout or max(self.min_timeout, _TIMES_THE_GOOD_END * max(times) if times else _FIRST_TIMEOUT)

    def least_limit(self, entries: Sequence[JournalEntry], bad: Variant) -> float:
        """Once the bad end is known to hang, and another commit to be merely slow, the limit must tell them apart."""
        longer = [entry for entry in entries if entry.purpose.series == LONGER_LIMIT]
        hangs = any(entry.variant == bad and entry.observation.timed_out for entry in longer)
        slow = [entry.observation.seconds for entry in longer if hangs and not entry.observation.timed_out]
        return max(self.timeout or self.min_timeout, _TIMES_A_SLOW_RUN * max(slow, default=0))
