"""Searches whose runs are a function call: real git, store and statistics, but no checkout and no process."""

from bisectbot.executors.local import LocalRunner
from bisectbot.model.failures import Error, Rank
from bisectbot.model.observations import Observation

PASS, BUG, OTHER, SKIP, NO_BUILD = "pass", "bug", "other", "skip", "no build"


class Pretend:
    """An `open_runner`. `outcome(commit, assignment)` gives one of the names above, a measurement or an observation."""

    def __init__(self, outcome):
        self.outcome, self.calls, self.closed = outcome, [], 0

    def __call__(self, assignment, repository, commits, cache, notice, cancel):
        pretend = self

        class Runner(LocalRunner):
            def run(self, job, handle):
                pretend.calls.append(commit := job.variant.commit)
                pretend.repository, pretend.job = repository, job
                how = pretend.outcome(commit, assignment.varied(job.variant.settings))
                return how if isinstance(how, Observation) else _observation(commit, how)

            def close(self):
                pretend.closed += 1

        return Runner(assignment, repository, commits[-1], cache, notice)


def _observation(commit, how):
    if how == NO_BUILD:
        return Observation(commit=commit, untestable="the build failed")
    facts = {"value": how} if isinstance(how, float) else {}
    if how == SKIP:
        facts = {"untestable": "the probe skipped it"}
    if how in (BUG, OTHER):
        facts = {"status": 1, "errors": [Error(rank=Rank.EXCEPTION, kind="Error", text=how, line=f"Error: {how}")]}
    return Observation(commit=commit, seconds=1.0, probe_log="probe.log", **facts)
