"""One search's view of the run log, and what it tells whoever is watching."""

import itertools
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..history.repository import Commit, Repository
from ..logparse.metrics import comparable
from ..model.observations import JournalEntry, Observation
from ..model.request import Workload
from ..model.results import CommitInfo, Result, Run
from ..model.variants import Purpose, Variant
from ..probe.rereading import reread
from ..stats.model import Ending
from ..store.private_values import PrivateValues, note_places
from ..store.store import Store
from ..text import plural
from .one_test import narrowed
from .progress import Listener, Progress
from .scopes import Scopes

# After these endings the runs contradict each other, or the machine has changed under them.
_UNSOUND = (Ending.MACHINE_CHANGED, Ending.UNPROVEN)


def runs_of(variant: Variant, entries: Iterable[JournalEntry], series: str | None = None) -> list[Observation]:
    """Those of one series, or else of all."""
    alike = (entry for entry in entries if entry.variant.source == variant.source and entry.purpose.is_a_run)
    return [one.observation for one in alike if series in (None, one.purpose.series) and one.variant == variant]


def describe_commit(commit: Commit) -> CommitInfo:
    subject, author = commit.subject[:300], commit.author[:100]
    return CommitInfo(sha=commit.sha, subject=subject, author=author, time=commit.time, tags=commit.tags)


