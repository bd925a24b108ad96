"""One search's observations: each is stored as it is made, and told to the listener."""

import itertools
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from ..errors import BisectbotError, Cancelled
from ..observations import Entry, Observation
from ..results import CommitInfo, Result, Run
from ..runners.runner import Errand, Job
from ..system import locks
from ..text import printable
from .progress import Activity, Progress
from .workbench import Workbench


class Journal:
    def __init__(self, bench: Workbench, search_id: str) -> None:
        self.bench = bench
        self.id = search_id
        self.logs = bench.context.home.logs(search_id)
        self.entries = bench.store.entries(search_id)
        used = (path.name.partition("-")[0] for path in self.logs.glob("*.log"))
        self._numbers = itertools.count(1 + max((int(number) for number in used if number.isdecimal()), default=0))
        self._commits: dict[str, CommitInfo] = {}
        self._activities: dict[int, Activity] = {}
        self._progress = Progress(search_id)
        self._lock = threading.RLock()

    def observe(self, job: Job, cancel: threading.Event, bench: Workbench | None = None) -> Observation:
        """Run a job. Any thread may call this."""
        bench, number, commit = bench or self.bench, next(self._numbers), self.commit(job.commit)

        def activity(doing: str | None) -> None:
            with self._lock:
                self._activities.pop(number, None)
                if doing:
                    self._activities[number] = Activity(commit, doing)
                self.tell()

        activity("checking out")
        try:
            seen = bench.runner.run(job, Errand(self.id, self.logs / f"{number:04}-{job.commit[:9]}", cancel, activity))
        finally:
            activity(None)
        timings = {} if job.cold else dict(seen.made)
        if seen.probe_log and not seen.timed_out:
            timings["probe"] = seen.seconds
        for kind, seconds in timings.items():
            bench.store.add_timing(bench.timing_scope(kind), seconds)
        return seen

    def add(self, entry: Entry) -> None:
        self.bench.store.add_entry(self.id, entry)
        self.entries.append(entry)

    def announce(self, run: Run) -> None:
        self.bench.context.listener.finished(self.commit(run.commit), run)

    def tell(self, **changes: Any) -> None:
        """Send the listener the progress, with these fields changed."""
        with self._lock:
            seen = [entry.observation for entry in self.entries]
            counts: dict[str, Any] = {
                "runs": sum(bool(one.probe_log) for one in seen),
                "builds": sum("build" in one.made for one in seen),
            }
            self._progress = replace(self._progress, activities=tuple(self._activities.values()), **counts, **changes)
            self.bench.context.listener.progress(self._progress)
            if "stage" in changes:
                self.bench.store.update(self.id, self._progress.stage)

    def finish(self, result: Result) -> Result:
        self.bench.store.update(self.id, result.summary, result)
        return result

    def commit(self, sha: str) -> CommitInfo:
        return self.commits([sha])[sha]

    def commits(self, shas: Iterable[str]) -> dict[str, CommitInfo]:
        wanted = list(shas)
        for sha, found in self.bench.repository.commits(sha for sha in wanted if sha not in self._commits).items():
            subject, author = found.subject[:300], found.author[:100]
            self._commits[sha] = CommitInfo(sha=sha, subject=subject, author=author, time=found.time, tags=found.tags)
        return {sha: self._commits[sha] for sha in wanted}


@contextmanager
def open_journal(bench: Workbench, key: str, title: str, command: str, fresh: bool = False) -> Iterator[Journal]:
    """The journal of this question, with whatever an earlier start left in it."""
    store, context = bench.store, bench.context
    search_id = store.open_search(key, title, command, fresh)

    def waiting() -> None:
        context.listener.notice(f"Search {search_id} is running in another process. Waiting for it.")

    with locks.exclusive(context.home.search_lock(search_id), context.cancel, waiting):
        try:
            yield Journal(bench, search_id)
        except (BisectbotError, KeyboardInterrupt) as error:
            stopped = isinstance(error, Cancelled | KeyboardInterrupt)
            store.update(search_id, "interrupted" if stopped else printable(f"stopped: {error}".partition("\n")[0]))
            raise
