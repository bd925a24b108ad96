"""A revert is pushed to a real repository, whose hook refuses changed workflows as GitHub does."""

import re
import subprocess
from types import SimpleNamespace

import pytest

from bisectbot.bot.bot import Bot
from bisectbot.bot.draft_revert import open_draft
from bisectbot.bot.served_repository import ServedRepository
from bisectbot.github.api import Refused
from bisectbot.model.analyses import Analysis
from bisectbot.model.results import Check, CommitInfo, Result
from support.command import script
from support.inside import context
from support.repositories import Repo, git

WORKFLOW = ".github/workflows/ci.yml"


class Pulls:
    """The part of the client that a draft needs."""

    repository, refusal, opened = "a/b", None, None
    api = SimpleNamespace(token=lambda: None, retrying=lambda attempt: attempt())

    def find_pull(self, branch, key):
        return None

    def details(self):
        return {"default_branch": "main"}

    def create_draft_once(self, key, branch, base, title, body):
        if self.refusal:
            raise self.refusal
        self.opened = branch, base
        return SimpleNamespace(number=7, html_url="", state="open")


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_API_URL", "http://127.0.0.1:1")  # only for links
    repo = Repo(tmp_path / "code")
    repo.commit({"n": "0\n", WORKFLOW: "first\n"})
    repo.commit({"n": "1\n"})
    repo.commit({WORKFLOW: "second\n"})
    repo.save()
    git(tmp_path, "clone", "-q", "--bare", repo.path, "server")
    script(tmp_path / "server/hooks/update", '#!/bin/sh\ngit diff --quiet main "$3" -- .github/workflows')
    client = Pulls()
    bot = Bot(client, context(), ServedRepository(client, None, (tmp_path / "server").as_uri()))

    def revert(number):
        sha = repo[number]
        commits = {sha: CommitInfo(sha=sha, subject="Break it", author="A", time=0)}
        result = Result(id="abc", outcome="culprit", culprit=sha, bad=sha, commits=commits)
        proof = Check(name="revert", state="confirmed", detail="it passes")
        patch = git(repo.path, "diff", sha, f"{sha}^") + "\n"
        analysis = Analysis(id="abc", culprit=sha, revert=patch, revert_of="commit", checks=[proof])
        return open_draft(bot, 1, result, analysis)

    return SimpleNamespace(client=client, revert=revert, server=tmp_path / "server")


def test_a_later_change_of_a_workflow_needs_no_permission_and_its_own_says_which(project):
    assert "pull request 7" in project.revert(1)
    assert git(project.server, "diff", "--name-only", *project.client.opened) == "n"
    assert "the permission *Workflows*" in project.revert(2)


def test_if_actions_may_not_open_it_a_maintainer_can_and_can_sign_it(project, tmp_path):
    project.client.refusal = Refused("GitHub Actions is not permitted to create or approve pull requests.", 403)
    git(tmp_path, "clone", "-q", project.server, "theirs")

    reply = project.revert(1)

    assert "/a/b/compare/main...bisectbot/revert-" in reply and "Allow GitHub Actions to create" in reply
    git(tmp_path, "config", "--global", "user.name", "Maintainer")
    git(tmp_path, "config", "--global", "user.email", "m@example.invalid")
    subprocess.run(["sh", "-ec", re.search("```sh\n(.*?)```", reply, re.S)[1]], cwd=tmp_path / "theirs", check=True)
    project.client.refusal = None
    assert "pull request 7" in project.revert(1)
    signed = git(project.server, "log", "-1", "--format=%an, %b", project.client.opened[0])
    assert signed == "Maintainer, Signed-off-by: Maintainer <m@example.invalid>"
