"""`/bisect ci`, `/bisect test`, and the watch's nightly."""

import random
import re
import time
from dataclasses import replace
from pathlib import Path

import pytest

from bisectbot.bot import actions
from bisectbot.bot.commands import command_lines, parse_command
from bisectbot.bot.events import read_event
from bisectbot.config.watch import Watch
from bisectbot.errors import MachineFault
from bisectbot.github.client import Client
from bisectbot.github.models import keys_in
from bisectbot.store.store import Store
from bisectbot.system.home import Home
from bisectbot.system.processes import why_no_sandbox
from bisectbot.watch.pipeline import follow_pipeline
from support.bot_scene import Scene
from support.command import bisectbot, finish, script, start, wait_until
from support.github_stand_in import QuickClock
from support.inside import context, in_process
from support.red_ci import PretendPytest, buildkite_log, fails_with, project
from support.repositories import Repo, git

A, B = "unit/test_a.py::test_a", "unit/test_b.py::test_b[@someone|<b>]"
LINK = "https://buildkite.com/vllm/ci/builds/7/steps/canvas?sid=0190046e-e199-453b-a302-a21a4d649d31"


@pytest.mark.parametrize(
    ("typed", "line"),
    [
        (f"/bisect ci <{LINK}>", f"/bisect ci {LINK}"),
        (f"/bisect CI [nightly]({LINK}) good = v1", f"/bisect ci {LINK} good=v1"),
        ("/bisect test main, #12 and releases", "/bisect test main #12 releases"),
        (f"/bisect test https://github.com/a/b/pull/12 {'a' * 40}", f"/bisect test #12 {'a' * 40}"),
    ],
)
def test_lines_as_they_are_typed(typed, line):
    assert parse_command(command_lines(typed)).line == line


class RedScene(Scene):
    def __init__(self, folder, github, buildkite):
        super().__init__(folder, github)
        self.repo = project(folder / "red", 3, {1: "x", 2: "y", 3: "-x"})
        self.configure(pipelines=["acme/ci"])
        self.pytest = PretendPytest({A: fails_with("x"), B: fails_with("y")})
        buildkite.add_build(self.repo[0], unit=None)
        self.link = buildkite.add_build(self.repo[2], unit=buildkite_log([A, B]))

    def answer(self, line, issue=1):
        bot = self.bot()
        bot = replace(bot, context=replace(bot.context, open_executor=self.pytest))
        actions.handle(bot, read_event(self.comment(line, issue=issue)).trigger())
        return self.github.said(issue)[-1]


@pytest.fixture
def scene(tmp_path, github, buildkite):
    return RedScene(tmp_path, github, buildkite)


@pytest.mark.slow
def test_from_a_report_to_a_table_and_what_main_still_has(scene):
    issue = scene.github.open_issue("[CI Failure]: unit", f"Red since {scene.link}")
    line = re.search(r"^/bisect ci .*", scene.answer("/bisect", issue), re.M)[0]

    table = scene.answer(line, issue)

    assert table.startswith("### 2 commits broke 2 tests.")
    assert re.search(rf"^\| {scene.repo[2][:9]} .* \| `{re.escape(B.replace('|', chr(92) + '|'))}` \|", table, re.M)
    verdicts = re.findall(r"\*\*(good|bad)\*\*", scene.answer("/bisect test main", issue))
    assert verdicts == ["good", "bad"] and len(scene.github.said(issue)) == 3


def test_only_the_configured_ci_is_asked(scene, buildkite):
    for link in (scene.link.replace("acme/ci", "acme/other"), f"{scene.github.url}/acme/ci/builds/2"):
        assert "isn't fetched" in scene.answer(f"/bisect ci {link}")
    assert "isn't fetched" in scene.answer(f"/bisect ci {scene.github.url}/some/other/actions/runs/1")
    assert "No search on this issue" in scene.answer("/bisect test main")
    assert not buildkite.requests


def test_a_build_of_a_forks_commit_is_not_run(scene, buildkite):
    fork = scene.repo.commit({"bugs/z": ""}, branch="fork", parents=[0])
    git(scene.repo.save().path, "update-ref", "refs/pull/1/head", scene.repo[fork])
    git(scene.repo.path, "branch", "-D", "fork")
    link = buildkite.add_build(scene.repo[fork], unit=buildkite_log([A]))

    assert "No search was started" in scene.answer(f"/bisect ci {link}") and not scene.pytest.calls


