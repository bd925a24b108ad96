"""The one log of runs, and each search's view of it.

A run is stored once, with a scope: a digest of all that it depended on besides its variant. A search lists
the runs that it uses, each with its own purpose, so it can also list a run that another search made.
"""

import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from sqlite3 import Connection
from typing import Any

from pydantic import TypeAdapter

from ..model.observations import JournalEntry, Observation
from ..model.request import Workload
from ..model.variants import Purpose, Variant
from .database import transaction

_WORKLOAD: TypeAdapter[Workload | None] = TypeAdapter(Workload | None)
_COLUMNS = "runs.number, runs.search, variant, observation, purpose, workload"
_JOINED = "FROM runs JOIN search_runs ON run = runs.number"


class RunLog:
    def __init__(self, path: Path) -> None:
        self._path = path

    def add(self, search_id: str, entry: JournalEntry, scope: str | None = None) -> JournalEntry:
        """Store a new run, and return it with its number. Without a scope, no other search will use it."""
        variant = entry.variant.but(workload=None).model_dump_json(exclude_defaults=True)
        observation = entry.observation.model_dump_json(exclude_defaults=True)
        with transaction(self._path, write=True) as db:
            values = (search_id, scope, time.time(), variant, observation)
            entry = entry.but(number=db.execute("INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?)", values).lastrowid)
            _list(db, search_id, entry)
        return entry

    def use(self, search_id: str, entries: Iterable[JournalEntry]) -> None:
        """Add runs that are in the log already to a search's view."""
        with transaction(self._path, write=True) as db:
            for entry in entries:
                _list(db, search_id, entry)

    def entries(self, search_id: str, seen_from: str | None = None) -> list[JournalEntry]:
        """A search's view, in order. `seen_from` is another search that may use them."""
        return self._select(seen_from or search_id, "search_runs.search = ?", search_id)

    def marks(self, search_id: str) -> list[JournalEntry]:
        return self._select(search_id, "search_runs.search = ? AND json_extract(purpose, '$.kind') = 'mark'", search_id)

    def in_scope(self, scope: str, max_age: float, seen_from: str) -> list[JournalEntry]:
        """The recent runs of this scope, each with the purpose for which it was made."""
        condition = "scope = ? AND ended > ? AND runs.search = search_runs.search"
        return self._select(seen_from, condition, scope, time.time() - max_age)

    def writers(self) -> dict[str, set[str]]:
        """For each file in a folder that commits share, the commits whose runs wrote it, in any search."""
        query = (
            "SELECT DISTINCT written.value, json_extract(observation, '$.commit') "
            "FROM runs, json_each(observation, '$.wrote_shared') AS written"
        )
        found: dict[str, set[str]] = {}
        with transaction(self._path) as db:
            for path, commit in db.execute(query):
                found.setdefault(path, set()).add(commit)
        return found

    def retire(self, scope: str) -> None:
        """From now on, no other search takes up the runs that this scope has so far."""
        with transaction(self._path, write=True) as db:
            db.execute("UPDATE runs SET scope = NULL WHERE scope = ?", (scope,))

    def forget(self, search_id: str, entries: Sequence[JournalEntry]) -> None:
        """Take runs out of a search's view, and offer them to no other search."""
        numbers = [(entry.number,) for entry in entries]
        with transaction(self._path, write=True) as db:
            db.executemany("DELETE FROM search_runs WHERE search = ? AND run = ?", [(search_id, *n) for n in numbers])
            db.executemany("UPDATE runs SET scope = NULL WHERE number = ?", numbers)
            unused = "NOT EXISTS (SELECT 1 FROM search_runs WHERE run = runs.number)"
            db.executemany(f"DELETE FROM runs WHERE number = ? AND {unused}", numbers)

    def _select(self, seen_from: str, condition: str, *values: object) -> list[JournalEntry]:
        query = f"SELECT {_COLUMNS} {_JOINED} WHERE {condition} ORDER BY search_runs.number"
        with transaction(self._path) as db:
            return [_entry(row, seen_from) for row in db.execute(query, values)]


def _list(db: Connection, search_id: str, entry: JournalEntry) -> None:
    purpose = entry.purpose.model_dump_json(exclude_defaults=True)
    workload = _WORKLOAD.dump_json(entry.variant.workload, exclude_defaults=True).decode()
    db.execute("INSERT INTO search_runs VALUES (NULL, ?, ?, ?, ?)", (search_id, entry.number, purpose, workload))


def _entry(row: Sequence[Any], seen_from: str) -> JournalEntry:
    number, maker, variant, observation, purpose, workload = row
    entry = JournalEntry(
        variant=Variant.model_validate_json(variant).but(workload=_WORKLOAD.validate_json(workload)),
        purpose=Purpose.model_validate_json(purpose),
        observation=Observation.model_validate_json(observation),
        number=number,
    )
    if maker == seen_from:
        return entry
    # Its logs stay in the folder of the search that made it, and so does the cost of its builds.
    logs = {kind: f"../{maker}/{name}" for kind, name in entry.observation if kind.endswith("_log") and name}
    return entry.but(observation=entry.observation.but(made={}, **logs), reused=True)