class Journal:
    def __init__(
        self, search_id: str, store: Store, scopes: Scopes, repository: Repository, listener: Listener
    ) -> None:
        self.id = search_id
        self.first_id = search_id  # of the search that this one follows, if it follows one
        self.store = store
        self.listener = listener
        self.logs = store.home.logs(search_id)
        self.private_values: PrivateValues = {}  # to be looked for in the logs of each run
        self._scopes = scopes
        self._repository = repository
        self.entries: list[JournalEntry] = []
        self._take(store.runs.entries(search_id))
        used = (path.name.partition("-")[0] for path in self.logs.glob("*.log"))
        self._log_numbers = itertools.count(1 + max((int(word) for word in used if word.isdecimal()), default=0))
        self._of_other_searches: dict[Workload | None, list[JournalEntry]] = {}
        self._commits: dict[str, CommitInfo] = {}
        self._progress = Progress(search_id)
        self._counted_until = time.monotonic()

    def begin(self, question: str) -> None:
        """Say what is asked. Whoever asks again has probably mended what kept an end from being tested."""
        earlier = self.store.search(self.id).result
        if earlier and earlier.ending == Ending.END_UNTESTABLE and not self._ran_since(earlier):
            tried = {run.commit for run in earlier.runs if run.verdict in ("other", "untestable")}
            stuck = tried & {earlier.good, earlier.bad}
            self.forget(lambda entry: entry.variant.source in stuck and entry.purpose.is_a_run)
        runs = sum(entry.observation.probe_log is not None for entry in self.entries)
        resuming = f", going on after {plural(runs, 'run')}" if runs else ""
        self.listener.notice(f"Search {self.id}{resuming}: {question}.")

    def follow(self, search_id: str) -> None:
        """Begin after a finished search: its runs count here too, and the probe keeps its files."""
        own, self.entries = self.entries, []
        self.first_id = search_id
        self._take([*self.store.runs.entries(search_id, seen_from=self.id), *own])

    @property
    def runs_made(self) -> int:
        return sum(entry.purpose.is_a_run and not entry.reused for entry in self.entries)

    def next_logs(self, variant: Variant) -> Path:
        """The start of the names of a new job's logs."""
        return self.logs / f"{next(self._log_numbers):04}-{variant.source[:9]}"

    def add(self, variant: Variant, purpose: Purpose, seen: Observation) -> JournalEntry:
        # A run without a verdict may have been an accident, and a time-out depends on this search's limit.
        holds_anywhere = purpose.is_a_run and seen.untestable is None and seen.started and not seen.timed_out
        scope = self._scopes.of(variant.workload) if holds_anywhere else None
        entry = JournalEntry(variant=variant, purpose=purpose, observation=seen)
        self._note_private_values([entry])
        self._take([self.store.runs.add(self.id, entry, scope)])
        return self.entries[-1]

    def reuse(
        self, workload: Workload | None, purpose_of: Callable[[JournalEntry], Purpose | None]
    ) -> list[JournalEntry]:
        """Take up those of other searches' runs for which `purpose_of` has a use, and return them."""
        if workload not in self._of_other_searches:
            scope = self._scopes.of(workload)
            found = self.store.runs.in_scope(scope, self._scopes.max_age, self.id) if scope else []
            self._of_other_searches[workload] = [one.but(variant=one.variant.but(workload=workload)) for one in found]
        return self.take_up(self._of_other_searches[workload], purpose_of)

    def take_up(
        self, entries: Iterable[JournalEntry], purpose_of: Callable[[JournalEntry], Purpose | None]
    ) -> list[JournalEntry]:
        known = {entry.number for entry in self.entries}
        taken = []
        for entry in entries:
            if entry.reused and entry.number not in known and (purpose := purpose_of(entry)):
                taken.append(entry.but(purpose=purpose))
        if taken:
            self._note_private_values(taken)
            self.store.runs.use(self.id, taken)
            self._take(taken)
        return taken

    def _note_private_values(self, entries: Iterable[JournalEntry]) -> None:
        """Before the runs are stored, and under the search whose report will quote them."""
        runs = [entry.observation for entry in entries]
        names = (name for seen in runs for name in (seen.build_log, seen.server_log, seen.probe_log) if name)
        logs = [(self.logs / name).resolve() for name in names]
        note_places(self.store.home.logs(self.first_id).resolve(), logs, self.private_values)

    def _take(self, entries: Iterable[JournalEntry]) -> None:
        """Each value is given in the unit of the search's first."""
        first = next((one.observation for one in self.entries if one.observation.readings), None)
        for entry in entries:
            seen = comparable(reread(entry.observation, self.logs, self._scopes.metric), first)
            if first is None and seen.readings:
                first = seen
            self.entries.append(entry.but(observation=narrowed(seen, self._scopes.followed_test)))

    def take_marks(self) -> None:
        """Another process may add or remove one at any time."""
        marks = self.store.runs.marks(self.first_id)
        stored = {mark.number for mark in marks}
        known = {entry.number for entry in self.entries if entry.purpose.kind == "mark"}
        if stored != known:
            kept = [entry for entry in self.entries if entry.number not in known - stored]
            self.entries = [*kept, *(mark for mark in marks if mark.number not in known)]

    def _ran_since(self, result: Result) -> bool:
        return any(entry.purpose.kind != "mark" for entry in self.entries[len(result.runs) :])

    def forget(self, unwanted: Callable[[JournalEntry], bool]) -> None:
        self.store.runs.forget(self.id, list(filter(unwanted, self.entries)))
        self.entries = [entry for entry in self.entries if not unwanted(entry)]

    def announce(self, run: Run, purpose: Purpose) -> None:
        shown = run.but(phase=purpose.kind, detail=": ".join(filter(None, (purpose.label, run.detail))))
        self.listener.finished(self.commit(run.commit), shown)

    def tell(self, **changes: Any) -> None:
        """Send the listener the progress, with these fields changed."""
        own = [entry for entry in self.entries if not entry.reused]
        probed = [entry for entry in own if entry.observation.probe_log]
        before = self._progress
        self._progress = replace(
            before,
            runs=len(probed),
            borrowed=sum(entry.purpose.kind == "borrowed" for entry in probed),
            builds=sum("build" in entry.observation.made for entry in own),
            **changes,
        )
        self.listener.progress(self._progress)
        if self._progress.stage != before.stage or (not self.entries and "stage" in changes):
            self.store.update(self.id, self._progress.stage)

    def count_time(self, at_least: float = 0.0) -> None:
        """Add the time since the last count to the search's total, unless it is shorter than `at_least`."""
        seconds = time.monotonic() - self._counted_until
        if seconds >= at_least:
            self._counted_until += seconds
            self.store.add_seconds(self.id, seconds)

    def finish(self, result: Result) -> Result:
        self.count_time()
        result = result.but(elapsed=self.store.search(self.id).seconds)
        self.store.update(self.id, result.summary, result)
        if result.ending in _UNSOUND:
            self.stop_sharing()
        return result

    def stop_sharing(self) -> None:
        """No search takes up any run that this workload has had so far."""
        for workload in {None, *(entry.variant.workload for entry in self.entries)}:
            if scope := self._scopes.of(workload):
                self.store.runs.retire(scope)
        self._of_other_searches.clear()

    def commit(self, sha: str) -> CommitInfo:
        return self.commits([sha])[sha]

    def commits(self, shas: Iterable[str]) -> dict[str, CommitInfo]:
        wanted = list(shas)
        for sha, found in self._repository.commits(sha for sha in wanted if sha not in self._commits).items():
            self._commits[sha] = describe_commit(found)
        return {sha: self._commits[sha] for sha in wanted}
