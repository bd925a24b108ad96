"""No fault gives a second search or a second comment, and none loses a result."""

import threading
import time
from dataclasses import replace

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from bisectbot.bot.post_result import bisect_and_post
from bisectbot.errors import Cancelled, MachineFault, Mistake
from bisectbot.github.client import Client
from bisectbot.model.request import Request
from support.bot_scene import SEARCH
from support.command import wait_until
from support.github_stand_in import QuickClock

POST = "issues/create-comment"


@pytest.mark.slow
def test_a_repeated_event_does_nothing_even_on_another_machine(scene, github):
    scene.handle(event := scene.comment())
    runs, said = scene.runs, github.said()
    assert [scene.handle(event, home).action for home in ("home", "another")] == ["repeat", "repeat"]
    assert (scene.runs, github.said(), len(said)) == (runs, said, 1)
    github.comments.clear()  # someone deleted the result, and meant to
    scene.handle(event)
    assert (scene.runs, github.said()) == (runs, [])


@pytest.mark.parametrize("bot", ["github-actions[bot]", "a-machine-user"])
@pytest.mark.parametrize(("status", "stored"), [(502, True), (0, True), (502, False)])
def test_an_unclear_post_is_made_once(github, bot, status, stored):
    github.bot, github.page_size = bot, 2
    for _ in range(3):
        github.open_issue()
        github.add_comment(1, "Earlier", "stranger")
    github.fail(POST, status, stored=stored)
    github.fail("issues/create", status, stored=stored)
    client = Client(github.name, clock=QuickClock())
    client.comment_once(1, "key", "Text")
    client.close_issue(client.create_issue_once("key", "Title", "Text").number)
    assert len(github.said()) == 1
    assert [(issue.number, issue.state) for issue in client.find_issues("key")] == [(4, "closed")]


