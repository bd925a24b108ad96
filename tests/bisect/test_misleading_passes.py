"""Passes and stored runs that could put the blame on an innocent commit. The probes really run."""

import shutil
import sys

import pytest

from bisectbot.commands.run import bisect
from bisectbot.model.request import Request
from support.command import script
from support.inside import context
from support.repositories import Repo

needs_cc = pytest.mark.skipif(not shutil.which("cc"), reason="needs cc")


class Scene:
    def __init__(self, folder, edits, size=6):
        self.repo = Repo(folder / "repo")
        for number in range(size + 1):
            files = {f"log/{number}": "", **edits.get(number, {})}
            self.repo.commit(files, tag={0: "good", size: "bad"}.get(number))
        self.repo.save()

    def search(self, *command, **options):
        self.context = context()
        request = Request(good="good", bad="bad", command=command, repo=str(self.repo.path), **options)
        self.result = bisect(request, self.context)
        self.checks = {check.name: check for check in self.result.checks}
        return self.result.outcome, sorted(map(self.repo.number, self.result.candidates))


def benchmark(rounds):
    return f"rounds={rounds}\necho cost: $((rounds * $(cat price)))\n"


def limit(most):
    return f"most={most}\n[ $(cat price) -le $most ]\n"


def priced(path, versions, dearer_at=3):
    edits = {number: {path: text} for number, text in versions.items()}
    edits[0]["price"] = "1"
    edits.setdefault(dearer_at, {})["price"] = "5"
    return edits


# The measuring stick


def test_a_benchmark_that_was_lighter_for_a_while_hides_nothing(tmp_path):
    edits = priced("benchmarks/b.sh", {0: benchmark(10), 2: benchmark(2), 5: benchmark(10)}, dearer_at=2)
    scene = Scene(tmp_path, edits)
    wrapper = script(tmp_path / "wrapper.sh", "cd benchmarks && cp ../price . && sh b.sh")

    assert scene.search(str(wrapper), metric="cost") == ("culprit", [2])
    assert "only revealed it" in scene.result.summary


def test_a_test_that_was_loosened_for_a_while_hides_nothing(tmp_path):
    scene = Scene(tmp_path, priced("tests/t.sh", {0: limit(2), 1: limit(9), 5: limit(3)}))
    assert scene.search("sh", "tests/t.sh") == ("culprit", [3])


@pytest.mark.slow
def test_a_loosened_assertion_of_the_followed_test_hides_nothing(tmp_path):
    def test(most):
        return f"def test_price():\n    assert int(open('price').read()) <= {most}\n"

    scene = Scene(tmp_path, priced("tests/test_price.py", {0: test(2), 1: test(9), 5: test(2)}))
    assert scene.search(sys.executable, "-m", "pytest", "-q") == ("culprit", [3])


@pytest.mark.slow
def test_the_search_goes_on_from_where_the_new_test_passes(tmp_path):
    def needing(file, most):
        return f"[ -e {file} ] || exit 125\n{limit(most)}"

    versions = {0: limit(2), 1: needing("log/1", 2), 2: needing("log/1", 9), 5: needing("log/1", 2)}
    assert Scene(tmp_path, priced("tests/t.sh", versions)).search("sh", "tests/t.sh") == ("culprit", [3])


def test_a_test_that_nothing_ever_passed_is_itself_the_cause(tmp_path):
    scene = Scene(tmp_path, priced("tests/t.sh", {0: limit(7), 1: limit(9), 5: limit(0)}))
    assert scene.search("sh", "tests/t.sh") == ("culprit", [5])
    assert "The cause is its change to tests/t.sh" in scene.result.summary


def test_a_script_that_may_be_the_product_gives_both_candidates(tmp_path):
    scene = Scene(tmp_path, priced("app.sh", {0: limit(2), 1: limit(9), 5: limit(2)}))
    assert scene.search("sh", "app.sh") == ("inconclusive", [3, 5])
    assert "If app.sh only measures" in scene.result.advice[0]


@pytest.mark.parametrize(
    ("path", "versions"),
    [
        ("app.sh", {0: limit(7), 1: limit(9), 3: limit(0)}),  # a bug in the product's own script
        ("tests/t.sh", {0: limit(2), 3: f"# more words\n{limit(2)}"}),  # a bug that comes with an edit of its test
    ],
)
def test_a_plain_search_makes_no_run_for_the_measuring_files(tmp_path, path, versions):
    scene = Scene(tmp_path, priced(path, versions))
    assert scene.search("sh", path) == ("culprit", [3])
    assert {run.phase for run in scene.result.runs} <= {"ends", "search", "proof", "revert"}


# Pipes


@needs_cc
@pytest.mark.parametrize(
    ("shell", "line", "crash"),
    [
        ("sh", "! sh app 2>&1 | grep -q wrong", "exit 3"),
        pytest.param("bash", "! { sh app; } 2>&1 | grep -q wrong", "kill -KILL $$", marks=pytest.mark.slow),
        pytest.param("sh", '[ "$(sh app)" != wrong ]', "exit 1", marks=pytest.mark.slow),
    ],
)
def test_a_silent_crash_behind_a_pipe_is_no_pass(tmp_path, shell, line, crash):
    edits = {0: {"app": "echo right"}, 3: {"app": crash}, 4: {"app": "echo wrong"}}
    assert Scene(tmp_path, edits).search(shell, "-c", line) == ("range", [3, 4])


