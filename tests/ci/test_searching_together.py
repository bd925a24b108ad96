"""From a red log to a culprit for each test."""

import itertools
import random
from pathlib import Path

import pytest

from bisectbot.commands.ci import CiRequest, find_culprits
from bisectbot.commands.ci_sources import SourceReader
from bisectbot.commands.run import bisect
from bisectbot.model.request import Request
from bisectbot.reports.ci_table import ci_html, ci_json, ci_markdown
from support.inside import context, in_process
from support.red_ci import PretendPytest, buildkite_log, fails_with, project

A, B, C = "unit/test_a.py::test_a", "unit/test_a.py::test_b[x, /etc - y]", "unit/test_b.py::test_c"


class Scene:
    def __init__(self, folder, count, changes, tests):
        self.repo, self.pytest = project(folder / "repo", count, changes), PretendPytest(tests)

    def ci(self, failed, passed=(), text=None, **options):
        Path("job.log").write_bytes(text or buildkite_log(failed, passed, self.repo[-1]))
        red = SourceReader(Path.cwd(), print).read(["job.log"])
        request = CiRequest(("job.log",), "good", options={"repo": str(self.repo.path), **options})
        self.result = find_culprits(request, red, context(open_executor=self.pytest))
        assert ci_html(self.result) and ci_markdown(self.result) and ci_json(self.result)
        self.reasons = {one.test: one.reason for one in self.result.set_aside}
        groups = self.result.groups
        return {
            test: one.result.culprit and self.repo.number(one.result.culprit) for one in groups for test in one.tests
        }


def test_tests_with_one_culprit_become_one_finding_and_the_same_command_only_checks_the_culprits(tmp_path):
    tests = {A: fails_with("x"), B: fails_with("y"), C: fails_with("x")}
    scene = Scene(tmp_path, 8, {3: "x", 6: "y"}, tests)

    assert scene.ci(tests) == {A: 3, B: 6, C: 3}

    assert [group.tests for group in scene.result.groups] == [(A, C), (B,)]
    assert scene.result.runs == (made := len(scene.pytest.calls))
    assert scene.pytest.commands[0].startswith("env -C tests MODE=fast pytest -p probekit.these_tests unit/")
    assert scene.pytest.commands[0].removeprefix("env -C tests MODE=fast") in ci_markdown(scene.result)
    assert scene.ci(tests) == {A: 3, B: 6, C: 3} and len(scene.pytest.calls) == made + 2 * 2


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_ten_tests_with_three_culprits_take_a_quarter_of_the_runs_of_ten_searches(tmp_path, seed):
    places = random.Random(seed).sample(range(1, 200), 3)
    bugs = {f"unit/test_a.py::test_{n}": place for n, place in zip(range(10), itertools.cycle(places))}
    tests = {test: fails_with(str(place)) for test, place in bugs.items()}
    scene = Scene(tmp_path, 200, {place: str(place) for place in places}, tests)

    assert scene.ci(tests) == bugs

    ends = {"repo": str(scene.repo.path), "good": "good", "bad": "bad"}
    alone = [bisect(Request(command=("pytest", test), **ends), context(open_executor=scene.pytest)) for test in tests]
    print(f"together {scene.result.runs}, alone {sum(one.probe_runs for one in alone)}")
    assert scene.result.runs <= 0.25 * sum(one.probe_runs for one in alone)


def test_each_test_that_is_set_aside_has_its_reason(tmp_path):
    names = ["before", "never", "otherwise", "skipped"]
    before, never, otherwise, skipped = (f"unit/test_a.py::test_{name}" for name in names)
    tests = {
        before: lambda *_: True,
        never: lambda *_: False,
        otherwise: lambda bugs, _: "x" in bugs and "KeyError: 'here only'",
        skipped: lambda *_: "skip",
        C: lambda *_: "AssertionError: Torch not compiled with CUDA enabled",
    }
    scene = Scene(tmp_path, 2, {1: "x"}, tests)

    assert not scene.ci([*tests, "distributed/test_tp.py::test_tp", "unit/test_gone.py::test_it"], confidence=0.8)

    assert scene.reasons[before].startswith("Red before")
    assert scene.reasons[never].startswith("Flaky, or particular to CI's machine")
    assert "another way than in CI: `KeyError" in scene.reasons[otherwise]
    assert "may need a GPU" in scene.reasons[skipped]
    assert "needs a GPU that this machine lacks" in scene.reasons[C]
    assert "needs 4 GPUs" in scene.reasons["distributed/test_tp.py::test_tp"]
    assert "has no such test" in scene.reasons["unit/test_gone.py::test_it"]