@pytest.mark.slow
def test_the_watch_opens_one_issue_for_each_culprit_though_github_is_down_at_first(scene, buildkite, github):
    watch = Watch(pipeline=f"{buildkite.url}/acme/ci", repo=str(scene.repo.path), confidence=0.8)

    def tick():
        return follow_pipeline(watch, {}, context(open_executor=scene.pytest), Client(github.name, clock=QuickClock()))

    github.fail("issues/create", times=4)
    with pytest.raises(MachineFault):
        tick()
    made = len(scene.pytest.calls)
    assert len(tick().issues) == 2 and "still the latest" in tick().said

    buildkite.add_build(scene.repo[3], unit=buildkite_log([B], [A]))
    assert tick().said.endswith("no new failure. 1 test of earlier nights still failed.")
    titles = [issue["title"] for issue in github.issues.values()][1:]
    assert titles == [f"[CI Failure]: {scene.repo[number][:9]} broke {test}" for number, test in ((1, A), (2, B))]
    assert len(scene.pytest.calls) == made and not github.comments


def test_the_commands_post_once_and_follow_a_workflow(scene, buildkite, github):
    link = buildkite.add_build(scene.repo[3], unit=buildkite_log([], ending="manifest unknown"))
    for _ in range(2):
        done = in_process("ci", link, "--repo", scene.repo.path, "--post", f"{github.name}#1")
    [comment] = github.said()
    assert done.status == 1 and "image wasn't pulled" in comment and "image wasn't pulled" in done.out

    github.add_run(scene.repo[3], ("test", 1, None))
    workflow = f"{github.url}/{github.name}/actions/workflows/nightly.yml"
    done = in_process("watch", "--once", "--pipeline", workflow, "--json")
    assert done.json["pipeline"]["summary"].endswith("/actions/runs/1 has no new failure.")


def cached_files(home):
    files = (path.relative_to(home.cache) for path in home.cache.rglob("*") if path.is_file())
    return {path for path in files if path.parts[0] not in ("repositories", "locks")}


class OnGitea:
    """v0.2.0 has the bug. The probe runs the project's own script."""

    def __init__(self, gitea, monkeypatch, folder):
        self.project, self.repo = gitea.project(monkeypatch), Repo(folder / "code")
        for number in range(4):
            files = {"main.sh": "exit 0" if number < 2 else "echo 'ValueError: too large'; exit 1", "n": str(number)}
            self.repo.commit(files, tag={0: "v0.1.0", 3: "v0.2.0"}.get(number))
        self.project.push(self.repo.save())
        script(folder / "probes" / "main.sh", "sleep 0.1; sh ./main.sh")
        self.issue, self.chance = self.project.open_issue(), random.Random(0)

    def open_pull(self, name, files, fork=False):
        head = self.repo.commit(files, branch=name, parents=[3])
        self.repo.save()
        server, own = self.project.server, self.project.name
        if fork:
            own = self.project.call("POST", "/forks", "stranger", name=self.project.name.split("/")[1])["full_name"]
        user = "stranger" if fork else "maintainer"
        url = f"{server.url}/{own}.git".replace("://", f"://{user}:{server.tokens[user]}@")
        git(self.repo.path, "push", "--quiet", url, name)
        pull = self.project.call("POST", "/pulls", user, title=name, head=f"{user}:{name}", base="main")
        return pull["number"], self.repo[head]

    def answer(self, line, kills=False):
        """With `kills`, the bot is killed soon after each of its first steps, unless it has replied.

        That must end some time, since a resumed search needs two runs of one process for its answer.
        """
        before = len(self.project.comments(self.issue))
        key = f"reply:{self.project.comment(self.issue, line)}"
        words = "bot", "serve", "--github", self.project.name
        for _ in range(16 if kills else 0):
            if any(key in one for one in self.project.comments(self.issue)):
                break
            state, bot = self._state(), start(*words)
            try:
                wait_until(lambda: self._state() != state or bot.poll() is not None)  # noqa: B023
                time.sleep(self.chance.random() * 0.2)
            finally:
                bot.kill()
            finish(bot)
        done = bisectbot(*words, "--once")
        assert done.status == 0, done.err
        [reply] = self.project.comments(self.issue)[before:]
        return reply

    def _state(self):
        runs = Store(Home.default()).read("SELECT count(*) FROM runs")
        return runs, [keys_in(body) for body in self.project.comments(self.issue)]


