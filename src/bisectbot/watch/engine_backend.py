"""The policy's real backend: it runs the probe and the searches through the engine."""

import shlex
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from ..commands.compare import compare, request_for
from ..commands.parts import Parts, open_loop
from ..commands.run import bisect
from ..config.watch import Watched
from ..engine.baseline import Baseline
from ..engine.loop import Loop
from ..engine.trials import repeat
from ..engine.verdicts import Judge
from ..history.git import git_or_none
from ..history.patches import reverted
from ..logparse.metrics import comparable
from ..model.comparisons import Row
from ..model.observations import Observation
from ..model.request import Request
from ..model.results import Result
from ..model.variants import Job, Purpose
from ..model.watch import Track
from ..probe.catalog import BATTERY
from ..system.gpus import visible_gpus
from ..system.shell_variables import shaping_variables
from ..text import digest
from .backend import Question

_KEPT = 500  # of one probe's runs outside a search, and of their logs


def setting_of(parts: Parts) -> str:
    """While this stays the same, the numbers of different ticks can be compared."""
    gpus = sorted({(gpu.name, gpu.driver) for gpu in visible_gpus()})  # a probe may use one without saying so
    experiment = parts.workloads.own
    shell = shaping_variables(parts.context.sandbox.inherited(), experiment.text)
    machine = parts.builds.recipe.identity(), parts.executor.machines.hardware(), gpus
    return digest(experiment.digest, parts.context.config.env, shell, parts.setup.builds, machine)


class EngineBackend:
    def __init__(
        self,
        parts: Parts,
        loop: Loop,
        track: Track,
        watched: Watched,
        confidence: float,
        unbuilt: dict[str, Observation],
    ) -> None:
        """`unbuilt` holds this tick's failed builds, so that the next probe doesn't wait for them again."""
        self._loop, self._track, self._confidence, self._unbuilt = loop, track, confidence, unbuilt
        self._parts, self._repository, self._at_a_head = parts, parts.repository, watched.runs
        self._given: Counter[str] = Counter()
        self._params = watched.params

    def run(self, commit: str) -> Observation:
        """The commit's next run of this tick. After an interruption, the stored ones come first."""
        parts, passing = self._parts, self._track.passing
        if commit in self._unbuilt:
            return self._unbuilt[commit]
        if not self._given[commit]:
            if not self._repository.commit_id(commit):
                return Observation(commit=commit, untestable="the repository no longer has it")
            parts.builds.check(parts.variant(commit), [commit])
        self._loop.journal.tell(stage=f"probe {self._track.probe} at {commit[:9]}")
        timeout = parts.rules.time_limit([passing] if passing else [])
        job = Job(parts.variant(commit), _purpose(self._track), timeout)
        # Once a head has proved testable, the rest of its runs can go side by side.
        wanted = max(self._given[commit] + 1, self._at_a_head if commit == self._track.head else 0)
        runs = repeat(self._loop, job, wanted, Judge.of_single_runs(parts.rules.criterion))
        seen = comparable(runs[min(self._given[commit], len(runs) - 1)], passing)
        baseline = Baseline.learn(parts.rules.criterion, at_bad=[], at_good=[passing] if passing else [])
        seen = baseline.with_hidden_failures(seen)
        self._given[commit] += 1
        if seen.untestable and seen.started and not seen.probe_log:
            self._unbuilt[commit] = seen
        return seen

    def search(self, question: Question, fresh: bool) -> Result:
        parts = self._parts
        request = Request(
            **vars(parts.setup), good=question.good, bad=question.bad, confidence=self._confidence, fresh=fresh
        )
        if not question.metric:
            declared = parts.workloads.own.probe.declared.metric is not None
            request = replace(request, metric=None, metric_regex=None, no_metric=declared, tolerate=question.tolerated)
        return bisect(request, parts.context)

    def compare(self, good: str, bad: str) -> Result:
        return compare(self._with_the_battery(good, bad), self._parts.context)

    def search_for(self, row: Row, good: str, bad: str) -> Result:
        return bisect(request_for(row, self._with_the_battery(good, bad)), self._parts.context)

    def _with_the_battery(self, good: str, bad: str) -> Request:
        request = Request(**vars(self._parts.setup), good=good, bad=bad, confidence=self._confidence)
        return replace(request, probe=BATTERY, params=self._params)

    def merge_base(self, one: str, other: str) -> str | None:
        return git_or_none(self._repository.path, "merge-base", "--end-of-options", one, other) or None

    def ancestor(self, commit: str, steps: int) -> str:
        return self._repository.git("rev-list", "--first-parent", f"--max-count={steps + 1}", commit).split()[-1]

    def without(self, culprit: str, parent: str, at: str) -> str | None:
        return reverted(self._repository, culprit, parent, at) if self._repository.commit_id(culprit) else None


def _purpose(track: Track) -> Purpose:
    return Purpose(kind="watch", series=f"after {track.checked}")


@contextmanager
def watch_loop(parts: Parts, track: Track, fresh: bool) -> Iterator[Loop]:
    """One for all of a probe's heads. Each search has its own."""
    given = {"--probe": parts.setup.probe and track.probe, "--serve": parts.setup.serve}
    what = [word for flag, value in given.items() if value for word in (flag, value)]
    command = shlex.join(["bisectbot", "watch", "--branch", track.branch, *what])
    key = parts.key("watch", track.branch, track.probe)
    parts.released.adopt(key, "watch", track.branch, track.probe)
    with open_loop(parts, key, f"{track.probe} on {track.branch}", command) as loop:
        journal = loop.journal
        stale = journal.entries if fresh else journal.entries[:-_KEPT]
        numbers = {entry.number for entry in stale}
        journal.forget(lambda entry: entry.number in numbers)
        journal.entries = [entry for entry in journal.entries if entry.purpose == _purpose(track)]
        yield loop
        logs = sorted(journal.logs.glob("*.log"), key=lambda log: log.stat().st_mtime_ns)
        for log in logs[:-_KEPT]:
            with suppress(OSError):
                log.unlink()
