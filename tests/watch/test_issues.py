"""Issues on a real Gitea."""

import shutil
import socket

import pytest

from bisectbot.config.settings import load_config
from bisectbot.config.watch import Watch
from bisectbot.github.api import Unavailable
from bisectbot.github.client import Client
from bisectbot.model.request import Setup
from bisectbot.watch.issues import Issues
from bisectbot.watch.tick import Watcher
from support.gitea import gitea  # noqa: F401
from support.inside import context, in_process
from support.watching import Branch

BUG, FIX = {"bug": "the cache is empty"}, {"bug": None}
GOOD, STILL_BAD = [("good", None)], [("still_bad", None)]


@pytest.fixture
def project(gitea, monkeypatch):  # noqa: F811
    return gitea.project(monkeypatch)


@pytest.fixture
def branch(project, tmp_path):
    branch = Branch(tmp_path)
    branch.flags = ["--github", project.name]
    return branch


@pytest.fixture
def quick(branch):
    branch.without_processes()


def states(project):
    return [(issue["state"], issue["comments"]) for issue in reversed(project.issues())]


def regress(branch):
    assert branch.tick() == GOOD * len(branch.probes)
    (culprit,) = branch.push(BUG)
    return culprit


@pytest.mark.slow
def test_good_regressed_still_bad_fixed(branch, project):
    words = [branch.repo.path.as_uri() if word == str(branch.repo.path) else word for word in branch.words("--json")]

    def tick():
        done = in_process(*words)
        (check,) = done.json["checks"]
        assert (done.status, done.json["schema"]) == (0, 1)
        return check["status"], check["result"] and (check["result"]["kind"], check["result"]["culprit"])

    assert (tick(), states(project)) == (("good", None), [])
    _, culprit, _ = branch.push({}, BUG, {})
    assert tick() == ("regressed", ("regression", culprit))
    (opened,) = project.issues()
    assert culprit in opened["body"]
    assert culprit[:9] in opened["title"]
    branch.push({})
    assert tick() == tick() == ("still_bad", None)
    assert project.issues() == [opened]
    fix, _ = branch.push(FIX, {})
    assert tick() == ("fixed", ("fix", fix))
    assert (tick(), states(project)) == (("good", None), [("closed", 1)])
    assert fix in project.comments(opened["number"])[0]


@pytest.mark.slow
def test_probes_with_one_culprit_share_an_issue_until_both_recover(branch, project, quick):
    branch.probes.append(branch.probe("second.sh", "other"))
    branch.tick()
    (culprit,) = branch.push(BUG | {"other": "@everyone closes #1"}, subject="@everyone closes #1")
    assert branch.tick() == [("regressed", culprit)] * 2
    assert states(project) == [("open", 1)]
    assert "@everyone" not in project.issues()[0]["title"]
    assert "`ValueError: @everyone closes #1`" in project.comments(1)[0]
    branch.push(FIX)
    branch.tick()
    assert states(project) == [("open", 2)]
    branch.push({"other": None})
    branch.tick()
    assert states(project) == [("closed", 3)]


@pytest.mark.slow
def test_an_issue_that_a_person_closed_stays_closed_and_quiet(branch, project, tmp_path, quick):
    culprit = regress(branch)
    shutil.copytree(tmp_path / "home" / "state", tmp_path / "backup")
    branch.tick()
    project.call("PATCH", "/issues/1", state="closed")
    shutil.copytree(tmp_path / "backup", tmp_path / "home" / "state", dirs_exist_ok=True)
    assert branch.tick() == [("regressed", culprit)]  # an old copy of the store finds it again
    branch.push(FIX)
    assert branch.tick()[0][0] == "fixed"
    assert states(project) == [("closed", 0)]


@pytest.mark.slow
def test_a_runner_that_lost_its_state_takes_up_the_issue(branch, project, tmp_path, quick):
    regress(branch)
    branch.tick()
    forged = project.open_issue(body=project.issues()[0]["body"])
    shutil.rmtree(tmp_path / "home")
    assert branch.tick() == STILL_BAD
    shutil.rmtree(tmp_path / "home")
    (fix,) = branch.push(FIX)
    assert branch.tick() == [("fixed", fix)]
    assert (states(project), forged) == ([("closed", 1), ("open", 0)], 2)


@pytest.mark.slow
def test_what_happens_while_github_is_down_is_posted_by_the_next_tick(branch, project, monkeypatch, quick):
    regress(branch)
    with socket.socket() as deaf, monkeypatch.context() as down:
        deaf.bind(("127.0.0.1", 0))
        down.setenv("GITHUB_API_URL", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        for change, status in ((None, "regressed"), (FIX, "fixed"), (BUG, "regressed")):
            if change:
                branch.push(change)
            done = branch.command("--json")
            assert (done.status, done.json["checks"][0]["status"]) == (3, status)
    runs = branch.runs
    assert branch.tick() == STILL_BAD
    assert (states(project), branch.runs) == ([("closed", 1), ("open", 0)], runs)


@pytest.mark.slow
def test_the_issue_for_an_untestable_head_is_shared_and_survives_lost_replies(branch, project, tmp_path):
    (tmp_path / "bisectbot.yaml").write_text("sandbox: never\nbuild: {command: test ! -f bug}")
    branch.probes.append(branch.probe("second.sh"))
    regress(branch)

    def tick_that_loses_the_reply_to(write):
        def lost(client, *arguments):
            getattr(Client, write)(client, *arguments)
            raise Unavailable("The reply was lost.")

        unlucky = type("Unlucky", (Client,), {write: lost})(project.name)
        watch = Watch(repo=str(branch.repo.path), probes=branch.probes)
        surroundings = context(load_config().model_dump(exclude_defaults=True))
        return Watcher(watch, Setup(probe="probe.sh"), surroundings, Issues(unlucky, "main")).tick()

    def until_posted(*writes):
        for write in writes:
            assert tick_that_loses_the_reply_to(write).exit_status == 3
        return branch.tick(), states(project)

    assert until_posted() == ([("untestable", None)] * 2, [])
    assert until_posted("create_issue_once", "comment_once", "edit_issue")[1] == [("open", 1)]
    branch.push({})
    assert until_posted()[1] == [("open", 1)]
    branch.push(FIX)
    assert until_posted("comment_once", "edit_issue", "close_issue") == (GOOD * 2, [("closed", 3)])


@pytest.mark.slow
def test_a_mistyped_repository_is_a_mistake_before_any_run(branch):
    branch.flags = ["--github", "maintainer/no-such-project"]
    done = branch.command()
    assert (done.status, branch.runs) == (2, [])
    assert "There is no repository" in done.err
