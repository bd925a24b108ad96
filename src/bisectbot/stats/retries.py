"""When to stop running something that neither passes nor fails in the way that is searched for."""

from collections.abc import Sequence

from .model import Verdict

# An unrelated failure in 10% of runs comes three times in a row once in 1,000; one in 30%, six times once in 1,400.
_TRIES, _TRIES_IF_FLAKY = 3, 6
_TRIES_AFTER_A_SKIP = 2


def give_up(verdicts: Sequence[Verdict], probe_skipped: bool = False, *, flaky: bool = False) -> bool:
    """From one commit's runs, in order.

    `probe_skipped`: it was the probe that said "untestable", which may be an accident. A failed build is none.
    `flaky`: runs without a verdict were seen to come and go at other commits.
    """
    undecided = [verdict in (Verdict.OTHER, Verdict.UNTESTABLE) for verdict in verdicts]
    tries = _TRIES_IF_FLAKY if flaky or not all(undecided) else _TRIES
    if all(undecided) and Verdict.UNTESTABLE in verdicts:
        tries = 1 if not probe_skipped else tries if flaky else _TRIES_AFTER_A_SKIP
    return undecided[-tries:] == [True] * tries
