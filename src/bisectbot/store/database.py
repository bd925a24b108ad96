"""The SQLite file: transactions, each on the present schema, and its failures as the machine's faults."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ..errors import MachineFault
from .migrations import MIGRATIONS


@contextmanager
def transaction(path: Path, write: bool = False) -> Iterator[sqlite3.Connection]:
    """A connection of its own, so any thread may call. The default journal works on network disks; WAL doesn't."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as connection:
            migrate(connection, path)
            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield connection
            connection.execute("COMMIT")
    except sqlite3.DatabaseError as error:
        damaged = getattr(error, "sqlite_errorname", None) in ("SQLITE_CORRUPT", "SQLITE_NOTADB")
        advice = "Move it away to start with an empty one." if damaged else "Is the disk full?"
        raise MachineFault(f"The store {path} can't be used: {error}. {advice}") from error


def migrate(connection: sqlite3.Connection, path: Path) -> None:
    def version() -> int:
        return int(connection.execute("PRAGMA user_version").fetchone()[0])

    if version() == len(MIGRATIONS):
        return
    connection.execute("BEGIN IMMEDIATE")
    found = version()  # another process may just have migrated it
    if found > len(MIGRATIONS):
        raise MachineFault(f"The store {path} was written by a newer bisectbot (schema {found}). Upgrade bisectbot.")
    for migration in MIGRATIONS[found:]:  # in one transaction, so a kill leaves the old schema whole
        migration(connection)
    connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
    connection.execute("COMMIT")
