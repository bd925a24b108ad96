"""From a name to its hunks, and on to a draft pull request."""

import signal

import pytest

from support.bot_scene import SEARCH, Project
from support.command import bisectbot, finish, start, wait_until
from support.repositories import Repo, git


def with_three_hunks(project):
    """In place of its history: the culprit changes `n` and two other files, and a later commit overlaps it."""
    repo = project.repo = Repo(project.folder / "three hunks")
    repo.commit({"n": "0\n", "a": "old\n", "b": "old\n"}, tag="v0.1.0")
    repo.commit({"n": "3\n", "a": "new\n", "b": "new\n"}, "Make it larger for @someone, fixes #9")
    repo.commit({"a": "later\n"}, tag="v0.2.0")
    project.culprit = repo.save()[1]
    return project


@pytest.mark.slow
def test_it_explains_only_when_asked_and_mentions_the_author_only_if_told_to(scene, github):
    github.pulls[with_three_hunks(scene).culprit] = 77

    assert scene.handle("/bisect explain").action == "mistake"
    scene.handle(SEARCH)
    assert len(github.said()) == 2 and "your pull request" not in github.said()[1]
    assert scene.handle("/bisect explain").action == "explain"
    scene.configure(mention_author=True, explain=True)
    scene.handle(SEARCH)

    nothing, _, hunks, name, again = github.said()
    assert "nothing to explain" in nothing and "@octocat, this commit came from your pull request." in name
    assert hunks.startswith("### 1 of the 3 hunks") and "```diff\n@@ -1,1 +1,1 @@\n-0\n+3\n```" in hunks
    assert "v0.2.0 is the first release" in hunks and "+++ b/n\n@@ -1 +1 @@\n-3\n+0\n```" in again


@pytest.mark.slow
def test_on_gitea_the_name_the_hunks_and_one_draft_follow_though_the_bot_is_killed(gitea, monkeypatch, tmp_path):
    project, code = gitea.project(monkeypatch), with_three_hunks(Project(tmp_path))
    project.push(code.repo)
    project.call("PATCH", "", private=True)
    code.configure(explain=True, draft_reverts=True)
    issue, serve = project.open_issue(user="maintainer"), ("bot", "serve", "--github", project.name)
    project.comment(issue, SEARCH)

    def killed_once(condition):
        bot = start(*serve)
        try:
            wait_until(lambda: bot.poll() is not None or condition(), 240)
        finally:
            bot.kill()
        assert (done := finish(bot)).status == -signal.SIGKILL, done.err

    def answers():
        return [text for text in project.comments(issue) if "will come as a new comment" not in text]

    def pulls():
        return project.call("GET", "/pulls?state=all")

    killed_once(lambda: len(answers()) == 1)
    killed_once(lambda: len(answers()) == 2)
    killed_once(lambda: len(project.call("GET", "/branches")) == 2)
    killed_once(pulls)
    assert (done := bisectbot(*serve, "--once")).status == 0, done.err

    name, hunks, draft = project.comments(issue)
    [pull] = pulls()
    assert name.startswith(f"### {code.culprit[:9]} is the first bad") and hunks.startswith("### 1 of the 3 hunks")
    assert pull["html_url"] in draft and (pull["draft"], pull["base"]["ref"]) == (True, "main")
    url = project.clone_url.replace("://", f"://maintainer:{gitea.tokens['maintainer']}@")
    git(code.repo.path, "fetch", url, pull["head"]["ref"])
    assert git(code.repo.path, "diff", "--name-only", "main", "FETCH_HEAD") == "n"
    assert git(code.repo.path, "log", "--format=%s", "main..FETCH_HEAD") == f"Revert part of {code.culprit[:12]}"

    project.call("PATCH", f"/pulls/{pull['number']}", state="closed")
    project.call("DELETE", f"/branches/{pull['head']['ref']}")
    project.comment(issue, "/bisect explain")
    assert bisectbot(*serve, "--once").status == 0
    assert len(pulls()) == 1 and "the bot opens no other" in project.comments(issue)[-1]
