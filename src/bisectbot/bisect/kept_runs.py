"""An edit of the probe starts a new search. `--keep-runs` takes the old one's verdicts over all the same."""

import shutil
from contextlib import suppress

from ..engine.journal import Journal
from ..engine.space import Evidence
from ..errors import Mistake
from ..model.observations import JournalEntry
from ..stats.model import Verdict
from ..store.origin import origins
from ..store.store import StoredSearch
from ..text import plural
from .space import CommitSpace


def carry_over_runs(journal: Journal, space: CommitSpace, question: tuple[str, str]) -> None:
    """`question` holds the ends, as they enter a search's key."""
    bench, request = space.bench, space.request

    def differs_only_in_its_probe(search: StoredSearch) -> bool:
        origin = origins(bench.store).get(search.id)
        return (
            search.id != journal.id
            and origin is not None
            and bench.key(*question, probe=origin.probe_digest) == search.key
        )

    if request.keep_runs:
        if not differs_only_in_its_probe(earlier := bench.store.search(request.keep_runs)):
            raise Mistake(f"--keep-runs: search {earlier.id} isn't this search with another probe.")
        _keep(journal, space, earlier.id)
    elif not journal.entries and not request.fresh:
        same_name = (one for one in bench.store.searches() if one.title == bench.store.search(journal.id).title)
        edited = next(filter(differs_only_in_its_probe, same_name), None)
        if edited and (count := len(bench.store.entries(edited.id))):
            bench.context.listener.notice(
                f"The probe has changed since search {edited.id}, so its {plural(count, 'run')} are set aside. "
                f"If the edit changes no verdict, add `--keep-runs {edited.id}` to keep them."
            )


def _keep(journal: Journal, space: CommitSpace, search_id: str) -> None:
    """Only passes, failures and marks: the edit may be meant to mend the rest. A name is proved with the new probe."""
    entries = space.bench.store.entries(search_id)
    judge, kept = Evidence(space, entries).judge, 0
    for entry in entries:
        decided = entry.purpose.is_search and judge.verdict(entry.observation) in (Verdict.PASS, Verdict.FAIL)
        wanted = decided or entry.purpose.kind == "mark"
        if wanted and (copy := _copy(entry, search_id, journal)) not in journal.entries:
            space.bench.store.add_entry(journal.id, copy)
            journal.entries.append(copy)
            kept += decided
    if kept:
        space.bench.context.listener.notice(f"Kept {plural(kept, 'run')} of search {search_id}.")


def _copy(entry: JournalEntry, search_id: str, journal: Journal) -> JournalEntry:
    logs = {kind: name for kind, name in entry.observation if kind.endswith("_log") and name}
    renamed = {kind: f"kept-{search_id}-{name}" for kind, name in logs.items()}
    journal.logs.mkdir(parents=True, exist_ok=True)
    for kind, name in logs.items():
        with suppress(FileNotFoundError):
            shutil.copy(journal.bench.context.home.logs(search_id) / name, journal.logs / renamed[kind])
    purpose = entry.purpose
    if purpose.kind == "proof":
        purpose = purpose.but(kind="search", suspect=None)
    seen = entry.observation.but(**renamed, made={})
    return JournalEntry(variant=entry.variant, purpose=purpose, observation=seen)
