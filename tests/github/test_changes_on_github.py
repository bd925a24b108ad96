"""A repository is renamed, an issue is locked or transferred, and a comment is edited."""

from datetime import datetime, timedelta

import pytest

from bisectbot.errors import MachineFault
from bisectbot.github.api import Refused
from bisectbot.github.client import Client
from support.bot_scene import SEARCH
from support.command import wait_until
from support.inside import in_process


def later(comment, seconds):
    moment = datetime.fromisoformat(comment["created_at"]) + timedelta(seconds=seconds)
    comment["updated_at"] = f"{moment:%Y-%m-%dT%H:%M:%SZ}"


@pytest.mark.slow
def test_a_renamed_repository_is_followed_for_writes_and_keeps_its_query(scene, github):
    github.rename("new-owner/new-name")
    github.page_size = 2
    for _ in range(3):
        later(github.add_comment(1, "/bisect help", "maintainer"), -10 * 86_400)  # `since` leaves these out
    scene.comment()

    scene.serve_once()

    [comment] = github.said()
    assert scene.culprit in comment and len(github.reactions) == 1 and github.count("moved", 307) >= 4


@pytest.mark.parametrize("target", ["http://localhost:1/repos/a/b", "/repos/a/b"], ids=["another host", "a circle"])
def test_a_redirect_that_leads_nowhere_is_refused(github, target):
    github.moved["/repos/a/b"] = target
    client = Client("a/b")
    for request in (client.details, lambda: client.edit_comment(1, "Text")):
        with pytest.raises(MachineFault, match="redirect") as raised:
            request()
        assert isinstance(raised.value, Refused)


def test_a_locked_or_transferred_issue_holds_up_nothing(scene, github):
    locked, transferred, target, hidden = (github.open_issue() for _ in range(4))
    for issue in (locked, transferred, hidden, 1):
        scene.comment("/bisect status", issue=issue)
    github.locked.add(locked)
    github.moved[f"/repos/{github.name}/issues/{transferred}"] = f"/repos/{github.name}/issues/{target}"
    del github.issues[hidden]  # transferred to where the token can't see

    scene.serve_once()

    assert [len(github.said(issue)) for issue in (locked, target, 1)] == [0, 1, 1]
    assert sum(f"issue {hidden} is gone" in line for line in scene.log.heard) == 1
    assert any("issue is locked" in line for line in scene.log.heard)
    github.locked.clear()
    scene.serve_once()
    assert len(github.said(locked)) == 1


def test_a_search_that_fails_leaves_the_queue_though_its_issue_is_gone(scene, github):
    scene.probe.write_text(scene.probe.read_text() + "echo 'GPU is lost'; exit 1\n")
    scene.comment()
    with scene.meanwhile(scene.serve_once) as serving:
        del github.issues[1]
    assert isinstance(serving.exception(), MachineFault) and not scene.bot().jobs.pending()


@pytest.mark.slow
def test_a_second_is_no_edit_and_each_ignored_command_is_logged_once(scene, github):
    later(github.add_comment(1, SEARCH, "maintainer"), 1)
    later(github.add_comment(1, "/bisect help", "maintainer"), 60)
    github.add_comment(1, "/bisect help", "other[bot]")
    github.add_comment(1, f"> {SEARCH}", "maintainer")
    github.add_comment(1, "We could /bisect it, see\n/bisect-notes", "maintainer")

    with scene.meanwhile(scene.serve_once) as serving:
        wait_until(lambda: github.count("issues/list-comments-for-repo") > 2)
    serving.result()

    edited, by_a_bot, quoted = (line for line in scene.log.heard if line.startswith("Ignored"))
    assert "1001 on issue 1, by maintainer: the comment was edited" in edited
    assert "is a bot" in by_a_bot and "outside quotes" in quoted and len(github.said()) == 1
    done = in_process("bot", "handle", "--json", "--event", scene.comment(action="edited"))
    assert done.json["action"] == "ignored" and "the comment was edited" in done.err
