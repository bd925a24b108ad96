import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bisectbot.builds import outputs
from bisectbot.builds.cache import Cache, Kind, total_bytes
from bisectbot.errors import Mistake
from bisectbot.system.home import Home
from support.command import bisectbot

HOLDER = """
import sys, pathlib
from bisectbot.builds.cache import Cache, Kind
def make(folder):
    (folder / "half").touch()
    print("making", flush=True)
    sys.stdin.read()
with Cache(pathlib.Path(sys.argv[1])).use(Kind.BUILD, "a", make):
    pass
"""


@pytest.fixture
def cache():
    return Cache(Home.default().cache)


def filled(size, label="new"):
    def make(folder):
        (folder / "data").write_bytes(bytes(size))
        return {"label": label}

    return make


def add(cache, key, size, used):
    with cache.use(Kind.BUILD, key, filled(size, key)):
        os.utime(cache.root / "builds" / f"{key}.json", (used, used))


def test_an_entry_being_made_is_neither_used_nor_pruned_and_a_kill_leaves_nothing_that_counts(cache):
    with subprocess.Popen([sys.executable, "-c", HOLDER, cache.root], stdin=-1, stdout=-1) as maker:
        assert maker.stdout.readline() == b"making\n"
        cache.prune(0)
        assert not cache.keys(Kind.BUILD) and (cache.root / "builds" / "a" / "half").exists()
        maker.send_signal(signal.SIGKILL)
    with cache.use(Kind.BUILD, "a", filled(1)) as entry:
        assert [path.name for path in entry.path.iterdir()] == ["data"]


@pytest.mark.parametrize("marker", [None, "", '{"facts": {', "[]"])
def test_an_entry_with_no_sound_marker_is_made_again_or_pruned(cache, marker):
    for key in "ab":
        add(cache, key, 10, used=1)
        path = cache.root / "builds" / f"{key}.json"
        path.unlink() if marker is None else path.write_text(marker)
    with cache.use(Kind.BUILD, "a", filled(1)) as entry:
        assert entry.facts == {"label": "new"}
    cache.prune(1e9)
    assert cache.keys(Kind.BUILD) == {"a"} and not (cache.root / "builds" / "b").exists()


def test_an_entry_whose_folder_was_deleted_is_not_counted_as_ready(cache):
    add(cache, "a", 10, used=1)
    shutil.rmtree(cache.root / "builds" / "a")
    assert not cache.keys(Kind.BUILD) and not cache.has(Kind.BUILD, "a")


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.integers(1, 100), st.booleans()), max_size=6), st.integers(0, 300))
def test_eviction_takes_the_oldest_unused_and_no_more_than_it_must(tmp_path_factory, entries, limit):
    cache = Cache(tmp_path_factory.mktemp("cache"))
    with ExitStack() as held:
        for number, (size, in_use) in enumerate(entries):
            if in_use:
                held.enter_context(cache.use(Kind.BUILD, str(number), filled(size)))
            add(cache, str(number), size, used=1000 + number)
        removed = cache.prune(limit)
    unused = [str(number) for number, (_, in_use) in enumerate(entries) if not in_use]
    left = total_bytes(cache.entries())
    assert [entry.key for entry in removed] == unused[: len(removed)]
    assert left <= limit or len(removed) == len(unused)
    assert not removed or left + removed[-1].bytes > limit


def test_using_an_entry_makes_it_the_last_to_go(cache):
    add(cache, "a", 10, used=1)
    add(cache, "b", 10, used=2)
    with cache.use(Kind.BUILD, "a", filled(1)):
        pass
    assert [entry.key for entry in cache.prune(10)] == ["b"]


def test_files_shared_through_hard_links_count_once(cache):
    add(cache, "a", 300_000, used=1)
    with cache.use(Kind.BUILD, "b", lambda folder: (folder / "data").hardlink_to(folder / "../a/data") or {}):
        assert total_bytes(cache.entries()) == 300_000


def test_a_large_output_is_linked_where_it_can_be_and_a_write_through_the_link_is_noticed(cache, tmp_path):
    (tmp_path / "big.so").write_bytes(bytes(8_000_000))
    with cache.use(Kind.BUILD, "a", lambda folder: outputs.save(tmp_path, ["big.so"], folder)) as entry:
        outputs.restore(entry, tmp_path / "linked")
        with tempfile.TemporaryDirectory(dir="/dev/shm") as another_disk:
            outputs.restore(entry, Path(another_disk))
            assert Path(another_disk, "big.so").stat().st_size == 8_000_000 and outputs.intact(entry)
        (tmp_path / "linked" / "big.so").write_text("patched")
        assert not outputs.intact(entry)


def test_the_commands_list_and_prune(cache):
    for number, key in enumerate(["[old]", "busy", "new"]):
        add(cache, key, 1000, used=1 + number)
    assert "[old]" in (listing := bisectbot("cache", "list").out) and "3 kB of 100 GB" in listing
    assert bisectbot("cache", "prune", "--limit-gb", "nan").status == 2
    pruned = bisectbot("cache", "prune", "--limit-gb", "0.000002", "--json").json
    assert ([entry["key"] for entry in pruned["removed"]], pruned["bytes"]) == (["[old]"], 2000)
    with cache.use(Kind.BUILD, "busy", filled(1)):
        assert bisectbot("cache", "prune", "--all").out == "Removed 1 of the cache's entries (1 kB). 1 kB remain.\n"


@pytest.mark.parametrize("kind", Kind)
def test_what_we_did_not_make_is_never_removed(cache, kind):
    folder = cache.root / f"{kind}s"
    (folder / "mine").mkdir(parents=True)
    (folder / "mine" / "a.whl").write_text("the user's")
    (folder / "mine.json").write_text('{"a": 1}')

    for _ in range(2):
        cache.prune(0)
        with pytest.raises(Mistake, match="didn't make"), cache.use(kind, "mine", filled(1)):
            pass

    assert sorted(path.name for path in folder.rglob("*")) == ["a.whl", "mine", "mine.json"]
