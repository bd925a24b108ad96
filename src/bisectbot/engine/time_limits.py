"""How long a run may take before it counts as a hang."""

from collections.abc import Sequence

from ..model.observations import JournalEntry, Observation
from ..model.variants import Variant
from .request import Setup

_TIMES_THE_GOOD_END = 10
_FIRST_TIMEOUT = 3600.0  # before the good end has given a time
LONGER_LIMIT = "a longer limit"  # the series of runs that tell a slow commit from one that hangs
_TIMES_A_SLOW_RUN = 3


def timeout_for(setup: Setup, at_good: Sequence[Observation], least: float) -> float:
    times = [seen.seconds for seen in at_good if seen.passed]
    return setup.timeout or max(least, _TIMES_THE_GOOD_END * max(times) if times else _FIRST_TIMEOUT)


def least_limit(setup: Setup, min_timeout: float, entries: Sequence[JournalEntry], bad: Variant) -> float:
    """Once the bad end is known to hang, and another commit to be merely slow, the limit must tell the two apart."""
    longer = [entry for entry in entries if entry.purpose.series == LONGER_LIMIT]
    hangs = any(entry.variant == bad and entry.observation.timed_out for entry in longer)
    slow = [entry.observation.seconds for entry in longer if hangs and not entry.observation.timed_out]
    return max(setup.timeout or min_timeout, _TIMES_A_SLOW_RUN * max(slow, default=0))
