"""Searches, the run log, how long things take here, and the bot's and the watch's records."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Generic, TypeVar

from pydantic import BaseModel

from ..errors import Mistake, did_you_mean
from ..model.results import Result
from ..system import locks
from ..system.home import Home
from ..text import digest
from .database import transaction
from .run_log import RunLog

_RECENT_TIMINGS = 12
_ONE_RECORD = "SELECT value FROM records WHERE topic = ? AND key = ?"
_PUT_RECORD = "INSERT INTO records VALUES (?, ?, ?) ON CONFLICT (topic, key) DO UPDATE SET value = excluded.value"
Model = TypeVar("Model", bound=BaseModel)


@dataclass(frozen=True)
class StoredSearch:
    id: str
    title: str
    command: str
    started: float
    updated: float
    note: str  # how far it has got, or why it stopped
    result: Result | None
    running: bool
    key: str
    seconds: float  # on the clock, over all of its starts

    @property
    def started_by(self) -> str:
        """The command's name, such as run, check or watch."""
        return self.command.removeprefix("bisectbot ").partition(" ")[0]


class Store:
    def __init__(self, home: Home) -> None:
        self.home = home
        self.path = home.state / "bisectbot.sqlite"
        self.runs = RunLog(self.path)

    def open_search(self, key: str, title: str, command: str, anew: bool) -> str:
        """The id of the latest search with this key, or of a new one."""
        with transaction(self.path, write=True) as db:
            query = "SELECT id, generation FROM searches WHERE key = ? ORDER BY generation DESC"
            latest = db.execute(query, (key,)).fetchone()
            if latest and not anew:
                db.execute("UPDATE searches SET command = ? WHERE id = ?", (command, latest[0]))
                return str(latest[0])
            generation = latest[1] + 1 if latest else 0
            search_id, now = digest(key, generation)[:10], time.time()
            values = (search_id, key, generation, title, command, now, now)
            db.execute("INSERT INTO searches VALUES (?, ?, ?, ?, ?, ?, ?, '', NULL, 0)", values)
        return search_id

    def latest_id(self, key: str) -> str | None:
        rows = self.read("SELECT id FROM searches WHERE key = ? ORDER BY generation DESC LIMIT 1", key)
        return rows[0][0] if rows else None

    def update(self, search_id: str, note: str, result: Result | None = None) -> None:
        """An earlier result stays until there is a new one."""
        statement = "UPDATE searches SET note = ?, result = coalesce(?, result), updated = ? WHERE id = ?"
        self._write(statement, note, result and result.model_dump_json(), time.time(), search_id)

    def searches(self, limit: int = 20) -> list[StoredSearch]:
        """The latest first."""
        return self._searches("ORDER BY updated DESC LIMIT ?", limit)

    def search(self, id_or_prefix: str) -> StoredSearch:
        found = self._searches("WHERE substr(id, 1, ?) = ? LIMIT 2", len(id_or_prefix), id_or_prefix)
        if len(found) == 1:
            return found[0]
        if found:
            raise Mistake(f"Several searches start with '{id_or_prefix}'. Give more of the id.")
        hint = did_you_mean(id_or_prefix, (row[0] for row in self.read("SELECT id FROM searches")))
        raise Mistake(f"There is no search '{id_or_prefix}'.{hint or ' `bisectbot status` lists them.'}")

    def add_seconds(self, search_id: str, seconds: float) -> None:
        self._write("UPDATE searches SET seconds = seconds + ? WHERE id = ?", seconds, search_id)

    def add_timing(self, scope: str, seconds: float) -> None:
        self._write("INSERT INTO timings VALUES (NULL, ?, ?)", scope, seconds)

    def typical_seconds(self, scope: str) -> float | None:
        rows = self.read(
            "SELECT seconds FROM timings WHERE scope = ? ORDER BY number DESC LIMIT ?", scope, _RECENT_TIMINGS
        )
        return fmean(seconds for (seconds,) in rows) if rows else None

    def _searches(self, clause: str, *values: object) -> list[StoredSearch]:
        query = f"SELECT id, title, command, started, updated, note, key, seconds, result FROM searches {clause}"
        found = []
        for search_id, title, command, started, updated, note, key, seconds, text in self.read(query, *values):
            logs = str(self.home.logs(search_id))  # the folder may have moved with the store
            result = Result.model_validate_json(text).but(logs=logs) if text else None
            with locks.if_unused(self.home.search_lock(search_id)) as idle:
                running = not idle
            found.append(StoredSearch(search_id, title, command, started, updated, note, result, running, key, seconds))
        return found

    def read(self, query: str, *values: object) -> list[Any]:
        with transaction(self.path) as db:
            return db.execute(query, values).fetchall()

    def _write(self, statement: str, *values: object) -> None:
        with transaction(self.path, write=True) as db:
            db.execute(statement, values)


class Records(Generic[Model]):
    """Values of one kind, by key, in the order in which they were first put."""

    def __init__(self, store: Store, topic: str, model: type[Model]) -> None:
        self._store, self._topic, self._model = store, topic, model

    def get(self, key: str) -> Model | None:
        rows = self._store.read(_ONE_RECORD, self._topic, key)
        return self._model.model_validate_json(rows[0][0]) if rows else None

    def all(self) -> dict[str, Model]:
        rows = self._store.read("SELECT key, value FROM records WHERE topic = ? ORDER BY rowid", self._topic)
        return {key: self._model.model_validate_json(value) for key, value in rows}

    def put(self, key: str, value: Model) -> None:
        self.change(key, lambda _: value)

    def remove(self, key: str) -> None:
        self.change(key, lambda _: None)

    def change(self, key: str, update: Callable[[Model | None], Model | None]) -> Model | None:
        """Read and write in one transaction. None stands for no record, both ways."""
        with transaction(self._store.path, write=True) as db:
            row = db.execute(_ONE_RECORD, (self._topic, key)).fetchone()
            value = update(self._model.model_validate_json(row[0]) if row else None)
            if value is None:
                db.execute("DELETE FROM records WHERE topic = ? AND key = ?", (self._topic, key))
            else:
                db.execute(_PUT_RECORD, (self._topic, key, value.model_dump_json()))
        return value
