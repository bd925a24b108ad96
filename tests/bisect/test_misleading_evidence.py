"""Histories in which what the probe prints could put the blame on an innocent commit."""

import sqlite3
import sys

import pytest

from support.command import bisectbot, script, search
from support.repositories import Repo

ENGINE = "(EngineCore pid=3) ERROR 01-02 03:04:05 [core.py:6] "
DIED = "RuntimeError: Engine core initialization failed.\n"


def raised(error, prefix=""):
    lines = ["Traceback (most recent call last):", '  File "e.py", line 1, in go', "    go()", *error.split("\n")]
    return "".join(f"{prefix}{line}\n" for line in lines)


def handling(error):
    return f"{raised('OSError: no file')}\nDuring handling of the above exception, another one:\n\n{raised(error)}"


def kernel(reason):
    return raised(f"triton.CompilationError: at 2:4:\ndef add(x):\n    y = z\n        ^\n{reason}", ENGINE) + DIED


def history(path, edits, size=8):
    repo = Repo(path)
    for number in range(size + 1):
        repo.commit({f"f{number}": "", **edits.get(number, {})}, tag={0: "good", size: "bad"}.get(number))
    return repo.save()


def result_of(tmp_path, edits, probe, *flags):
    repo = history(tmp_path / "repo", edits)
    result = bisectbot(*search(repo, "--probe", script(tmp_path / "probe.sh", probe), *flags)).json
    return result | {"commits": [repo.number(sha) for sha in result["candidates"]]}


