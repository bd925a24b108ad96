"""The policy's lab, made of real commits, builds and searches."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace

from ..commits.run import bisect
from ..engine.journal import Journal, open_journal
from ..engine.request import Request
from ..engine.verdicts import Judge, timeout_for
from ..engine.workbench import Workbench
from ..history.contents import reverted
from ..history.git import git_or_none
from ..observations import Entry, Observation
from ..results import Result
from ..runners.runner import Job
from ..system.gpus import visible_gpus
from ..text import digest
from .lab import Question
from .state import Track

_LOGS_KEPT = 500  # of one probe's runs outside a search


def setting_of(bench: Workbench) -> str:
    """A probe that declares nothing may use a GPU all the same."""
    return digest(bench.key("watch"), sorted({(gpu.name, gpu.driver) for gpu in visible_gpus()}))


class BenchLab:
    def __init__(self, journal: Journal, track: Track, confidence: float, unbuilt: dict[str, Observation]) -> None:
        """`unbuilt` holds this tick's failed builds, so that the next probe doesn't wait for them again."""
        self._journal, self._track, self._confidence, self._unbuilt = journal, track, confidence, unbuilt
        self._bench, self._repository = journal.bench, journal.bench.repository
        self._judge = Judge.of_single_runs(self._bench.setup)
        self._checked: set[str] = set()

    def run(self, commit: str) -> Observation:
        bench, passing = self._bench, self._track.passing
        if commit in self._unbuilt:
            return self._unbuilt[commit]
        if commit not in self._checked:
            if not self._repository.commit_id(commit):
                return Observation(commit=commit, untestable="the repository no longer has it")
            bench.check([commit])
            self._checked.add(commit)
        self._journal.tell(stage=f"probe {self._track.probe} at {commit[:9]}")
        timeout = timeout_for(bench.setup, [passing] if passing else [], bench.context.config.min_timeout)
        seen = self._journal.observe(Job(commit, bench.setup.builds, timeout), bench.context.cancel)
        # Counted in the progress, but not stored: the track keeps what matters of it.
        self._journal.entries.append(entry := Entry(observation=seen, phase="watch"))
        self._journal.announce(self._judge.run(entry))
        if seen.untestable and seen.started and not seen.probe_log:
            self._unbuilt[commit] = seen
        return seen

    def search(self, question: Question, fresh: bool) -> Result:
        bench = self._bench
        request = Request(
            **asdict(bench.setup), good=question.good, bad=question.bad, confidence=self._confidence, fresh=fresh
        )
        if not question.metric:
            declared = bench.probe.declared.metric is not None
            request = replace(request, metric=None, no_metric=declared, tolerate=question.tolerated)
        return bisect(request, bench.context)

    def merge_base(self, one: str, other: str) -> str | None:
        return git_or_none(self._repository.path, "merge-base", "--end-of-options", one, other) or None

    def ancestor(self, commit: str, steps: int) -> str:
        return self._repository.git("rev-list", "--first-parent", f"--max-count={steps + 1}", commit).split()[-1]

    def without(self, culprit: str, parent: str, at: str) -> str | None:
        return reverted(self._repository, culprit, parent, at) if self._repository.commit_id(culprit) else None


@contextmanager
def watch_journal(bench: Workbench, track: Track) -> Iterator[Journal]:
    """One for all of a probe's heads. Each search has its own."""
    command = shlex.join(["bisectbot", "watch", "--branch", track.branch, "--probe", track.probe])
    key = bench.key("watch", track.branch, track.probe)
    with open_journal(bench, key, f"{track.probe} on {track.branch}", command) as journal:
        yield journal
        logs = sorted(journal.logs.glob("*.log"), key=lambda log: log.stat().st_mtime_ns)
        for log in logs[:-_LOGS_KEPT]:
            with suppress(OSError):
                log.unlink()
