"""One search's runs: each is stored as it ends, and told to the listener."""

import itertools
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from ..errors import BisectbotError, Cancelled, Mistake
from ..executors.executor import Job, JobHandle
from ..history.repository import Commit
from ..logparse.metrics import comparable
from ..model.observations import JournalEntry, Observation
from ..model.results import CommitInfo, Result, Run
from ..model.variants import Purpose, Settings, Variant
from ..probe.rereading import reread
from ..stats.model import Ending
from ..system import locks
from ..text import plural, printable
from .progress import Activity, Progress
from .workbench import Workbench


def runs_of(variant: Variant, entries: Iterable[JournalEntry], series: str | None = None) -> list[Observation]:
    """Those of one series, or else of all."""
    alike = (entry for entry in entries if entry.variant.source == variant.source and entry.purpose.is_a_run)
    return [one.observation for one in alike if series in (None, one.purpose.series) and one.variant == variant]


def describe_commit(commit: Commit) -> CommitInfo:
    subject, author = commit.subject[:300], commit.author[:100]
    return CommitInfo(sha=commit.sha, subject=subject, author=author, time=commit.time, tags=commit.tags)


class Journal:
    def __init__(self, bench: Workbench, search_id: str) -> None:
        self.bench = bench
        self.id = self._first_id = search_id
        self.logs = bench.context.home.logs(search_id)
        self.entries = bench.store.entries(search_id)
        used = (path.name.partition("-")[0] for path in self.logs.glob("*.log"))
        self._numbers = itertools.count(1 + max((int(number) for number in used if number.isdecimal()), default=0))
        self._commits: dict[str, CommitInfo] = {}
        self._activities: dict[int, Activity] = {}
        self._progress = Progress(search_id)
        self._noted = ""
        self._lock = threading.RLock()

    def begin(self, question: str) -> None:
        """Say what is asked. Whoever asks again has probably mended what kept an end from being tested."""
        earlier = self.bench.store.search(self.id).result
        if earlier and earlier.ending == Ending.END_UNTESTABLE and not self._ran_since(earlier):
            tried = {run.commit for run in earlier.runs if run.verdict in ("other", "untestable")}
            stuck = tried & {earlier.good, earlier.bad}
            self.forget(lambda entry: entry.variant.source in stuck and entry.purpose.is_a_run)
        self._reread()
        runs = sum(entry.purpose.kind != "mark" for entry in self.entries)
        resuming = f", going on after {plural(runs, 'run')}" if runs else ""
        self.bench.context.listener.notice(f"Search {self.id}{resuming}: {question}; {self.bench.recipe.name}.")

    def follow(self, search_id: str) -> int:
        """Begin after a finished search: its runs count here too, and the probe keeps its files. Returns how many."""
        earlier = Journal(self.bench, search_id)
        earlier._reread()
        self._first_id, self.entries = search_id, [*earlier.entries, *self.entries]
        return sum(entry.purpose.is_a_run for entry in earlier.entries)

    def _reread(self) -> None:
        stored, self.entries = self.entries, []
        for entry in stored:
            seen = self.comparable(reread(entry.observation, self.logs, self.bench.metric))
            self.entries.append(entry.but(observation=seen))

    @contextmanager
    def handle(self, job: Job, cancel: threading.Event) -> Iterator[JobHandle]:
        """Where a job's logs go, and what it is doing. Any thread may call this."""
        number, commit = next(self._numbers), self.commit(job.variant.source)

        def activity(doing: str | None) -> None:
            with self._lock:
                self._activities.pop(number, None)
                if doing:
                    self._activities[number] = Activity(commit, doing)
                self.tell()

        activity("checking out")
        try:
            yield JobHandle(self._first_id, self.logs / f"{number:04}-{commit.sha[:9]}", cancel, activity)
        finally:
            activity(None)

    def comparable(self, seen: Observation) -> Observation:
        """With its value in the unit of the search's first."""
        return comparable(seen, next((one.observation for one in self.entries if one.observation.readings), None))

    def add(self, entry: JournalEntry) -> None:
        store, seen = self.bench.store, entry.observation
        store.add_entry(self.id, entry)
        self.entries.append(entry)
        timings = {} if entry.variant.cold else dict(seen.made)
        is_typical = entry.variant.settings == Settings() and not entry.purpose.is_a_hint
        if is_typical and seen.probe_log and not seen.timed_out:
            timings["probe"] = seen.seconds
        for kind, seconds in timings.items():
            store.add_timing(self.bench.timing_scope(kind), seconds)

    def take_marks(self) -> None:
        """Another process may add or remove one at any time."""
        marks = self.bench.store.marks(self._first_id)
        if marks != [entry for entry in self.entries if entry.purpose.kind == "mark"]:
            kept = [entry for entry in self.entries if entry.purpose.kind != "mark" or entry in marks]
            self.entries = [*kept, *(mark for mark in marks if mark not in kept)]

    def _ran_since(self, result: Result) -> bool:
        return any(entry.purpose.kind != "mark" for entry in self.entries[len(result.runs) :])

    def forget(self, unwanted: Callable[[JournalEntry], bool]) -> None:
        self.bench.store.drop_entries(self.id, unwanted)
        self.entries = [entry for entry in self.entries if not unwanted(entry)]

    def announce(self, run: Run, purpose: Purpose) -> None:
        shown = run.but(phase=purpose.kind, detail=": ".join(filter(None, (purpose.label, run.detail))))
        self.bench.context.listener.finished(self.commit(run.commit), shown)

    def tell(self, **changes: Any) -> None:
        """Send the listener the progress, with these fields changed."""
        with self._lock:
            seen = [entry.observation for entry in self.entries]
            counts: dict[str, Any] = {
                "runs": sum(bool(one.probe_log) for one in seen),
                "borrowed": sum(
                    bool(one.observation.probe_log) for one in self.entries if one.purpose.kind == "borrowed"
                ),
                "builds": sum("build" in one.made for one in seen),
            }
            self._progress = replace(self._progress, activities=tuple(self._activities.values()), **counts, **changes)
            self.bench.context.listener.progress(self._progress)
            if changes.get("stage", self._noted) != self._noted:
                self._noted = self._progress.stage
                self.bench.store.update(self.id, self._noted)

    def finish(self, result: Result) -> Result:
        self.bench.store.update(self.id, result.summary, result)
        return result

    def commit(self, sha: str) -> CommitInfo:
        return self.commits([sha])[sha]

    def commits(self, shas: Iterable[str]) -> dict[str, CommitInfo]:
        wanted = list(shas)
        for sha, found in self.bench.repository.commits(sha for sha in wanted if sha not in self._commits).items():
            self._commits[sha] = describe_commit(found)
        return {sha: self._commits[sha] for sha in wanted}


@contextmanager
def open_journal(bench: Workbench, key: str, title: str, command: str, fresh: bool = False) -> Iterator[Journal]:
    """The journal of this question, with whatever an earlier start left in it."""
    store, context = bench.store, bench.context
    search_id = store.open_search(key, title, command, fresh)

    def waiting() -> None:
        context.listener.notice(f"Search {search_id} is running in another process. Waiting for it.")

    with locks.exclusive(context.home.search_lock(search_id), context.cancel, waiting):
        journal = Journal(bench, search_id)
        try:
            yield journal
        except (BisectbotError, KeyboardInterrupt) as error:
            if isinstance(error, Mistake):  # so that a mended probe gets its try
                journal.forget(lambda entry: not entry.observation.started)
            stopped = isinstance(error, Cancelled | KeyboardInterrupt)
            note = "interrupted" if stopped else printable(f"stopped: {error}".partition("\n")[0])
            result = store.search(search_id).result
            store.update(search_id, result.summary if result and len(result.runs) == len(journal.entries) else note)
            raise