@needs_cc
def test_head_and_grep_keep_working(tmp_path):
    talks_on = f"exec {sys.executable} -S -c 'while True: print(1)'"
    edits = {0: {"app": "echo 1"}, 1: {"app": talks_on}, 2: {"notes": "b"}, 3: {"app": "echo wrong"}}
    line = "cat notes 2>&1 | grep b | wc -l > /dev/null; ! sh app 2> /dev/null | head -1 | grep -q wrong"
    scene = Scene(tmp_path, edits, size=4)
    assert scene.search("sh", "-c", line) == ("culprit", [3])
    assert not scene.result.stretches


# Folders that all commits share

CACHING = "[ -e {0} ] || cp answer {0}; grep -q right {0}"
PLAIN = "grep -q right answer"


@needs_cc
def test_a_cache_that_the_bad_end_poisoned_is_hidden(tmp_path):
    edits = {0: {"app": PLAIN, "answer": "right"}, 2: {"app": CACHING.format(tmp_path / "kept")}}
    scene = Scene(tmp_path, edits | {5: {"answer": "wrong"}})
    scene.search("sh", "app", max_runs=2)  # it is an earlier search that leaves the file
    assert scene.search("sh", "app", fresh=True) == ("culprit", [5])
    assert f"Runs left {tmp_path}/kept behind" in scene.result.summary


@needs_cc
def test_a_cache_that_the_good_end_filled_is_hidden(tmp_path):
    edits = {0: {"app": CACHING.format(tmp_path / "kept"), "answer": "right"}, 2: {"answer": "wrong"}}
    scene = Scene(tmp_path, edits | {5: {"app": PLAIN}})
    assert scene.search("sh", "app") == ("culprit", [2])
    assert f"Runs left {tmp_path}/kept behind" in scene.result.summary


@needs_cc
def test_a_culprit_that_dies_before_it_reads_a_leftover_is_still_named(tmp_path):
    line = f"[ ! -e log/3 ] || exit 1; {CACHING.format(tmp_path / 'kept')}"
    scene = Scene(tmp_path, {0: {"app": line, "answer": "right"}}, size=4)
    assert scene.search("sh", "app") == ("culprit", [3])
    assert scene.checks["shared files"].state == "confirmed"


@needs_cc
def test_hiding_a_file_never_overwrites_it(tmp_path):
    results = tmp_path / "results"
    results.write_text("last year's\n")
    line = f"[ ! -e log/3 ] || exit 1; [ -e {results} ] || echo heading > {results}; echo row >> {results}"
    scene = Scene(tmp_path, {0: {"app": line}}, size=4)

    assert scene.search("sh", "app") == ("culprit", [3])
    assert "shared files" in scene.checks and results.read_text().startswith("last year's\n")


def test_state_that_poisons_every_later_run_shows_at_the_good_end(tmp_path):
    scene = Scene(tmp_path, {0: {"app": ":"}, 3: {"app": f"touch {tmp_path}/poison"}})
    assert scene.search("sh", "-c", f"sh app; [ ! -e {tmp_path}/poison ]")[0] in ("inconclusive", "good_fails")


@pytest.mark.slow
def test_state_that_cures_every_later_run_names_no_innocent_commit(tmp_path):
    edits = {0: {"app": ":"}, 1: {"app": f"touch {tmp_path}/cure"}, 3: {"app": f"[ -e {tmp_path}/cure ]"}}
    scene = Scene(tmp_path, edits)
    assert scene.search("sh", "app", max_runs=20)[0] == "inconclusive"


@pytest.mark.slow
def test_data_that_the_first_run_fetches_for_all_is_no_leftover(tmp_path):
    line = f"[ -e {tmp_path}/data ] || echo right > {tmp_path}/data; cmp -s answer {tmp_path}/data"
    scene = Scene(tmp_path, {0: {"answer": "right\n", "app": line}, 3: {"answer": "wrong\n"}})
    assert scene.search("sh", "app") == ("culprit", [3])


# Stored runs


@pytest.mark.parametrize(("first", "budget"), [(2, 100), pytest.param(2, 7, marks=pytest.mark.slow), (9, 100)])
def test_an_unseen_edit_never_gets_the_old_answer(tmp_path, first, budget):
    scene, hidden = Scene(tmp_path, {0: {"app": f"[ ! -e log/$(cat {tmp_path}/hidden) ]"}}), tmp_path / "hidden"
    hidden.write_text(str(first))
    scene.search("sh", "app", max_runs=budget, min_rate=0.9)
    hidden.write_text("5")

    assert scene.search("sh", "app", min_rate=0.9) == ("culprit", [5])


def test_a_finished_search_runs_only_its_culprit_and_the_parent_again(tmp_path):
    scene = Scene(tmp_path, {})
    scene.search("test", "!", "-e", "log/3")
    before = len(scene.result.runs)

    assert scene.search("test", "!", "-e", "log/3") == ("culprit", [3])
    assert [scene.repo.number(run.commit) for run in scene.result.runs[before:]] == [2, 3]


# Numbers


def test_a_good_end_that_measured_nothing_stops_the_search(tmp_path):
    edits = {0: {"out": "latency: 0.00"}, 2: {"out": "latency: 100.0"}, 4: {"out": "latency: 120.0"}}
    scene = Scene(tmp_path, edits)
    assert scene.search("cat", "out", metric="latency") == ("inconclusive", [])
    assert "The good end" in scene.result.summary and "measured nothing" in scene.result.summary


@pytest.mark.slow
def test_a_count_may_be_zero(tmp_path):
    scene = Scene(tmp_path, {0: {"out": "errors: 0"}, 3: {"out": "errors: 4"}}, size=4)
    assert scene.search("cat", "out", metric="errors") == ("culprit", [3])
