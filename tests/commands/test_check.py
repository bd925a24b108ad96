"""`check` for several revisions, and against a search."""

import random

import pytest

from bisectbot.commands.check import CheckRequest
from bisectbot.commands.check_search import check_against
from bisectbot.commands.run import bisect
from bisectbot.errors import MachineFault
from bisectbot.model.request import Request
from bisectbot.reports.check_table import check_json, check_markdown
from bisectbot.store.database import transaction
from bisectbot.store.store import Store
from bisectbot.system.home import Home
from support.inside import context, in_process
from support.pretending import BUG, OTHER, PASS, Pretend
from support.repositories import Repo, git

PULLS = {1: (3, "fine"), 2: (3, "bug"), 3: (3, "other"), 4: (0, "fine")}  # each one's base and state


@pytest.fixture
def repo(tmp_path):
    """v0.2.0 has the bug, and v0.3.0 no longer."""
    repo = Repo(tmp_path / "repo")
    for number, state in enumerate(["fine", "fine", "bug", "bug", "fine"]):
        repo.commit({"state": state, "n": str(number)}, tag={0: "v0.1.0", 3: "v0.2.0", 4: "v0.3.0"}.get(number))
    heads = {
        pull: repo.commit({"state": state, "new": ""}, branch=f"b{pull}", parents=[base])
        for pull, (base, state) in PULLS.items()
    }
    repo.save()
    for pull, head in heads.items():
        git(repo.path, "update-ref", f"refs/pull/{pull}/head", repo[head])
        git(repo.path, "branch", "-D", f"b{pull}")
    return repo


class Scene:
    def __init__(self, repo, outcomes, **flags):
        self.outcomes = {"fine": lambda: PASS, "bug": lambda: BUG, "other": lambda: OTHER} | outcomes
        self.pretend = Pretend(lambda commit, _: self.outcomes[self.pretend.repository.read([(commit, "state")])[0]]())
        request = Request(repo=str(repo.path), good="v0.1.0", bad="v0.2.0", command=("true",), **flags)
        self.result = bisect(request, context(open_executor=self.pretend))
        assert self.result.culprit == repo[2]

    def check(self, *revisions, **more):
        table = check_against(self.result.id, CheckRequest(revisions, **more), context(open_executor=self.pretend))
        self.said, self.rows = check_markdown(table), check_json(table)["results"]
        return [row["verdict"] for row in self.rows]


def verdicts(repo, *words):
    done = in_process("check", "--repo", repo.path, "--json", *words, "--", "grep", "-q", "fine", "state")
    return done, [(row["rev"], row["verdict"], row["runs"]) for row in done.json["results"]]


def test_several_revisions_in_the_order_given(repo):
    done, rows = verdicts(repo, "#1", "main~1", "--releases")

    assert [row[:2] for row in rows] == [
        ("#1", "good"),
        ("main~1", "bad"),
        ("v0.1.0", "good"),
        ("v0.2.0", "bad"),
        ("v0.3.0", "good"),
    ]
    assert done.json["results"][0]["base"]["verdict"] == "bad" and "verdict" not in done.json


def test_a_patch_that_doesnt_apply_is_never_judged(repo):
    assert verdicts(repo, "v0.2.0", "#3", "--patch", "#1")[1] == [("v0.2.0", "good", 1), ("#3", "untestable", 0)]


def test_the_same_command_goes_on_after_its_budget(repo):
    first, rows = verdicts(repo, "v0.1.0", "v0.2.0", "--max-runs", "1")
    second, _ = verdicts(repo, "v0.1.0", "v0.2.0")

    assert rows[1] == ("v0.2.0", "untestable", 0) and not first.json["complete"]
    assert second.json["id"] == first.json["id"] and second.json["complete"]


def test_a_remotes_branch_is_fetched_or_said_to_be_stale(repo, tmp_path):
    git(tmp_path, "clone", "--quiet", repo.path, "clone")
    repo.commit({"state": "bug"})
    repo.save()
    clone = type("Clone", (), {"path": tmp_path / "clone"})

    assert verdicts(clone, "origin/main")[0].json["commit"] == repo[-1]

    repo.path.rename(tmp_path / "gone")
    done, _ = verdicts(clone, "origin/main")
    assert done.json["commit"] == repo[4] and "can't be fetched, so this is your last copy" in done.err


@pytest.mark.slow
def test_fixed_is_told_from_failing_in_another_way(repo):
    scene = Scene(repo, {})

    assert scene.check("#1", "#2", "#3", "#4", releases=True) == [
        "good",
        "bad",
        "untestable",
        "good",
        "good",
        "bad",
        "good",
    ]

    for words in (
        "`#1` fixes it",
        "`#2` doesn't fix it",
        "`#3` can't be judged: it fails in another way",
        "`#4` doesn't fix",
    ):
        assert words in scene.said
    assert scene.rows[2]["failure"] == "Error: other" and scene.rows[3]["at_bad_end"]["verdict"] == "bad"
    assert scene.check(patch=("#1",)) == ["good"]


@pytest.mark.slow
def test_an_intermittent_failure_takes_more_runs_to_call_fixed(repo):
    chance = random.Random(2)
    scene = Scene(repo, {"bug": lambda: BUG if chance.random() < 0.4 else PASS})

    assert scene.check("#1", "#2") == ["good", "bad"] and scene.rows[0]["runs"] >= 8


@pytest.mark.slow
def test_a_metric_is_judged_by_the_searchs_levels_while_they_hold(repo):
    scene = Scene(repo, {"fine": lambda: 100.0, "bug": lambda: 60.0}, metric="speed")
    assert scene.check("#1", "#2") == ["good", "bad"] and "gives 100" in scene.said

    with transaction(Store(Home.default()).path, write=True) as db:
        db.execute("UPDATE searches SET updated = 0")
    scene.outcomes["bug"] = lambda: 100.0  # a quicker machine
    with pytest.raises(MachineFault, match="no longer measures"):
        scene.check("#2")


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["main", "--search", "1", "--probe", "x"], "--probe can't be given"),
        (["main", "--search", "nothing"], "There is no search"),
        (["--", "true"], "Give a revision"),
    ],
)
def test_mistakes(words, said):
    assert said in in_process("check", *words).err
