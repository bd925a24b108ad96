"""An edit of the probe or of the shell's variables starts a new search. `--keep-runs` takes the old runs over."""

from dataclasses import replace

from ..bisect.space import CommitSpace
from ..engine.journal import Journal
from ..engine.space import Evidence
from ..errors import Mistake
from ..model.observations import JournalEntry
from ..model.request import Criterion, part_of
from ..model.variants import Purpose
from ..stats.model import Verdict
from ..text import listed, plural
from .origin import Origin, origins


def carry_over_runs(journal: Journal, space: CommitSpace, origin: Origin) -> None:
    """Without `--keep-runs`, say which runs were set aside, and why."""
    store, request = journal.store, space.request
    if request.keep_runs:
        search_id = store.search(request.keep_runs).id
        earlier = origins(store).get(search_id)
        if search_id == journal.id or not earlier or _question(earlier) != _question(origin):
            raise Mistake(f"--keep-runs: search {search_id} isn't this search with another probe or other variables.")
        _keep(journal, space, search_id)
        return
    if journal.entries or request.fresh:
        return
    title = store.search(journal.id).title
    for search in store.searches():
        earlier = origins(store).get(search.id) if search.title == title and search.id != journal.id else None
        if not earlier or _question(earlier) != _question(origin):
            continue
        if count := len(store.runs.entries(search.id)):
            journal.listener.notice(
                f"{_what_changed(earlier, origin)} has changed since search {search.id}, so its {plural(count, 'run')} "
                f"are set aside. If that changes no verdict, add `--keep-runs {search.id}` to keep them."
            )
        return


def _question(origin: Origin) -> object:
    """All that must stay the same."""
    request = origin.request
    options = (
        request.params,
        request.serve,
        request.sanitize,
        request.test_from,
        request.timeout,
        request.builds,
        request.image,
    )
    criterion = replace(part_of(request, Criterion), no_metric=False)
    return origin.repository, origin.good, origin.bad, origin.config, origin.hardware, options, criterion


def _what_changed(earlier: Origin, origin: Origin) -> str:
    names = {name for name, _ in earlier.variable_digests.items() ^ origin.variable_digests.items()}
    if names and earlier.experiment_digest == origin.experiment_digest:
        return f"The shell's {listed(sorted(names))}"
    return "The probe"


def _keep(journal: Journal, space: CommitSpace, search_id: str) -> None:
    """Only passes, failures and marks: the edit may be meant to mend the rest. A name gets a new proof."""
    entries = journal.store.runs.entries(search_id, seen_from=journal.id)
    judge = Evidence(space, entries).judge

    def purpose_of(entry: JournalEntry) -> Purpose | None:
        purpose = entry.purpose
        if purpose.kind == "mark":
            return purpose
        if not purpose.is_search or judge.verdict(entry.observation) not in (Verdict.PASS, Verdict.FAIL):
            return None
        return purpose.but(kind="search", suspect=None) if purpose.kind == "proof" else purpose

    taken = journal.take_up(entries, purpose_of)
    if runs := sum(entry.purpose.is_a_run for entry in taken):
        journal.listener.notice(f"Kept {plural(runs, 'run')} of search {search_id}.")
