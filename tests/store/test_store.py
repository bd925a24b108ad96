"""The store keeps what it was given, through faults and migrations."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from pydantic import BaseModel

from bisectbot.errors import MachineFault
from bisectbot.model.observations import JournalEntry, Observation
from bisectbot.model.variants import Purpose, Variant
from bisectbot.store.store import Records, Store
from bisectbot.system.home import Home

ENTRY = JournalEntry(
    variant=Variant(source="abc"), purpose=Purpose(kind="ends"), observation=Observation(commit="abc", status=1)
)


@pytest.fixture
def store():
    return Store(Home.default())


def test_a_fresh_search_takes_the_old_ones_place_and_leaves_it_readable(store):
    first = store.open_search("key", "title", "command", anew=False)
    store.runs.add(first, ENTRY)

    second = store.open_search("key", "title", "command", anew=True)

    assert store.open_search("key", "title", "command", anew=False) == second != first
    assert (store.runs.entries(first), store.runs.entries(second)) == ([ENTRY.but(number=1)], [])


def test_changes_from_many_threads_are_all_kept(store):
    class Count(BaseModel):
        value: int

    def add_one(_):
        Records(store, "counts", Count).change("key", lambda old: Count(value=old.value + 1 if old else 1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_one, range(20)))

    assert Records(store, "counts", Count).all() == {"key": Count(value=20)}


def test_a_newer_store_is_refused_and_left_alone(store):
    store.runs.add("search", ENTRY)
    with closing(sqlite3.connect(store.path)) as connection:
        connection.execute("PRAGMA user_version = 999")
    before = store.path.read_bytes()

    with pytest.raises(MachineFault, match="newer bisectbot"):
        store.runs.add("search", ENTRY)
    assert store.path.read_bytes() == before


def test_a_damaged_store_is_named(store):
    store.path.parent.mkdir(parents=True)
    store.path.write_text("not a database, " * 100)

    with pytest.raises(MachineFault, match=r"bisectbot\.sqlite.*Move it away"):
        store.searches()
