"""Each release's store opens whole. `make_fixture.py` made the fixtures; never edit one."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from bisectbot.bot.poller import _Cursor
from bisectbot.bot.queue import BotJob
from bisectbot.home import Home
from bisectbot.store.database import MIGRATIONS
from bisectbot.store.store import Records, Store
from bisectbot.watch.tracks import tracks_in
from support.inside import in_process

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture(params=range(1, len(MIGRATIONS) + 1))
def stored(request):
    """Puts the old store in place. It gives a way to query a copy that bisectbot never opens."""
    dump, path = (FIXTURES / f"schema-{request.param}.sql").read_text(), Store(Home.default()).path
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


def assert_all_kept(rows, models):
    assert_kept([json.loads(text) for (text,) in rows], [model.model_dump(mode="json") for model in models])


def test_every_result_and_observation_is_kept(stored):
    store = Store(Home.default())
    searches = stored("SELECT id, result FROM searches")
    assert len(searches) >= 10
    for search_id, result in searches:
        if result:
            moved = {"logs": str(store.home.logs(search_id))}
            assert_kept(json.loads(result) | moved, store.search(search_id).result.model_dump(mode="json"))
        rows = stored("SELECT entry FROM observations WHERE search = ? ORDER BY number", search_id)
        assert_all_kept(rows, store.entries(search_id))


def test_the_bots_and_the_watchs_records_are_kept(stored):
    store = Store(Home.default())
    ((queue,),) = stored("SELECT topic FROM records WHERE topic NOT IN ('watch', 'bot-places')")
    kinds = {
        "watch": tracks_in(store).all().values(),
        "bot-places": Records(store, "bot-places", _Cursor).all().values(),
        queue: Records(store, queue, BotJob).all().values(),
    }
    for topic, records in kinds.items():
        assert records
        assert_all_kept(stored("SELECT value FROM records WHERE topic = ? ORDER BY rowid", topic), records)


def test_it_is_listed_and_reported_with_no_repository_or_logs(stored, tmp_path):
    status = in_process("status", "--json").json
    finished = [one for one in status["searches"] if one["outcome"]]
    assert {one["outcome"] for one in finished} == {"culprit", "range", "environment", "inconclusive"}
    assert sorted(one["status"] for one in status["watched"]) == ["good", "regressed"]

    words = {"range": "exit status 125", "environment": "MODE=fast", "inconclusive": "--max-runs"}
    for search in finished:
        assert in_process("report", search["id"], "--html", "page.html", "--json").status == 0
        comment = in_process("report", search["id"], "--markdown").out
        for text in (comment, (tmp_path / "page.html").read_text()):
            assert (words.get(search["outcome"]) or search["culprit"][:9]) in text
