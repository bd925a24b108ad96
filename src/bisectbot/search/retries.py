"""When to stop running something that neither passes nor fails in the way that is searched for."""

from collections.abc import Sequence

from .model import Verdict

# An unrelated failure in 10% of runs comes three times in a row once in 1,000; one in 30%, six times once in 1,400.
_TRIES, _TRIES_IF_FLAKY = 3, 6


def give_up(verdicts: Sequence[Verdict], *, flaky: bool = False) -> bool:
    """From one commit's runs, in order. `flaky` says that unrelated failures were seen to come and go elsewhere."""
    undecided = [verdict in (Verdict.OTHER, Verdict.UNTESTABLE) for verdict in verdicts]
    if all(undecided) and Verdict.UNTESTABLE in verdicts:
        return True  # a failed build would fail again
    tries = _TRIES_IF_FLAKY if flaky or not all(undecided) else _TRIES
    return undecided[-tries:] == [True] * tries