def test_a_test_that_fails_only_after_another_is_run_with_it(tmp_path):
    harmless = {f"unit/test_a.py::test_{n}": lambda *_: False for n in range(5)}
    tests = {A: lambda *_: False, **harmless, C: lambda bugs, before: "x" in bugs and A in before}
    scene = Scene(tmp_path, 4, {2: "x"}, tests)

    assert scene.ci([C], [A, *harmless]) == {C: 2}

    assert scene.result.groups[0].notes == (f"`{C}` fails only after `{A}`.",)
    assert scene.pytest.commands[-1].endswith(f"these_tests {A} {C}")


def test_a_test_that_starts_red_is_traced_to_the_commit_that_added_it(tmp_path):
    scene = Scene(tmp_path, 4, {3: "added"}, {A: lambda bugs, _: bool({"added", "pinned"} & bugs) or "skip"})

    assert scene.ci([A]) == {A: 3}

    assert "has failed from the start" in scene.result.groups[0].notes[0]


@pytest.mark.slow
def test_the_commit_that_renames_a_broken_test_is_not_blamed(tmp_path):
    tests = {A: lambda bugs, _: "x" in bugs if {"renamed", "pinned"} & bugs else "skip"}

    assert Scene(tmp_path, 5, {2: "x", 4: "renamed"}, tests).ci([A]) == {A: 2}


@pytest.mark.slow
def test_a_test_that_ends_pytest_hides_no_other(tmp_path):
    tests = {A: lambda bugs, _: "x" in bugs and "crash", C: fails_with("y")}

    assert Scene(tmp_path, 5, {2: "x", 4: "y"}, tests).ci(tests) == {A: 2, C: 4}


@pytest.mark.slow
def test_a_crash_that_came_and_went_hides_no_other_tests_culprit(tmp_path):
    tests = {A: lambda bugs, _: "crash" if "crash" in bugs else "x" in bugs, C: fails_with("y")}

    assert Scene(tmp_path, 9, {2: "crash", 4: "y", 6: "-crash", 8: "x"}, tests).ci(tests) == {A: 8, C: 4}


@pytest.mark.slow
def test_of_many_cases_one_is_searched_and_the_rest_are_confirmed(tmp_path):
    tests = {f"{A}[{n}]": fails_with("y" if n == 7 else "x") for n in range(40)}
    scene = Scene(tmp_path, 8, {3: "x", 6: "y"}, tests)

    assert scene.ci(tests) == {test: 6 if "[7]" in test else 3 for test in tests}

    assert sum("[39]" in command for command in scene.pytest.commands) == 7


@pytest.mark.slow
def test_an_intermittent_failure_gets_a_search_of_its_own(tmp_path):
    chance = random.Random(1)
    tests = {A: fails_with("x"), C: lambda bugs, _: "y" in bugs and chance.random() < 0.5}

    assert Scene(tmp_path, 8, {3: "x", 4: "y"}, tests).ci(tests) == {A: 3, C: 4}


@pytest.mark.slow
def test_a_test_that_is_flaky_everywhere_blames_no_commit(tmp_path):
    chance = random.Random(3)
    scene = Scene(tmp_path, 8, {3: "x"}, {A: fails_with("x"), C: lambda *_: chance.random() < 0.4})

    assert scene.ci([A, C]) == {A: 3} and scene.reasons[C].startswith("Flaky")


def test_a_file_in_a_report_stands_for_its_failing_tests(tmp_path):
    scene = Scene(tmp_path, 3, {2: "x"}, {A: lambda *_: False, B: fails_with("x")})
    report = b"[CI Failure]: unit\n\n### Name of failing test\n\n`tests/unit/test_a.py`\n\n### Basic information\n"

    assert scene.ci([], text=report) == {f"tests/{B}": 2}


@pytest.mark.slow
def test_a_bare_name_in_a_report_is_looked_up(tmp_path):
    scene = Scene(tmp_path, 1, {1: "x"}, {C: fails_with("x")})
    scene.repo.commit({"tests/unit/test_b.py": "def test_c(): pass"})
    scene.repo.save()

    assert scene.ci([], text=b"### Name of failing test\n\ntest_c\n") == {f"tests/{C}": 1}