@pytest.mark.slow
def test_on_gitea_from_a_comment_to_a_culprit_and_its_fix_though_the_bot_is_killed(gitea, monkeypatch, tmp_path):
    scene = OnGitea(gitea, monkeypatch, tmp_path)
    Path("bisectbot.yaml").write_text("probe_dirs: [probes]\nsandbox: never\nbot: {interval: 0.2}")
    fixes, _ = scene.open_pull("fix", {"main.sh": "exit 0"})
    doesnt, _ = scene.open_pull("guess", {"other": ""})

    found = scene.answer("/bisect good=v0.1.0 bad=v0.2.0 probe=main confidence=0.8")

    assert found.startswith(f"### {scene.repo[2][:9]} is the first bad commit.")
    assert scene.answer(f"/bisect test #{fixes}", kills=True).startswith(f"**`#{fixes}` fixes it.**")
    assert scene.answer(f"/bisect test #{doesnt}", kills=True).startswith(f"**`#{doesnt}` doesn't fix it.**")
    table = scene.answer("/bisect test releases", kills=True)
    assert re.findall(r"`(v[\d.]+)` \| \w+ \| \*\*(\w+)", table) == [("v0.1.0", "good"), ("v0.2.0", "bad")]


@pytest.mark.slow
def test_on_gitea_a_red_build_is_answered_once_though_the_bot_is_killed(gitea, buildkite, monkeypatch, tmp_path):
    scene = OnGitea(gitea, monkeypatch, tmp_path)
    test = "import os\ndef test_a(): assert not os.path.exists('../bugs/x')"
    repo = project(tmp_path / "red", 2, {1: "x"}, {0: {"tests/unit/test_a.py": test}})
    scene.project.push(repo)
    with Path("bisectbot.yaml").open("a") as config:
        config.write("sandbox: never\nbot: {interval: 0.2, pipelines: [acme/ci]}")
    buildkite.add_build(repo[0], unit=None)

    reply = scene.answer(f"/bisect ci {buildkite.add_build(repo[2], unit=buildkite_log([A]))}", kills=True)

    assert reply.startswith("### 1 commit broke 1 test.") and f"| {repo[1][:9]} " in reply
    assert len(Store(Home.default()).searches()) == 2  # the whole, and its one search: no kill began another


@pytest.mark.slow
def test_on_gitea_a_forks_code_needs_leave_and_leaves_nothing(gitea, monkeypatch, tmp_path):
    if problem := why_no_sandbox():
        pytest.skip(problem)
    scene = OnGitea(gitea, monkeypatch, tmp_path)
    settings = "probe_dirs: [probes]\nenv: {HF_TOKEN: hf_only_for_us}\nbuild: {command: touch out, outputs: [out]}\n"
    Path("bisectbot.yaml").write_text(settings + "bot: {interval: 0.2}")
    writes = 'touch "$HOME/planted" "$BISECTBOT_PROBE_STATE/planted" && test -z "$HF_TOKEN"'
    pull, head = scene.open_pull("theirs", {"main.sh": writes}, fork=True)
    scene.answer("/bisect good=v0.1.0 bad=v0.2.0 probe=main confidence=0.8")

    assert "bot.forks: true" in scene.answer(f"/bisect test #{pull} {head}")
    Path("bisectbot.yaml").write_text(settings + "bot: {interval: 0.2, forks: true}")
    assert f"`/bisect test #{pull} {head}`" in scene.answer(f"/bisect test #{pull}")
    assert "has moved" in scene.answer(f"/bisect test #{pull} {'a' * 40}")
    assert "runs no fork's code" in scene.answer(f"/bisect test {head}")

    store, before = Store(Home.default()), cached_files(Home.default())
    shared = store.read("SELECT count(*) FROM runs WHERE scope IS NOT NULL")
    assert scene.answer(f"/bisect test #{pull} {head}").startswith(f"**`#{pull}` fixes it.**")
    assert cached_files(Home.default()) == before
    assert store.read("SELECT count(*) FROM runs WHERE scope IS NOT NULL") == shared
