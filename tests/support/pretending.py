"""Searches whose runs are a function call: real git, store and statistics, but no checkout and no process."""

from dataclasses import replace

from bisectbot.executors.machine import Machine
from bisectbot.executors.threads import ThreadExecutor
from bisectbot.model.failures import Error, Rank
from bisectbot.model.observations import Observation

PASS, BUG, OTHER, SKIP, NO_BUILD = "pass", "bug", "other", "skip", "no build"


class Pretend:
    """An `open_executor`. `outcome(commit, spec)` gives one of the names above, a measurement or an observation."""

    def __init__(self, outcome, shortcuts=()):
        self.shortcuts = shortcuts
        self.outcome, self.calls, self.closed = outcome, [], 0

    def __call__(self, spec, repository, commits, cache, notice, cancel):
        def run(submission, handle):
            job = submission.job
            self.calls.append(commit := job.variant.commit)
            self.repository, self.job = repository, job
            how = self.outcome(commit, replace(spec, experiment=submission.experiment).varied(job.variant.settings))
            return how if isinstance(how, Observation) else _observation(commit, how)

        executor = ThreadExecutor(Machine(spec, repository, commits[-1], cache, notice), spec.jobs, run, self._close)
        executor.shortcuts = lambda: self.shortcuts
        return executor

    def _close(self):
        self.closed += 1


def _observation(commit, how):
    if how == NO_BUILD:
        return Observation(commit=commit, untestable="the build failed")
    facts = {"value": how} if isinstance(how, float) else {}
    if how == SKIP:
        facts = {"untestable": "the probe skipped it"}
    if how in (BUG, OTHER):
        facts = {"status": 1, "errors": [Error(rank=Rank.EXCEPTION, kind="Error", text=how, line=f"Error: {how}")]}
    return Observation(commit=commit, seconds=1.0, probe_log="probe.log", **facts)