@pytest.mark.slow
def test_a_larger_budget_goes_on(tmp_path):
    tests = {A: fails_with("x"), C: fails_with("y")}
    scene = Scene(tmp_path, 4, {1: "x", 3: "y"}, tests)

    assert scene.ci(tests, max_runs=5) == {} and len(scene.pytest.calls) == 5
    assert not scene.result.complete and "budget" in scene.reasons[C]

    assert scene.ci(tests) == {A: 1, C: 3} and scene.result.runs == len(scene.pytest.calls)


REAL_TESTS = """\
import os, pathlib, pytest
BUGS = pathlib.Path(__file__).parents[2] / "bugs"

@pytest.mark.parametrize("text", ["x, /etc - y", "fine"])
def test_b(text):
    assert os.environ["MODE"] == "fast"
    assert text == "fine" or not (BUGS / "x").exists()
"""


@pytest.mark.slow
def test_with_real_pytest_from_its_own_log_to_the_questions_after(tmp_path):
    files = {
        0: {"tests/unit/test_a.py": REAL_TESTS, "tests/unit/test_b.py": "def test_c(): pass"},
        2: {"tests/unit/test_b.py": "raise ImportError('no such name')"},
        3: {"tests/unit/test_new.py": "def test_new(): assert 1 == 2"},
    }
    repo = project(tmp_path / "repo", 3, {1: "x"}, files)
    words = "--repo", repo.path, "--json"
    command = "sh", "-c", "cd tests; MODE=fast pytest -v --color=yes --continue-on-collection-errors unit"
    logs = Path(in_process("check", "bad", *words, "--", *command).json["logs"])

    done = in_process("ci", *logs.glob("*probe.log"), "--good", "good", "--confidence", "0.8", *words)

    found = {test: group["culprit"] for group in done.json["groups"] for test in group["tests"]}
    assert found == {B: repo[1], "unit/test_b.py": repo[2], "unit/test_new.py::test_new": repo[3]}, done.json
    assert done.status == 0 and not done.json["set_aside"]
    assert in_process("status", done.json["id"], "--json").json["groups"] == done.json["groups"]
    assert "| Commit | Tests |" in in_process("report", done.json["id"], "--markdown").out
    search = next(group["id"] for group in done.json["groups"] if group["tests"] == [B])
    verdicts = in_process("check", "good", "bad", "--search", search, "--json").json["results"]
    assert [row["verdict"] for row in verdicts] == ["good", "bad"]


@pytest.mark.slow
def test_with_real_pytest_a_broken_conftest_and_no_known_good_end(tmp_path):
    files = {0: {"tests/unit/test_a.py": "def test_a(): pass"}, 2: {"tests/conftest.py": "from os import nothing"}}
    repo = project(tmp_path / "repo", 3, {}, files)
    lines = [
        "+++ :test_tube: Command (1/1): pytest -v -s -x unit",
        "ImportError while loading conftest '/vllm-workspace/tests/conftest.py'.",
        "E   ImportError: cannot import name 'nothing' from 'os'",
    ]
    Path("job.log").write_bytes(buildkite_log([], commit=repo[3], ending="\n".join(lines)))

    done = in_process("ci", "job.log", "--repo", repo.path, "--confidence", "0.8", "--json")

    assert [group["culprit"] for group in done.json["groups"]] == [repo[2]], done.json


@pytest.mark.slow
def test_with_real_pytest_junit_xml_and_a_pull_request_that_only_skips_the_test(tmp_path):
    test = "import os\ndef test_a(): assert not os.path.exists('../bugs/x')"
    repo = project(tmp_path / "repo", 3, {2: "x"}, {1: {"tests/unit/test_new.py": test}})
    skips = repo.commit(
        {"tests/unit/test_new.py": "import pytest\ndef test_a(): pytest.skip()"}, branch="pr", parents=[3]
    )
    case = '<testcase classname="tests.unit.test_new" name="test_a"><failure message="assert not True"/></testcase>'
    Path("a.xml").write_text(f"<testsuite>{case}</testsuite>")
    words = "--repo", repo.save().path, "--json"

    found = in_process("ci", "a.xml", "--good", "good", "--confidence", "0.8", *words).json

    assert [(one["tests"], one["culprit"]) for one in found["groups"]] == [
        (["tests/unit/test_new.py::test_a"], repo[2])
    ]
    rows = in_process("check", repo[skips], "good", "--search", found["id"], *words).json["results"]
    assert [row["verdict"] for row in rows] == ["bad", "good"] and "the bad end's test" in rows[0]["summary"]