REPLAY = "cat noise errors 2> /dev/null; [ ! -e errors ]"
PRICE, SHAPE = (f"--- FAIL: Test{name} (0.01s)\n    m_test.go:8: got 1\n" for name in ("Price", "Shape"))
NOISE = raised("ImportError: no fast path", ENGINE)
# The files that each commit changes, and the commits that may be named.
REPLAYS = {
    "another test fails until after the bug has come": (
        {2: {"errors": PRICE}, 4: {"errors": PRICE + SHAPE}, 6: {"errors": SHAPE}},
        [4],
    ),
    "another test always fails": ({0: {"errors": PRICE}, 5: {"errors": PRICE + SHAPE}}, [5]),
    "the failing test is renamed": ({4: {"errors": PRICE}, 6: {"errors": SHAPE}}, [4, 5, 6]),
    "two errors in one handler": (
        {3: {"errors": handling("KeyError: 'a'")}, 5: {"errors": handling("TypeError: no type")}},
        [3, 4, 5],
    ),
    "a harmless traceback comes with another crash": (
        {3: {"noise": NOISE, "errors": "error: no head\n"}, 5: {"errors": "error: no room\n"}},
        [3, 4, 5],
    ),
    "a harmless traceback comes after the bug": ({3: {"errors": raised("KeyError: 1")}, 6: {"noise": NOISE}}, [3]),
    "two reasons from Triton": ({3: {"errors": kernel("no z")}, 5: {"errors": kernel("no type")}}, [3, 4, 5]),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", REPLAYS)
def test_only_the_bad_end_s_failure_is_followed(name, tmp_path):
    edits, commits = REPLAYS[name]
    result = result_of(tmp_path, edits, REPLAY)
    assert (result["outcome"], result["commits"]) == ("range" if commits[1:] else "culprit", commits)


@pytest.mark.slow
@pytest.mark.parametrize(("module", "warned"), [("left_out", True), ("own", False)])
def test_a_new_import_is_a_culprit_with_advice_unless_it_is_own_module(module, warned, tmp_path):
    edits = {0: {"src/own.py": "", "app.py": ""}, 5: {"src/own.py": None, "app.py": f"import {module}"}}
    result = result_of(tmp_path, edits, f"{sys.executable} -S app.py")
    assert result["commits"] == [5] and "may be the set-up" not in result["summary"]
    assert ("need the module `left_out`" in result["summary"]) is warned
    assert any("packages: [NAME]" in line for line in result["advice"]) is warned


@pytest.mark.slow
def test_a_stray_skip_of_the_culprit_s_parent_is_tried_again(tmp_path):
    stray = '[ -e f4 -a ! -e f5 ] && mkdir "$BISECTBOT_PROBE_STATE/once" 2> /dev/null && exit 125'
    assert result_of(tmp_path, {}, f"{stray}; [ ! -e f5 ]")["commits"] == [5]


@pytest.mark.slow
def test_ends_that_shared_a_build_and_do_not_differ_point_to_the_inputs(tmp_path):
    (tmp_path / "bisectbot.yaml").write_text("build: {command: cp header out, inputs: [f0]}")
    result = result_of(tmp_path, {0: {"header": "0"}, 4: {"header": "1"}}, "exit $(cat out)", "--min-rate", "0.9")
    assert result["outcome"] == "not_reproduced"
    assert ["build.inputs" in line for line in result["advice"]][:2] == [True, False]


@pytest.mark.slow
def test_lucky_passes_on_its_own_build_do_not_clear_a_parent_with_a_stale_one(tmp_path):
    (tmp_path / "bisectbot.yaml").write_text("build: {command: cp header out, inputs: [in]}")
    edits = {0: {"header": "0", "in": "a"}, 4: {"header": "1"}, 5: {"in": "b"}}
    count = '"$BISECTBOT_PROBE_STATE/runs"'
    luck = f"[ ! -e f5 ] && grep -q 1 out && echo >> {count} && [ $(wc -l < {count}) -le 3 ] && exit 0"
    assert result_of(tmp_path, edits, f"{luck}; exit $(cat out)")["commits"] == [4]


@pytest.mark.slow
@pytest.mark.parametrize(("earlier", "advised"), [("KeyError: 'b'", True), ("OSError: 'b'", False)])
def test_a_line_whose_message_varies_is_pointed_to_expect(earlier, advised, tmp_path):
    result = result_of(tmp_path, {4: {"errors": raised(earlier)}, 5: {"errors": raised("KeyError: 'a'")}}, REPLAY)
    assert result["outcome"] == "range"
    assert ("--expect" in result["advice"][0]) is advised


@pytest.mark.slow
def test_a_silent_probe_whose_status_varies_is_pointed_to_any_failure(tmp_path):
    result = result_of(tmp_path, {3: {"status": "4"}, 6: {"status": "5"}}, "exit $(cat status 2> /dev/null || echo 0)")
    assert result["outcome"] == "range"
    assert "--any-failure" in result["advice"][0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("printed", "proof"),
    [
        (("peak: 900 MiB", "peak: 1 GiB", "peak: 3 GiB"), "gives 3072 MiB in "),
        (("peak: 100", "peak: 100\nswap peak: 900", "peak: 150\nswap peak: 900"), "; parent gives 100 in "),
    ],
)
def test_a_new_unit_or_a_namesake_is_no_change(printed, proof, tmp_path):
    edits = {number: {"out": text} for number, text in zip((0, 2, 6), printed, strict=True)}
    result = result_of(tmp_path, edits, "cat out", "--metric", "peak")
    assert (result["outcome"], result["commits"]) == ("culprit", [6])
    assert proof in result["checks"][0]["detail"]


@pytest.mark.slow
def test_runs_that_an_earlier_release_stored_are_read_again(tmp_path):
    repo = history(tmp_path / "repo", {5: {"errors": SHAPE}})
    words = search(repo, "--probe", script(tmp_path / "probe.sh", REPLAY))
    assert bisectbot(*words, "--max-runs", 4).json["culprit"] is None
    with sqlite3.connect(tmp_path / "home" / "state" / "bisectbot.sqlite") as store:
        fields = "'$.reader', '$.errors'"
        assert store.execute(f"UPDATE runs SET observation = json_remove(observation, {fields})").rowcount == 4

    assert bisectbot(*words).json["culprit"] == repo[5]
