"""`--test-from`, and tests that are taken from another commit."""

import sys

import pytest

from bisectbot.history.pull_requests import resolve_now
from bisectbot.history.repository import Repository
from bisectbot.model.request import Workload
from bisectbot.probe.tests_from import probe_from
from bisectbot.system.processes import why_no_sandbox
from support.inside import in_process
from support.repositories import Repo, git

CONFTEST = "import pytest\n{}\n@pytest.fixture\ndef two(): return 2\n"
NEW_TEST = """\
import pathlib
import calc
from ..utils import EXPECTED
from . import numbers

def test_answer(two, three):
    assert (pathlib.Path(__file__).parent / "data" / "n.txt").read_text() == numbers.TEXT
    assert calc.ANSWER == EXPECTED + two + three
"""
FIX = {
    "calc.py": "ANSWER = 42\nNEW = 1",
    "tests/conftest.py": CONFTEST.format("from calc import NEW"),  # no older commit could load this one
    "tests/utils.py": "EXPECTED = 37",
    "tests/unused.py": "",
    "tests/new/__init__.py": "",
    "tests/new/conftest.py": "import pytest\n@pytest.fixture\ndef three(): return 3",
    "tests/new/numbers.py": "TEXT = 'n'",
    "tests/new/data/n.txt": "n",
    "tests/new/test_new.py": NEW_TEST,
}


@pytest.fixture
def repo(tmp_path):
    """Commit 2 breaks it. Commit 4 fixes it, and adds a test."""
    (tmp_path / "bisectbot.yaml").write_text(f"python: {sys.executable}\nenv: {{PYTEST_DISABLE_PLUGIN_AUTOLOAD: 1}}")
    repo = Repo(tmp_path / "repo")
    old = {"tests/__init__.py": "", "tests/conftest.py": CONFTEST.format(""), "tests/utils.py": "EXPECTED = 0"}
    for number in range(4):
        repo.commit(old | {"calc.py": f"ANSWER = {42 + (number >= 2)}", "n": str(number)})
    repo.commit(FIX, "Fix it (#7)")
    return repo.save()


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"probe": "new/test_new.py::test_answer"},
        {"command": ("sh", "-c", "cd tests && pytest -v new")},
        {"command": ("env", "-C", "tests", "pytest", "new/test_new.py::test_answer")},
    ],
)
def test_only_the_helpers_that_it_needs_are_taken(repo, tmp_path, given):
    repository = Repository(str(repo.path), tmp_path / "cache")
    repository.sync()

    probe = probe_from(Workload(**given), resolve_now(repository, "#7"), repository, [repo[0], repo[3]])

    replaced = {file.inside.removeprefix("tests/") for file in probe.files if file.replaces}
    assert replaced == {"utils.py", *(name.removeprefix("tests/") for name in FIX if "/new/" in name)}
    assert all(file.inside.startswith("tests/") for file in probe.files)


def test_a_test_with_relative_imports_runs_at_a_commit_that_lacks_it(repo):
    found = in_process("check", repo[2], "--repo", repo.path, "--test-from", "#7", "--json").json

    assert found["verdict"] == "bad" and "43 == ((37 + 2) + 3)" in found["failure"]


@pytest.mark.skipif(bool(why_no_sandbox()), reason="needs bubblewrap")
@pytest.mark.parametrize(("config", "escapes"), [("{}", False), ("sandbox: never", True)])
def test_a_forks_pull_request_runs_in_the_sandbox_from_a_terminal_too(repo, tmp_path, config, escapes):
    git(repo.path, "update-ref", "refs/pull/9/head", repo[4])
    git(repo.path, "reset", "--hard", repo[3])
    git(repo.path, "update-ref", "-d", "refs/tags/bad")
    (tmp_path / "bisectbot.yaml").write_text(config)

    done = in_process("check", "#9", "--repo", repo.path, "--json", "--", "sh", "-c", f"touch {tmp_path}/escaped; true")

    assert (done.json["results"][0]["verdict"], (tmp_path / "escaped").exists()) == ("good", escapes)


@pytest.mark.slow
def test_the_test_of_an_open_pull_request_finds_the_culprit(repo):
    git(repo.path, "update-ref", "refs/pull/9/head", repo[4])
    git(repo.path, "reset", "--hard", repo[3])

    done = in_process("run", "--repo", repo.path, "--good", repo[0], "--bad", "main", "--test-from", "#9", "--json")

    assert done.json["culprit"] == repo[2]


def test_a_test_from_the_working_tree_is_said_to_be_and_keeps_its_package(repo):
    done = in_process("check", repo[1], "--repo", repo.path, "--probe", "tests/new/test_new.py::test_answer", "--json")

    assert "is taken from the working tree" in done.err
    assert "42 == ((0 + 2) + 3)" in done.json["failure"]  # the commit's own utils.py stays


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--test-from", "main~1"], "changes no test file"),
        (["--test-from", "#8"], "No open pull request"),
        (["--test-from", "main", "--probe", "tests/test_x.py"], "has no test file"),
        (["--test-from", "main", "--", "make"], "names no test file"),
    ],
)
def test_mistakes(repo, words, said):
    done = in_process("check", "main", "--repo", repo.path, *words)

    assert done.status == 2 and said in done.err
