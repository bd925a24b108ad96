"""A `build:` whose `inputs` don't tell the whole story."""

import pytest

from support.benches import Bench, search_in_process
from support.command import script
from support.repositories import Repo


def history(path, *changes):
    repo = Repo(path)
    for number, files in enumerate(changes):
        repo.commit({"notes": str(number), **files}, tag={0: "good", len(changes) - 1: "bad"}.get(number))
    repo.save()
    return repo


def test_a_tracked_file_that_the_build_edits_never_travels_to_a_commit_with_another_version(tmp_path):
    repo = history(tmp_path / "project", {"src/k.c": "k", "pkg.py": "dev old"}, {}, {"pkg.py": "dev new"}, {})
    build = {"command": "cp src/k.c k.out; sed -i s/dev/1.0/ pkg.py", "inputs": ["src"]}
    bench = Bench(repo, script(tmp_path / "probe", "cat k.out pkg.py"), {"build": build})
    seen = [(bench.says(number), "build" in bench.last.made) for number in (0, 3, 1, 2)]
    assert seen == [("k1.0 old", True), ("k1.0 new", True), ("k1.0 old", False), ("k1.0 new", False)]
    assert bench.says(3, native=repo[0]) == "kdev new"  # nor with a borrowed build


def test_an_output_never_hides_a_file_that_a_later_commit_tracks(tmp_path):
    repo = history(tmp_path / "project", {"src/k.c": "k"}, {"table": "tracked"})
    build = {"command": "[ -e table ] || echo generated > table", "inputs": ["src"]}
    bench = Bench(repo, script(tmp_path / "probe", "cat table"), {"build": build})
    assert [bench.says(number) for number in (0, 1, 0)] == ["generated", "tracked", "generated"]


@pytest.mark.slow
def test_commits_where_no_input_matches_get_builds_of_their_own_and_a_warning(tmp_path):
    changes = {"csrc/k.c": "ok"}, {}, {"csrc/k.c": "BUG"}, {}, {"csrc/k.c": None, "native/k.c": "BUG"}
    repo = history(tmp_path / "project", *changes)
    config = {"build": {"command": "cat */k.c > built", "inputs": ["native/"]}}
    probe = script(tmp_path / "probe", "! grep -q BUG built")
    assert search_in_process(repo, probe, config, confidence=0.9).culprit == repo[2]

    bench = Bench(repo, probe, config)
    bench.check([repo[0], repo[4]], {repo[n]: [repo[n - 1]] if n else [] for n in range(5)})
    assert [notice for notice in bench.notices if "'native' matches no file at 4 of the 5 commits" in notice]
