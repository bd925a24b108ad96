"""What a command sees in the real sandbox. Every secret is a dummy in the test's own folder."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from bisectbot.commands.check import check_commit
from bisectbot.commands.parts import Context
from bisectbot.commands.sandboxing import sandbox_for
from bisectbot.config.settings import Config
from bisectbot.errors import MachineFault
from bisectbot.model.request import Setup
from bisectbot.system.home import Home
from bisectbot.system.processes import Launcher, why_no_sandbox
from bisectbot.system.sandbox import Sandbox
from support.command import script
from support.repositories import line

pytestmark = pytest.mark.skipif(bool(why_no_sandbox()), reason="needs bubblewrap")


@pytest.fixture(autouse=True)
def user(tmp_path, monkeypatch):
    for name in ("HF_HOME", "HF_HUB_CACHE", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    return tmp_path / "user"


def put(path, text="dummy"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def confined(**settings):
    return Launcher(sandbox=sandbox_for(Config(**settings), Home.default()))


def visible(launcher, paths):
    look = 'for path; do [ -s "$path" -o -S "$path" ] && echo "$path"; done; true'
    return set(map(Path, launcher.ask(["sh", "-c", look, "sh", *paths]).splitlines()))


def verdict(tmp_path, probe, files=None, **settings):
    repo = line(tmp_path / "repo", 1, lambda _: files or {})
    config = Config(**settings)
    context = Context(Home.default(), config, sandbox=sandbox_for(config, Home.default()))
    setup = Setup(repo=str(repo.path), probe=str(script(tmp_path / "probe.sh", probe)))
    return check_commit(setup, "bad", 1, context).verdict


def test_only_what_is_needed_or_named_is_there(tmp_path, user, monkeypatch):
    unlisted = ".ray/auth_token", ".config/uv/uv.toml", ".cargo/credentials.toml", "a/new/kind"
    secrets = [*(put(user / name) for name in unlisted), put(tmp_path / "beside")]
    secrets += [put(Home.default().state / "store"), put(tmp_path / "probes/app.pem")]
    needed = [put(user / name) for name in (".cargo/bin/cargo", "tools/bin/cc", "tools/lib/libcc")]
    needed += [put(tmp_path / name) for name in ("my data/x", "probes/p.sh", "driver/libcuda.so")]
    monkeypatch.setenv("PATH", f"{user}/.cargo/bin:{user}/tools/bin:{user}:{os.environ['PATH']}")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "driver"))
    monkeypatch.setenv("GITHUB_APP_KEY_FILE", str(secrets[-1]))
    launcher = confined(env={"DATA": str(tmp_path / "my data")}, probe_dirs=[tmp_path / "probes"])

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("own.sock")
        assert visible(launcher, [*secrets, *needed, tmp_path / "own.sock"]) == set(needed)
    assert launcher.capture(["touch", needed[3]]).status == 1
    assert launcher.ask(["sh", "-c", 'ls -A "$HOME"; ls -A /dev/shm']) == ""


def test_only_allowed_variables_pass_even_if_a_caller_copies_ours(monkeypatch):
    secret = {"FSSPEC_S3": "dummy", "A_NEW_KIND": "dummy", "VLLM_API_KEY": "dummy"}
    secret |= dict.fromkeys(("PIP_INDEX_URL", "HF_ENDPOINT"), "http://me:dummy@127.0.0.1:1/")
    for name, value in (secret | {"VLLM_USE_V1": "1", "HF_TOKEN": "given"}).items():
        monkeypatch.setenv(name, value)

    seen = confined(env={"HF_TOKEN": "given"}).ask(["env"], variables=dict(os.environ))

    assert "dummy" not in seen and "VLLM_USE_V1=1" in seen and "HF_TOKEN=given" in seen
    kept = Sandbox(withhold_secrets=True).inherited()
    assert secret.keys() & kept.keys() == {"A_NEW_KIND"}


def test_an_environment_in_the_home_runs_with_its_editable_packages(tmp_path, user):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", user / "env"], check=True)
    put(tmp_path / "source/mine.py", "")
    put(next(user.glob("env/lib/*/site-packages")) / "mine.pth", f"{tmp_path}/source\n")
    launcher = confined(python=user / "env/bin/python")

    assert launcher.capture([user / "env/bin/python", "-c", "import mine, ssl"]).status == 0
    assert not visible(confined(python=user / "env/bin/python"), [put(user / "other")])


def test_models_are_read_only_and_what_they_lack_can_be_added(tmp_path, user):
    model = user / ".cache/huggingface/hub/models--a--b"
    put(model / "blobs/1", "weights")
    put(model / "refs/main", "old")
    token = put(user / ".cache/huggingface/token")
    probe = f"""set -e; cd "$HF_HUB_CACHE/models--a--b"; grep weights blobs/1; test ! -e {token}
        echo more > blobs/2; echo new > refs/main; if echo x > blobs/1; then exit 1; fi"""

    assert verdict(tmp_path, probe) == "good"
    assert [path.read_text() for path in sorted(model.glob("*/*"))] == ["weights", "old"]


def test_git_works_in_the_checkout_but_cannot_be_redirected(tmp_path):
    keep = "git log -1 && ! rm .git && ! mv $PWD $PWD.moved && ! touch ../new"
    assert verdict(tmp_path, keep, build={"command": keep}) == "good"


def test_a_path_may_go_up_and_down(tmp_path):
    (tmp_path / "here").mkdir()
    spelled = tmp_path / "here" / ".." / put(tmp_path / "probe.sh").name
    assert visible(confined().showing(spelled), [spelled, put(tmp_path / "here/other")]) == {spelled}


def test_a_sandbox_that_cannot_be_set_up_is_no_failure_of_the_command(tmp_path):
    def run(command, writable):
        where = {"cwd": put(tmp_path / "work/file").parent, "log": tmp_path / "log", "writable": writable}
        return confined().run(["sh", "-c", command], variables={}, **where)

    assert run("exit 1", [tmp_path]).status == 1
    with pytest.raises(MachineFault, match="sandbox couldn't be set up: Can't chdir"):
        run("true", [])
