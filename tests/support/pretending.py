"""Searches whose runs are a function call: real git, store and statistics, but no checkout and no process."""

from bisectbot.engine.journal import Journal
from bisectbot.failures import Error, Rank
from bisectbot.observations import Observation

PASS, BUG, OTHER, SKIP, NO_BUILD = "pass", "bug", "other", "skip", "no build"


def pretend(monkeypatch, outcome):
    """`outcome(commit, bench)` gives one of the names above, or a measurement. Returns a list that gets each call."""
    calls = []

    def observe(journal, job, cancel, bench=None):
        bench = bench or journal.bench
        calls.append((job.commit, bench))
        return _observation(job.commit, outcome(job.commit, bench))

    monkeypatch.setattr(Journal, "observe", observe)
    return calls


def _observation(commit, how):
    if how == NO_BUILD:
        return Observation(commit=commit, untestable="the build failed")
    facts = {"value": how} if isinstance(how, float) else {}
    if how == SKIP:
        facts = {"untestable": "the probe skipped it"}
    if how in (BUG, OTHER):
        facts = {"status": 1, "errors": [Error(rank=Rank.EXCEPTION, kind="Error", text=how, line=f"Error: {how}")]}
    return Observation(commit=commit, seconds=1.0, probe_log="probe.log", **facts)
