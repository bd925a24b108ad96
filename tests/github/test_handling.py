import json

import pytest

from bisectbot.bot.commands import SearchCommand
from bisectbot.bot.events import read_event
from bisectbot.errors import Mistake
from support import octokit
from support.bot_scene import SEARCH
from support.command import bisectbot, script, wait_until
from support.repositories import git


def test_the_command_turns_an_event_into_one_comment_with_the_culprit(scene, github, monkeypatch, tmp_path):
    github.pulls[scene.culprit] = 77
    (tmp_path / "bisectbot.yaml").write_text("probe_dirs: probes\n")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary"))
    event = scene.comment("Let's see.\r\n\r\n/bisect --good 0.1.0 --bad main --probe small batch=2\r\n")

    done = bisectbot("bot", "handle", "--event", event, "--json", "--logs", "logs")

    assert (done.status, done.json["action"], done.json["result"]["culprit"]) == (0, "search", scene.culprit)
    [comment] = github.said()
    assert comment.startswith(f"### {scene.culprit[:9]} is the first bad commit.")
    wanted = ["/pull/77)", "**Confidence:** 99", "parent 0 of", "`ValueError: too large`", "**Machine:** Linux"]
    wanted += ["bisectbot run --good v0.1.0 --bad v0.2.0 --probe small", "--set batch=2", "<details>"]
    assert [part for part in wanted if part not in comment] == []
    assert github.reactions == [(1000, "eyes")]
    assert scene.culprit in (tmp_path / "summary").read_text()
    assert len(list((tmp_path / "logs").iterdir())) == done.json["result"]["runs"]


@pytest.mark.slow
def test_the_issue_is_the_hint_and_a_skipped_commit_is_never_run(scene, github):
    for number in range(6, 36):
        scene.repo.commit({"n": f"{number}\n", f"pkg/part{number}.py": "def work():\n    pass\n"})
    scene.repo.save()
    issue = github.open_issue(body='File "/site-packages/pkg/part33.py", line 2, in work')

    job = scene.handle(scene.comment(f"{SEARCH.replace('v0.2.0', 'main')} skip=v0.2.0", issue=issue))

    # Halving alone would test nothing between the middle and the bad end.
    assert {"32", "33"} & set(scene.runs) and "5" not in scene.runs
    assert job.result.culprit == scene.culprit and "--skip v0.2.0" in github.said(issue)[0]


@pytest.mark.slow
def test_progress_is_one_edited_comment_that_comes_back_if_deleted(scene, github):
    with scene.meanwhile(lambda: scene.handle(SEARCH), at_run=3):
        wait_until(lambda: github.edits and "2 runs so far" in github.edits[-1])
        [progress] = github.said()
        assert "of 5 commits left" in progress and " to go" in progress
        del github.comments[max(github.comments)]
        wait_until(github.said)
        assert scene.handle("/bisect status").action == "status"
        assert "to go.** `/bisect good=v0.1.0" in github.said()[1]
    _status, result = github.said()
    assert scene.culprit in result


@pytest.mark.parametrize("home", ["home", "another-machine"])
def test_cancel_stops_the_running_probe(scene, github, home):
    search = scene.comment()
    with scene.meanwhile(lambda: scene.handle(search)) as running:
        cancel = scene.comment("/bisect cancel")
        scene.handle(cancel, home)
        assert running.result(60).result is None
    assert [scene.handle(event, "a-third").action for event in (search, cancel)] == ["repeat", "repeat"]
    [comment] = github.said()
    assert "The search is cancelled" in comment and len(scene.runs) == 1


def test_the_gate_lets_only_searches_through_and_bounds_the_queue(scene, github, monkeypatch, tmp_path):
    def gate(event):
        monkeypatch.setenv("GITHUB_OUTPUT", str(event.with_suffix(".out")))
        scene.handle(event, f"hosted-{event.stem}", gate=True)
        return event.with_suffix(".out").read_text()

    scene.configure(max_queue=1)
    assert gate(search := scene.comment()) == "search=true\n"
    other = github.open_issue()
    for event in (scene.comment(by="stranger"), scene.comment("/bisect status"), scene.comment(issue=other)):
        assert gate(event) == "search=false\n"
    assert "Waiting for its turn" in github.said()[-1] and "queue is full" in github.said(other)[0]
    gate(scene.comment("/bisect cancel"))
    assert scene.handle(search).action == "repeat" and not scene.runs
    assert gate(scene.comment(issue=other)) == "search=true\n"


def test_help_status_and_cancel_when_nothing_runs(scene, github):
    for verb in ("help", "status", "cancel"):
        assert scene.handle(f"/bisect {verb}").action == verb
    helped, status, cancel = github.said()
    assert "`small` Fails once the number is too large. `batch model`" in helped and "`fp8_zero`" in helped
    assert status.startswith("No search is running") and "nothing to cancel" in cancel


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("good=v0.1.0 bad=v0.2.0 probe=smal", "Did you mean 'small'?"),
        ("good=v0.1.0 bad=v0.2.0 probe=probes/small.sh", "no probe named `probes/small.sh`"),
        ("good=v0.1.0 bad=v0.2.0 -- touch made", "can't give a command"),
        ("good=v0.1.0 bad=v0.2.0 probe=small size=3", "no parameter `size`"),
        ("good=v0.1.0 bad=v0.2.0 probe=bare size=3", "no parameter `size`"),
        ("good=v0.1.0 bad=v0.2.0 probe=small batch='$(touch made)'", "is refused"),
        ("good=v0.1.0 bad=v0.2.0 probe=small batch=../up", "never a path"),
        ("good=v0.1.0 bad=v0.2.0 probe=small model=some/model", "can't name the model `some/model`"),
        ("good=--output=made bad=v0.2.0 probe=small", "isn't a tag"),
        ("good=v0.1.0 bad=v0.2.0 probe=small --repo elsewhere", "`--repo` isn't understood"),
        ("good=v0.1.0 bad=v0.2.0 probe=small builds=wheel", "Did you mean 'wheels'?"),
        ("good=v0.1.0 bad=v0.9.0 probe=small", "no revision 'v0.9.0'"),
        ("good=v0.2.0 bad=main probe=small", "the same commit"),
        ("stauts", "Did you mean 'status'?"),
    ],
)
def test_a_mistake_is_named_and_nothing_runs(scene, github, tmp_path, line, named):
    script(tmp_path / "probes" / "bare.sh", "touch made")
    assert scene.handle(f"/bisect {line}").action == "mistake"
    [reply] = github.said()
    assert named in reply
    assert not scene.runs and not list(tmp_path.rglob("made"))


