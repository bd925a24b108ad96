import signal

import requests

from bisectbot.doctor.token import examine_token
from bisectbot.github.client import Client, read_thread
from bisectbot.github.models import marked
from support.bot_scene import SEARCH, Project
from support.command import bisectbot, finish, start, wait_until
from support.gitea import PASSWORD
from support.repositories import git


def test_issues_and_comments_are_made_once_and_found_again(gitea, monkeypatch):
    project = gitea.project(monkeypatch)
    project.open_issue(body=marked("A stranger's copy", "watch:one"))
    made = Client(project.name).create_issue_once("watch:one", "It broke", "Text")
    client = Client(project.name)
    assert client.comment_once(made.number, "a", "One").id == client.comment_once(made.number, "a", "Two").id
    client.edit_issue(made.number, marked("New text", *made.keys, "watch:two"))
    client.close_issue(made.number)
    assert client.create_issue_once("watch:two", "Again", "Text").number == made.number
    [found] = client.find_issues("watch:")
    assert (found.number, found.state, found.keys) == (2, "closed", ["watch:one", "watch:two"])

    for number in range(3):
        project.comment(1, f"Comment {number}")
    assert len(client.comments_since(client.comments(2)[0].created_at)) == 4
    project.call("PATCH", "", name="renamed")
    client.edit_comment(client.comment_once(1, "b", "Three").id, marked("Edited", "b"))
    assert client.comments(1)[-1].body.startswith("Edited")
    assert examine_token(project.name).state == "ok" and len(project.issues()) == 2
    read_only = {"name": "read-only", "scopes": ["read:issue", "read:repository", "read:user"]}
    made = requests.post(f"{gitea.api}/users/bot/tokens", json=read_only, auth=("bot", PASSWORD), timeout=60)
    monkeypatch.setenv("GITHUB_TOKEN", made.json()["sha1"])
    assert "can't post replies" in examine_token(project.name).detail

    monkeypatch.delenv("GITHUB_TOKEN")
    assert read_thread(f"{gitea.url}/{project.name}/issues/1")[-1] == "Comment 2"


def test_a_comment_leads_to_the_culprit_though_the_bot_is_killed_half_way(gitea, monkeypatch, tmp_path):
    project, code = gitea.project(monkeypatch), Project(tmp_path)
    project.push(code.repo)
    project.call("PATCH", "", private=True)  # so git needs the token too
    code.configure(sandbox="auto")
    issue = project.open_issue(user="maintainer")
    code.hold(at_run=4)
    (saved := tmp_path / "saved").write_text(stale := gitea.url.replace("://", "://x-access-token:stale@") + "\n")
    git(tmp_path, "config", "--global", "credential.helper", f"store --file={saved}")

    bot = start("bot", "serve", "--github", project.name)
    try:
        asked = project.comment(issue, SEARCH)
        wait_until(lambda: (tmp_path / "held").exists() or bot.poll() is not None)
    finally:
        bot.kill()
    assert (done := finish(bot)).status == -signal.SIGKILL, done.err
    [progress] = project.comments(issue)
    assert "The result will come as a new comment" in progress
    code.release()

    done = bisectbot("bot", "serve", "--github", project.name, "--once")
    assert done.status == 0 and "going on after 3 runs" in done.err, done.err
    [comment] = project.comments(issue)
    assert comment.startswith(f"### {code.culprit[:9]} is the first bad commit.")
    assert [one["content"] for one in project.call("GET", f"/issues/comments/{asked}/reactions")] == ["eyes"]
    files = (path for path in (tmp_path / "home").rglob("*") if path.is_file())
    assert not [path for path in files if gitea.tokens["bot"].encode() in path.read_bytes()]
    assert saved.read_text() == stale  # the user's own helper was neither asked nor told
