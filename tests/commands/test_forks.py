"""No command runs a fork's pull request outside the sandbox, or with the caches that other commands use."""

from pathlib import Path

import pytest

from bisectbot.commands.run import bisect
from bisectbot.errors import MachineFault, Mistake
from bisectbot.executors.machine import Machine
from bisectbot.model.request import Request
from bisectbot.system.home import Home
from bisectbot.system.processes import why_no_sandbox
from support.inside import context, in_process
from support.repositories import Repo, git

pytestmark = pytest.mark.skipif(bool(why_no_sandbox()), reason="needs bubblewrap")

TEST = "def test_state():\n    assert open('state').read() == 'fine'\n"
SEARCH = ["--good", "good", "--bad", "bad"]
PROBE = ["--", "grep", "-q", "fine", "state"]


@pytest.fixture(autouse=True)
def repo(tmp_path, monkeypatch):
    repo = Repo(tmp_path / "repo")
    for number, state in enumerate(["fine", "bug", "bug"]):
        repo.commit({"state": state, "n": str(number), "tests/test_it.py": TEST}, tag={0: "good", 2: "bad"}.get(number))
    head = repo.commit({"tests/test_new.py": TEST}, branch="theirs", parents=[0])
    repo.save()
    git(repo.path, "update-ref", "refs/pull/7/head", repo[head])
    git(repo.path, "branch", "-D", "theirs")
    monkeypatch.chdir(tmp_path)
    return repo


def watch_machines(monkeypatch, then_run):
    """For each machine that is opened: whether it is confined, and whether its cache is the shared one."""
    seen, real = [], Machine.__init__

    def noting(self, spec, repository, commit, cache, *rest):
        seen.append((spec.sandbox.confine, cache.root == Home.default().cache))
        if not then_run:
            raise MachineFault("That is far enough.")
        real(self, spec, repository, commit, cache, *rest)

    monkeypatch.setattr(Machine, "__init__", noting)
    return seen


@pytest.mark.parametrize(
    "words",
    [
        ["run", *SEARCH, "--patch", "#7", *PROBE],
        ["run", *SEARCH, "--test-from", "PR 7"],
        ["plan", *SEARCH, "--resolve", "--patch", "#7", *PROBE],
        ["check", "#7", *PROBE],
        ["check", "bad", "--patch", "#7", *PROBE],
        ["env", "--rev", "bad", "--good", "a.yaml", "--bad", "b.yaml", "--test-from", "#7"],
        ["shrink", "bad", "--serve", "vllm serve some/model", "--patch", "#7"],
        ["ci", "red.log", *SEARCH, "--patch", "#7"],
    ],
    ids=lambda words: " ".join(words),
)
def test_a_command_that_names_one_is_isolated(repo, words, monkeypatch):
    Path("a.yaml").write_text("env: {A: 1}")
    Path("b.yaml").write_text("env: {A: 2}")
    Path("red.log").write_text("FAILED tests/test_it.py::test_state - AssertionError\n")
    opened = watch_machines(monkeypatch, then_run=False)
    done = in_process(words[0], "--repo", repo.path, *words[1:])
    assert opened == [(True, False)], done.err


def test_so_is_a_later_command_on_that_search(repo, monkeypatch):
    opened = watch_machines(monkeypatch, then_run=True)
    words = ["--repo", repo.path, *SEARCH, "--patch", "#7", "--confidence", 0.9, "--json", *PROBE]
    found = in_process("run", *words).json
    explained = in_process("explain", found["id"], "--json").json
    checked = in_process("check", "good", "--search", found["id"], "--json").json

    assert (found["culprit"], explained["hunks"][0]["path"], checked["verdict"]) == (repo[1], "state", "good")
    assert opened == [(True, False)] * 3


def test_a_shell_is_refused_unless_the_sandbox_is_switched_off(repo):
    words = ["shell", "bad", "--repo", repo.path, "--patch", "#7", "--", "test", "-f", "tests/test_new.py"]
    refused = in_process(*words)
    Path("bisectbot.yaml").write_text("sandbox: never")

    assert refused.status == 2 and "#7 comes from a fork" in refused.err
    assert in_process(*words).status == 0


def test_a_caller_that_forgets_to_isolate_it_is_refused(repo):
    request = Request(repo=str(repo.path), good="good", bad="bad", command=("true",), patch=("#7",))
    with pytest.raises(Mistake, match="comes from a fork"):
        bisect(request, context())
