"""A report that is made later, in a shell without the search's secrets, still masks them."""

import json
import sys
from pathlib import Path

import pytest

from bisectbot.system.home import Home
from support.command import script
from support.inside import in_process
from support.repositories import line

SECRET = "dummyshell"
FAIL = '{ echo "ValueError: denied $SHELLS_TOKEN"; exit 1; }'
FAIL_FROM_2 = f'test "$(cat n)" -lt 2 || {FAIL}'
STOP = """echo '{"kind": "fault", "reason": "no disk"}' > "$BISECTBOT_REPORT"; exit 125"""


@pytest.fixture(autouse=True)
def with_a_secret(monkeypatch):
    monkeypatch.setenv("SHELLS_TOKEN", SECRET)


@pytest.fixture
def reports(monkeypatch):
    def of(search_id):
        monkeypatch.delenv("SHELLS_TOKEN", raising=False)
        assert in_process("report", search_id, "--html", "page.html").status == 0
        as_json = in_process("report", search_id, "--json").out
        return in_process("report", search_id, "--markdown").out, Path("page.html").read_text(), as_json

    return of


def assert_masked(texts, shown="denied ***"):
    for text in texts:
        assert shown in text and "dummy" not in text


def search(repo, *words, good="good"):
    ends = ["--good", good, "--bad", "main"]
    return in_process("run", "--repo", repo.path, *ends, "--confidence", 0.6, "--json", *words).json


def test_a_finished_search_whose_files_are_gone(tmp_path, reports):
    keys = script(tmp_path / "ours/keys.sh", "export AZURE_KEY=dummyfile\n: only in the file")
    body = f'. {keys}; test "$(cat n)" -lt 2 && exit; echo "ValueError: $AZURE_KEY $SHELLS_TOKEN"; exit 1'
    search_id = search(line(tmp_path / "repo", 2), "--probe", script(tmp_path / "ours/probe.sh", body))["id"]
    keys.unlink()

    comment, page, as_json = reports(search_id)

    assert_masked([comment, page, as_json], "ValueError: *** ***")
    for text in (comment, page):
        assert "keys.sh" in text and "only in the file" not in text


def test_a_search_that_stopped_before_it_had_a_result(tmp_path, reports):
    probe = script(tmp_path / "probe.sh", f"case $(cat n) in 0) ;; 8) {FAIL};; *) {STOP};; esac")
    assert "no disk" in search(line(tmp_path / "repo", 8), "--probe", probe)["error"]

    assert_masked(reports(in_process("status", "--json").json["searches"][0]["id"]))


@pytest.mark.parametrize("good", ["good", "main~1"])
def test_runs_from_before_the_key_was_changed(tmp_path, reports, monkeypatch, good):
    repo, probe = line(tmp_path / "repo", 2), script(tmp_path / "probe.sh", FAIL_FROM_2)
    first = search(repo, "--probe", probe)
    monkeypatch.setenv("SHELLS_TOKEN", "dummyother")
    second = search(repo, "--probe", probe, good=good)

    assert second["reused_runs"] or second["id"] == first["id"]
    assert_masked(reports(second["id"]))


def test_a_check_that_reuses_a_run_from_before_the_key_was_changed(tmp_path, monkeypatch):
    repo, probe = line(tmp_path / "repo", 2), script(tmp_path / "probe.sh", FAIL_FROM_2)
    search_id = search(repo, "--probe", probe)["id"]
    monkeypatch.setenv("SHELLS_TOKEN", "dummyother")

    assert_masked([in_process("check", "main", "--search", search_id, "--json").out])


def test_a_comparison_of_environments(tmp_path, reports):
    Path("good").write_text("{}")
    Path("bad").write_text(json.dumps({"env": {"FAST": "1"}}))
    probe = script(tmp_path / "probe.sh", f'test -z "$FAST" || {FAIL}')
    words = ["--repo", line(tmp_path / "repo", 1).path, "--good", "good", "--bad", "bad", "--confidence", 0.6]

    assert_masked(reports(in_process("env", "--rev", "HEAD", *words, "--probe", probe, "--json").json["id"]))


def test_a_ci_run_whose_only_test_is_set_aside(tmp_path, reports):
    test = "import os\n\ndef test_it():\n    raise ValueError('denied ' + os.environ['SHELLS_TOKEN'])\n"
    repo = line(tmp_path / "repo", 1, lambda _: {"test_a.py": test})
    Path("bisectbot.yaml").write_text(f"python: {sys.executable}")
    Path("red.log").write_text("FAILED test_a.py::test_it - KeyError: 'in CI'\n")
    words = ["--repo", repo.path, "--good", "good", "--bad", "main", "--json"]

    assert_masked(reports(in_process("ci", "red.log", *words).json["id"]))


def test_a_value_that_is_only_not_known_to_be_safe_stays_in_json(tmp_path, reports, monkeypatch):
    monkeypatch.setenv("ODD", "dummy-value")
    command = ["sh", "-c", 'say() { echo "ValueError: denied $2"; exit 1; }; test $(cat n) -lt 2 || say --odd "$ODD"']
    search_id = search(line(tmp_path / "repo", 2), "--", *command)["id"]
    monkeypatch.delenv("ODD")

    comment, page, as_json = reports(search_id)

    assert_masked([comment, page])
    assert "denied dummy-value" in as_json


def test_after_the_home_has_moved(tmp_path, reports, monkeypatch):
    probe = script(tmp_path / "probe.sh", FAIL_FROM_2)
    search_id = search(line(tmp_path / "repo", 2), "--probe", probe)["id"]
    (tmp_path / "moved").mkdir()
    Home.default().state.rename(tmp_path / "moved" / "state")
    monkeypatch.setenv("BISECTBOT_HOME", str(tmp_path / "moved"))

    assert_masked(reports(search_id))
