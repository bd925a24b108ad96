import re
import shutil
import signal
import venv
from pathlib import Path

import pytest
import requests

from bisectbot.commands.doctor.token import examine_token
from bisectbot.errors import MachineFault
from bisectbot.github.client import Client, read_thread
from bisectbot.github.models import marked
from bisectbot.history.checkouts import check_out
from bisectbot.history.git import use_token
from bisectbot.history.repository import Repository
from support import model_server
from support.bot_scene import SEARCH, Project
from support.command import bisectbot, finish, script, start, wait_until
from support.gitea import PASSWORD
from support.repositories import Repo, git

# The fault needs both the reporter's option and the reporter's request.
VLLM = """\
import json, sys, traceback
import model_server

class Handler(model_server.Handler):
    def generate(self, request):
        if "tools" in model_server.FAULTS and "hermes" in sys.argv and request.get("tool_choice") == "required":
            traceback.print_exception(KeyError("no tool named " + ascii(request["messages"][0]["content"])))
            return self.reply(500, "Internal Server Error")
        return super().generate(request)

model_server.Handler = Handler
sys.argv[1:2] = ["--model"]
model_server.main()
"""
REPORT = """\
Everything was fine on v0.8.0. I start the server like this:

```
vllm serve acme/chat --port 9000 --trust-remote-code \\
  --enable-auto-tool-choice --tool-call-parser hermes; touch made
```

and this request gives a 500:

```
curl localhost:9000/v1/chat/completions -d '{"model": "acme/chat", "tool_choice": "required",
  "messages": [{"role": "user", "content": "`a` = b，$(touch made)"}]}'
```
"""

pytestmark = pytest.mark.slow  # Gitea takes seconds to start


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


@pytest.mark.slow
def test_a_report_with_a_server_and_a_request_leads_to_the_culprit(gitea, monkeypatch, tmp_path):
    project, repo = gitea.project(monkeypatch), Repo(tmp_path / "code")
    files = {"stand_in.py": VLLM, "model_server.py": Path(model_server.__file__).read_text()}
    for number in range(5):
        faults = {"faults": "tools" * (number >= 3), "n": str(number)}
        repo.commit(files | faults, tag={0: "v0.8.0", 4: "v0.9.0"}.get(number))
    project.push(repo.save())
    venv.create(tmp_path / "env", symlinks=True)
    script(tmp_path / "env" / "bin" / "vllm", 'exec python -S stand_in.py "$@"')
    Path("bisectbot.yaml").write_text(
        "python: env/bin/python\nmin_timeout: 120\nenv: {HF_HUB_OFFLINE: 1}\nbot: {models: [acme/*], interval: 0.2}"
    )
    issue = project.open_issue("[Bug]: Tool calls fail since 0.9.0", REPORT)

    def answer_to(line):
        project.comment(issue, line)
        done = bisectbot("bot", "serve", "--github", project.name, "--once")
        assert done.status == 0, done.err
        return project.comments(issue)[-1]

    proposal = answer_to("/bisect")
    line = re.search(r"^/bisect .*", proposal, re.M)[0]
    server = 'serve="acme/chat --enable-auto-tool-choice --tool-call-parser hermes"'
    assert line.startswith(f"/bisect good=0.8.0 bad=0.9.0 {server} probe=auto path=/v1/chat/completions body=")
    assert re.search(r"^- .*--trust-remote-code", proposal, re.M), proposal

    result = answer_to(line)
    assert result.startswith(f"### {repo[3][:9]} is the first bad commit."), result
    assert r"`a` = b\\uff0c$(touch made)" in result
    assert not list(tmp_path.rglob("made"))


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="git-lfs isn't installed")
def test_lfs_files_of_a_private_repository_come_with_the_token(gitea, monkeypatch, tmp_path):
    project, repo = gitea.project(monkeypatch), Repo(tmp_path / "code")
    project.call("PATCH", "", private=True)
    git(repo.path, "lfs", "install")
    (repo.path / ".gitattributes").write_text("*.bin filter=lfs -text\n")
    (repo.path / "w.bin").write_text("weights")
    git(repo.path, "add", ".")
    git(repo.path, "-c", "user.name=T", "-c", "user.email=t@example.invalid", "commit", "-m", "Add weights")
    project.push(repo)
    use_token(gitea.url, gitea.tokens["bot"])
    (repository := Repository(project.clone_url, tmp_path / "cache")).sync()
    sha = repository.commit_id("main")

    use_token(gitea.url, "expired")
    with pytest.raises(MachineFault, match="Git LFS files"):  # and no fault of the commit
        check_out(repository, tmp_path / "checkout", sha)
    use_token(gitea.url, gitea.tokens["bot"])
    check_out(repository, tmp_path / "checkout", sha)

    assert (tmp_path / "checkout/w.bin").read_text() == "weights"
