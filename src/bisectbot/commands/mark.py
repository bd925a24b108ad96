"""`mark`: a person's verdict on one commit of a search."""

from ..bisect.space import CommitSpace
from ..engine.marks import Mark, mark_entry, marks_in
from ..engine.space import Evidence
from ..errors import Mistake
from ..history.revisions import resolve
from ..stats.model import Verdict
from ..store.store import StoredSearch
from .parts import Context
from .reopening import reopen


def mark(search_id: str, revision: str, verdict: Mark | None, context: Context) -> tuple[StoredSearch, str]:
    """None takes a mark back. Returns the search and the commit. A running search sees the mark after its next run."""
    with reopen(search_id, context, will_run=False) as (search, parts, space):
        store, sha = parts.store, resolve(parts.repository, revision)
        entries = store.runs.entries(search.id)
        if sha not in space.nodes:
            raise Mistake(f"{revision} ({sha[:9]}) isn't in the range of search {search.id}.")
        if verdict:
            _refuse_a_contradiction(space, marks_in(entries) | {sha: verdict}, sha)
        evidence = Evidence(space, [entry for entry in entries if entry.purpose.kind != "mark"])
        runs = evidence.at(space.nodes[sha])
        if verdict == "good" and Verdict.FAIL in map(evidence.judge.verdict, runs):
            context.listener.notice(f"In its runs it {evidence.judge.tally(runs)}. Your mark takes their place.")
        store.runs.forget(search.id, [one for one in store.runs.marks(search.id) if one.variant.source == sha])
        if verdict:
            store.runs.add(search.id, mark_entry(sha, verdict))
        if not search.running:
            store.update(search.id, f"stopped after a mark on {sha[:9]}")
        return search, sha


def _refuse_a_contradiction(space: CommitSpace, marks: dict[str, Mark], sha: str) -> None:
    span = space.span
    if sha == span.bad:
        raise Mistake("The bad end must be run, to learn what the failure is. To change it, give another --bad.")
    if sha == span.good and marks[sha] != "good":
        raise Mistake("That is the good end. To change it, give another --good.")
    changed = {space.nodes[one]: (own == "bad") != span.fix for one, own in marks.items() if own != "skip"}
    if not space.problem.with_marks(changed).possible.any():
        others = ", ".join(f"{one[:9]} is {own}" for one, own in marks.items() if one != sha and own != "skip")
        raise Mistake(
            f"With that mark no commit could be the cause. The other marks say: {others or 'nothing'}. "
            "Take one back with `none`."
        )
