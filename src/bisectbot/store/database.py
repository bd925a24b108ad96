"""The SQLite file: its schema, its migrations, and its failures as the machine's faults."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ..errors import MachineFault

# The schema's version is the number of these that have run. Never edit one that has been released: add another.
MIGRATIONS = (
    (
        """CREATE TABLE searches (
            id TEXT PRIMARY KEY, key TEXT NOT NULL, generation INTEGER NOT NULL, title TEXT NOT NULL,
            command TEXT NOT NULL, started REAL NOT NULL, updated REAL NOT NULL, note TEXT NOT NULL, result TEXT,
            UNIQUE (key, generation))""",
        "CREATE TABLE observations (number INTEGER PRIMARY KEY, search TEXT NOT NULL, entry TEXT NOT NULL)",
        "CREATE INDEX observations_by_search ON observations (search)",
        "CREATE TABLE timings (number INTEGER PRIMARY KEY, scope TEXT NOT NULL, seconds REAL NOT NULL)",
        "CREATE INDEX timings_by_scope ON timings (scope)",
        "CREATE TABLE records (topic TEXT, key TEXT, value TEXT NOT NULL, PRIMARY KEY (topic, key))",
    ),
)


@contextmanager
def transaction(path: Path, write: bool = False) -> Iterator[sqlite3.Connection]:
    """A connection of its own, so any thread may call. The default journal works on network disks; WAL doesn't."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as connection:
            _migrate(connection, path)
            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield connection
            connection.execute("COMMIT")
    except sqlite3.DatabaseError as error:
        damaged = getattr(error, "sqlite_errorname", None) in ("SQLITE_CORRUPT", "SQLITE_NOTADB")
        advice = "Move it away to start with an empty one." if damaged else "Is the disk full?"
        raise MachineFault(f"The store {path} can't be used: {error}. {advice}") from error


def _migrate(connection: sqlite3.Connection, path: Path) -> None:
    def version() -> int:
        return int(connection.execute("PRAGMA user_version").fetchone()[0])

    if version() == len(MIGRATIONS):
        return
    connection.execute("BEGIN IMMEDIATE")
    if (found := version()) > len(MIGRATIONS):
        raise MachineFault(f"The store {path} was written by a newer bisectbot (schema {found}). Upgrade bisectbot.")
    for statements in MIGRATIONS[found:]:
        for statement in statements:
            connection.execute(statement)
    connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
    connection.execute("COMMIT")