def test_only_the_repositorys_own_commits_are_tested(scene, github, tmp_path):
    repo = scene.repo
    repo.commit({"n": "9\n"}, branch="fork", parents=[5])
    repo.commit({"n": "0\n"}, branch="release", parents=[1])
    fork, release = repo.save()[-2], repo[-1]
    git(repo.path, "update-ref", "refs/pull/1/head", fork)
    git(repo.path, "branch", "-D", "fork")
    git(tmp_path, "clone", "--quiet", repo.path, "clone")
    git(tmp_path / "clone", "fetch", "--quiet", "origin", "refs/pull/1/head:refs/remotes/origin/pull/1")

    for source, bad in ((repo.path, fork), (repo.path, "refs/pull/1/head"), ("clone", "origin/pull/1")):
        scene.handle(f"/bisect good=v0.1.0 bad={bad} probe=small", repo=str(source))
        assert "runs no fork's code" in github.said()[-1]
    assert not scene.runs
    bot, order = (
        scene.bot(repo="clone"),
        SearchCommand(settings={"good": "origin/release", "bad": "0.2.0", "probe": "small"}),
    )
    assert bot.repository.pin(order, bot.context).line == f"/bisect good={release} bad=v0.2.0 probe=small"


def test_who_may_command_it(scene, github):
    github.permissions |= {"admin": "admin", "triager": "read"}
    scene.configure(users=["@Listed"])
    for user in ("stranger", "stranger", "triager", "nobody"):  # the recorded event calls each of them the OWNER
        assert scene.handle(scene.comment(by=user)).action == "refusal"
    assert len(github.said()) == 3 and all("write permission" in reply for reply in github.said())
    assert not scene.runs and not github.reactions
    assert {scene.handle(scene.comment("/bisect status", user)).action for user in ("admin", "listed")} == {"status"}


def test_bots_edits_and_quotations_are_ignored(scene, github):
    events = [scene.comment(action="edited"), scene.comment(action="deleted"), scene.comment(by="other[bot]")]
    events += [scene.comment(f"> {SEARCH}"), scene.comment(f"```\n{SEARCH}\n```"), scene.comment("Try /bisect help")]
    assert [scene.handle(event) for event in events] == [None] * 6
    assert not github.requests


def test_a_strangers_copy_of_a_hidden_key_counts_for_nothing(scene, github):
    github.add_comment(1, "Mine\n\n<!-- bisectbot:reply:1001 -->", "stranger")
    scene.handle("/bisect status")
    assert len(github.said()) == 1


def test_a_search_that_runs_out_of_time_says_how_to_go_on(scene, github):
    scene.configure(max_time=0.3)
    scene.hold()
    assert scene.handle(f"{SEARCH} fresh").result.outcome == "inconclusive"
    assert f"To go on from there, post:\n\n```text\n{SEARCH}\n```" in github.said()[0]


@pytest.mark.slow
def test_alone_it_proposes_and_in_part_it_takes_the_rest(scene, github):
    report = 'It works on v0.1.0. On v0.2.0 it fails with `ValueError: too large`.\n\n`LLM(model="some/model")`'
    github.issues[1]["body"] = report
    assert scene.handle("/bisect").action == "proposal" and not scene.runs
    assert "```text\n/bisect good=0.1.0 bad=0.2.0 probe=small\n```" in github.said()[0]
    assert "The issue's `model` is left out" in github.said()[0]

    scene.configure(models=["some/model"])
    result = scene.handle("/bisect bad=main").result
    assert (result.culprit, result.params["model"]) == (scene.culprit, "some/model")
    assert "Taken from the issue: `good=0.1.0 probe=small model=some/model`" in github.said()[1]


def test_what_the_issue_lacks_is_asked_for(scene, github):
    assert scene.handle("/bisect probe=small").action == "proposal" and not scene.runs
    assert "for `good` or `bad`" in github.said()[0] and "/bisect good=auto bad=REV probe=small" in github.said()[0]


@pytest.mark.slow
def test_a_manual_run_posts_only_if_it_names_an_issue(scene, github, tmp_path):
    for issue, comments in (("", 0), ("#1", 1)):
        inputs = {"good": "v0.1.0", "bad": "v0.2.0", "probe": "small", "more": "batch=3", "issue": issue}
        (tmp_path / "event").write_text(json.dumps(octokit.event("workflow_dispatch") | {"inputs": inputs}))
        done = scene.handle(tmp_path / "event")
        assert scene.culprit in done.reply and done.result.params["batch"] == "3"
        assert len(github.said()) == comments


@pytest.mark.parametrize("content", ["", "{", "[]", '{"comment": {"body": "no id"}}'])
def test_a_file_that_is_no_event_is_a_mistake(tmp_path, content):
    (tmp_path / "event").write_text(content)
    with pytest.raises(Mistake, match="event"):
        read_event(tmp_path / "event")