@pytest.mark.parametrize(
    ("status", "headers", "message", "least"),
    [
        (429, {"Retry-After": "7", "X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "0"}, "", 7),
        (403, {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "1030"}, "API rate limit exceeded", 30),
        (403, {}, "You have exceeded a secondary rate limit", 60),
    ],
)
def test_a_rate_limit_is_waited_out(github, status, headers, message, least):
    clock = QuickClock(1000)
    github.fail(POST, status, headers=headers, message=message)
    Client(github.name, clock=clock).comment_once(github.open_issue(), "key", "Text")
    assert least <= clock.slept <= least + 1 and len(github.said()) == 1


def test_a_netrc_file_never_replaces_the_token(github, monkeypatch, tmp_path):
    (tmp_path / "netrc").write_text("default login me password another\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    client = Client(github.name)
    github.rename("new-owner/new-name")
    client.comment_once(github.open_issue(), "key", "Text")
    assert len(github.said()) == 1


def test_nothing_is_asked_during_a_long_rate_limit(github):
    github.fail("*", 403, headers={"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": int(time.time()) + 3000})
    client = Client(github.name)
    for _ in range(2):
        with pytest.raises(MachineFault, match="rate limit lasts"):
            client.details()
    assert len(github.requests) == 1


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["down", "expired"])
def test_the_search_goes_on_without_github_and_is_posted_later(scene, github, monkeypatch, fault):
    event = scene.comment()
    with scene.meanwhile(lambda: scene.handle(event)) as running:
        github.fail("*", 503, times=10**9) if fault == "down" else github.tokens.clear()
    with pytest.raises(MachineFault, match="stored, but not posted"):
        running.result()
    runs = scene.runs
    github.faults.clear()
    github.tokens.add("a-new-token")
    monkeypatch.setenv("GITHUB_TOKEN", "a-new-token")
    scene.handle(event)
    [comment] = github.said()
    assert scene.culprit in comment and scene.runs == runs


def test_it_keeps_trying_if_told_to(scene, github):
    github.fail("*", 503, times=5)
    github.fail(POST, 503, times=5)
    scene.handle("/bisect status", retry_seconds=100)
    assert len(github.said()) == 1


@pytest.mark.slow
def test_only_the_comment_endpoints_and_the_permission_are_needed(scene, github):
    optional = ("reactions/create-for-issue-comment", "repos/list-pull-requests-associated-with-commit", "repos/get")
    for operation in (*optional, "users/get-authenticated", "issues/delete-comment", "issues/get"):
        github.fail(operation, 404, times=100)
    scene.handle(SEARCH)
    progress, result = github.said()
    assert progress.startswith("This search has ended") and scene.culprit in result


@pytest.mark.slow
def test_a_restart_goes_on_with_the_same_search_though_the_branch_has_moved(scene, github):
    scene.repo.commit({"n": "6\n"})
    scene.repo.save()
    event, stop = scene.comment("/bisect good=v0.1.0 bad=main probe=small fresh"), threading.Event()
    with scene.meanwhile(lambda: scene.handle(event, cancel=stop), at_run=4) as running:
        stop.set()
        assert isinstance(running.exception(60), Cancelled)
    scene.repo.commit({"n": "7\n"})
    scene.repo.save()
    result = scene.handle(event).result
    assert (result.culprit, result.bad) == (scene.culprit, scene.repo[6])
    assert len(scene.runs) == result.probe_runs + 1 and len(github.said()) == 1


@pytest.mark.slow
def test_a_failure_of_the_machine_is_reported_once_and_the_same_event_resumes(scene, github):
    probe, event = scene.probe.read_text(), scene.comment()
    scene.probe.write_text(probe + "echo 'No space left on device'; exit 1\n")
    for _ in range(2):
        with pytest.raises(MachineFault, match="disk is full"):
            scene.handle(event)
    [comment] = github.said()
    assert "says nothing about any commit" in comment and SEARCH in comment
    scene.probe.write_text(probe)
    assert scene.handle(event).result.culprit == scene.culprit


def test_an_apps_token_is_renewed_when_it_is_refused(scene, github, monkeypatch, tmp_path):
    key = rsa.generate_private_key(65537, 2048)
    form = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    (tmp_path / "key.pem").write_bytes(key.private_bytes(*form))
    monkeypatch.setenv("GITHUB_APP_ID", "7")
    monkeypatch.setenv("GITHUB_APP_KEY_FILE", "key.pem")
    github.app_key, github.bot = key.public_key(), "bisector[bot]"
    client = Client(github.name)
    client.comment_once(1, "one", "Text")
    github.tokens.clear()
    for name in ("one", "two"):
        client.comment_once(1, name, "Text")
    assert (len(github.said()), client.api.token()) == (2, "installation-token-2")


@pytest.mark.slow
def test_run_with_post_checks_first_and_posts_once(scene, github, monkeypatch):
    request = Request(good="v0.1.0", bad="v0.2.0", probe="small", repo=str(scene.repo.path), confidence=0.6)
    context, url = scene.bot().context, f"https://github.com/{github.name}/issues/1"
    for wrong, named in ((url + "0", "no issue"), ("nonsense", "isn't an issue's address")):
        with pytest.raises(Mistake, match=named):
            bisect_and_post(request, context, wrong)
    with monkeypatch.context() as changed, pytest.raises(Mistake, match="Set GITHUB_TOKEN"):
        changed.delenv("GITHUB_TOKEN")
        bisect_and_post(request, context, url)
    assert not scene.runs

    github.fail(POST, times=4)
    with pytest.raises(MachineFault, match="stored, but not posted"):
        bisect_and_post(request, context, url, QuickClock())
    runs = scene.runs
    for again in (request, replace(request, jobs=2)):
        bisect_and_post(again, context, url)
    [comment] = github.said()
    assert scene.culprit in comment and len(scene.runs) == len(runs) + 2 * 2  # each checks the stored runs


@pytest.mark.slow
def test_serve_answers_while_it_searches_and_keeps_its_queue_in_order(scene, github):
    scene.configure(max_queue=2)
    second, third = github.open_issue(), github.open_issue()
    for issue in (1, 1, second, third):
        scene.comment(issue=issue)
    scene.comment("/bisect help", issue=third)
    github.comments[max(github.comments)]["created_at"] = "2020-01-01T00:00:00Z"  # so it was edited since
    with scene.meanwhile(scene.serve_once) as serving:
        with pytest.raises(Mistake, match="Another"):
            scene.serve_once()
        assert "already running" in github.said()[1] and "Waiting for its turn" in github.said(second)[0]
        scene.comment("/bisect cancel", issue=second)
        wait_until(lambda: ["cancelled" in body for body in github.said(second)] == [True])
        wait_until(lambda: github.count("issues/list-comments-for-repo", 304))
    serving.result()
    assert scene.culprit in github.said()[1] and "queue is full" in github.said(third)[0]
    before = scene.runs, dict(github.comments)
    scene.serve_once()
    assert (scene.runs, github.comments) == before and len(github.said(third)) == 1


def test_serve_misses_no_command_and_no_issue_holds_up_another(scene, github):
    deleted, locked = github.open_issue(), github.open_issue()
    for issue in (deleted, locked, 1):
        scene.comment("/bisect status", issue=issue)
    del github.issues[deleted]
    github.fail("repos/get-collaborator-permission-level", times=4)
    with pytest.raises(MachineFault, match="502"):
        scene.serve_once()
    github.fail(POST, 403, message="Locked")
    scene.serve_once()
    assert [comment["issue_url"][-1] for comment in github.comments.values()][3:] == ["1", str(locked)]
