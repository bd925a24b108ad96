"""Each release's store opens whole. The releases themselves made the fixtures; never edit one."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from bisectbot.bot.poller import _Cursor
from bisectbot.bot.queue import BotJob
from bisectbot.commands.origin import origins
from bisectbot.store.analyses import analyses
from bisectbot.store.ci_results import ci_results
from bisectbot.store.shrink_results import shrink_results
from bisectbot.store.store import Records, Store
from bisectbot.store.tracks import tracks_in
from bisectbot.system.home import Home
from bisectbot.watch.pipeline import Followed
from support.inside import in_process

FIXTURES = Path(__file__).parent / "fixtures"


RELEASED = ["schema-1", "schema-2", "release-0.1.0", "release-0.2.0", "release-0.3.0"]


@pytest.fixture(params=RELEASED)
def stored(request):
    """Puts the old store in place. It gives a way to query a copy that bisectbot never opens."""
    dump, path = (FIXTURES / f"{request.param}.sql").read_text(), Store(Home.default()).path
    path.parent.mkdir(parents=True)
    with closing(sqlite3.connect(path)) as file, closing(sqlite3.connect(":memory:")) as untouched:
        file.executescript(dump)
        untouched.executescript(dump)
        yield lambda query, *values: untouched.execute(query, values).fetchall()


def assert_kept(old, new):
    """Fields may have been added since, but none lost or changed."""
    if isinstance(old, dict):
        for key, value in old.items():
            assert_kept(value, new[key])
    elif isinstance(old, list):
        for pair in zip(old, new, strict=True):
            assert_kept(*pair)
    else:
        assert old == new


def without_what_is_derived(origin):
    """Digests, and the sandbox's folders. `test_stopped_work.py` shows that both still do their job."""
    kept = {name: value for name, value in origin.items() if name not in ("experiment", "probe_digest")}
    return kept | {"sandbox": {name: origin["sandbox"][name] for name in ("confine", "withhold_secrets")}}


def entries_in(stored, search_id):
    if stored("SELECT 1 FROM sqlite_master WHERE name = 'observations'"):  # before 0.3.0
        rows = stored("SELECT entry FROM observations WHERE search = ? ORDER BY number", search_id)
        return [json.loads(text) for (text,) in rows]
    query = """SELECT runs.search, variant, observation, purpose, workload
        FROM runs JOIN search_runs ON run = runs.number WHERE search_runs.search = ? ORDER BY search_runs.number"""
    entries = []
    for maker, *texts in stored(query, search_id):
        variant, seen, purpose, workload = map(json.loads, texts)
        if maker != search_id:  # its logs and builds are its maker's
            seen |= {name: f"../{maker}/{log}" for name, log in seen.items() if name.endswith("_log")} | {"made": {}}
        entries.append({"variant": variant | {"workload": workload}, "observation": seen, "purpose": purpose})
    return entries


def test_every_result_and_observation_is_kept(stored):
    store = Store(Home.default())
    searches = stored("SELECT id, result FROM searches")
    assert len(searches) >= 10
    for search_id, result in searches:
        if result:
            moved = {"logs": str(store.home.logs(search_id))}
            assert_kept(json.loads(result) | moved, store.search(search_id).result.model_dump(mode="json"))
        for old, entry in zip(entries_in(stored, search_id), store.runs.entries(search_id), strict=True):
            if "phase" in old:  # schema 1
                assert old.pop("phase") == (entry.purpose.label or entry.purpose.kind)
                suspect = old.pop("suspect", None)
                assert "|" in (suspect or "") or suspect == entry.purpose.suspect
                assert entry.variant.source == old["observation"]["commit"]
            assert_kept(old, entry.model_dump(mode="json"))


def test_the_bots_and_the_watchs_records_are_kept(stored):
    store = Store(Home.default())
    ((queue,),) = stored("SELECT DISTINCT topic FROM records WHERE topic LIKE 'bot-%' AND topic != 'bot-places'")
    kinds = {
        "watch": tracks_in(store).all().values(),
        "bot-places": Records(store, "bot-places", _Cursor).all().values(),
        queue: Records(store, queue, BotJob).all().values(),
    }
    later = {
        "origin": origins(store),
        "analysis": analyses(store),
        "ci": ci_results(store),
        "shrink": shrink_results(store),
        "watched-pipelines": Records(store, "watched-pipelines", Followed),
    }
    for (topic,) in stored("SELECT DISTINCT topic FROM records"):
        records = kinds[topic] if topic in kinds else later[topic].all().values()
        assert records
        rows = stored("SELECT value FROM records WHERE topic = ? ORDER BY rowid", topic)
        olds = [json.loads(text) for (text,) in rows]
        if topic == "origin":
            olds = list(map(without_what_is_derived, olds))
        assert_kept(olds, [record.model_dump(mode="json") for record in records])


@pytest.mark.parametrize("stored", ["schema-1", "schema-2"], indirect=True)  # they have every outcome
def test_it_is_listed_and_reported_with_no_repository_or_logs(stored, tmp_path):
    status = in_process("status", "--json").json
    finished = [one for one in status["searches"] if one["outcome"]]
    assert {one["outcome"] for one in finished} == {"culprit", "range", "environment", "inconclusive"}
    assert sorted(one["status"] for one in status["watched"]) == ["good", "regressed"]

    words = {"range": "exit status 125", "environment": "MODE=fast", "inconclusive": "--max-runs"}
    for one in finished:
        assert in_process("report", one["id"], "--html", "page.html", "--json").status == 0
        comment = in_process("report", one["id"], "--markdown").out
        for text in (comment, (tmp_path / "page.html").read_text()):
            assert (words.get(one["outcome"]) or one["culprit"][:9]) in text


@pytest.mark.parametrize("stored", ["release-0.3.0"], indirect=True)
@pytest.mark.parametrize(("verb", "words"), [("ci", "test_it.py"), ("compare", "start"), ("shrink", "--seed")])
def test_so_is_a_result_of_another_kind(stored, verb, words):
    listed = in_process("status", "--json").json["searches"]
    search_id = next(one["id"] for one in listed if one["command"].startswith(f"bisectbot {verb} "))

    assert words in in_process("report", search_id, "--markdown").out.replace("\\", "")


KILLED = """
import os, sqlite3, sys
from bisectbot.store.database import migrate
connection = sqlite3.connect(sys.argv[1], isolation_level=None)
connection.execute("PRAGMA cache_size = 1")  # so that changed pages reach the file
connection.set_trace_callback(lambda statement: sys.argv[2] in statement and os.kill(os.getpid(), 9))
migrate(connection, sys.argv[1])
"""


@pytest.mark.parametrize(
    ("stored", "statement"),
    [("release-0.1.0", "DROP TABLE"), ("release-0.2.0", "COMMIT")],
    indirect=["stored"],
)
def test_a_migration_that_is_killed_half_way_loses_nothing(stored, statement):
    path = Store(Home.default()).path
    before = path.read_bytes()

    assert subprocess.run([sys.executable, "-c", KILLED, path, statement]).returncode == -9

    assert path.read_bytes() != before
    test_every_result_and_observation_is_kept(stored)
