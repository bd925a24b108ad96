import pytest

from bisectbot.bot import sandboxing
from bisectbot.commits.check_one import check_commit
from bisectbot.config.settings import Config
from bisectbot.engine.request import Setup
from bisectbot.engine.workbench import Context
from bisectbot.errors import MachineFault
from bisectbot.home import Home
from bisectbot.system.processes import why_no_sandbox
from support import fake_vllm
from support.bot_scene import SEARCH
from support.repositories import git

needs_bubblewrap = pytest.mark.skipif(bool(why_no_sandbox()), reason=str(why_no_sandbox()))


def test_builds_and_probes_get_no_secret_and_none_is_posted(scene, github, monkeypatch, tmp_path):
    monkeypatch.setenv("CLOUD_SECRET", "withheld-value")
    look = f"env >> {tmp_path}/seen; git config --list >> {tmp_path}/seen"
    scene.configure(more=f"env: {{HF_TOKEN: granted-value}}\nbuild: {{command: '{look}'}}")
    scene.probe.write_text(f'{look}; echo "ValueError: $HF_TOKEN"; test "$(cat n)" -lt 3')
    assert scene.handle(SEARCH, logs=tmp_path / "logs").result.culprit == scene.culprit
    seen = (tmp_path / "seen").read_text()
    assert "granted-value" in seen and "withheld-value" not in seen and "the-bots-token" not in seen
    published = github.said()[0] + "".join(log.read_text() for log in (tmp_path / "logs").iterdir())
    assert "ValueError: ***" in published and "granted-value" not in published


@needs_bubblewrap
def test_the_vllm_recipe_works_in_the_sandbox(tmp_path, monkeypatch):
    with fake_vllm.machine(tmp_path, monkeypatch) as lab:
        repo = fake_vllm.history(tmp_path / "vllm", 1, lambda _: {})
        setup = Setup(repo=str(repo.path), probe=str(lab.probe("assert vllm.native() == 1")))
        context = Context(
            home := Home.default(), Config(), sandbox=sandboxing.sandbox_for(Config(sandbox="always"), home)
        )
        assert check_commit(setup, "bad", 1, context).verdict == "good"


@needs_bubblewrap
def test_the_sandbox_keeps_the_store_and_keys_out_of_reach(scene, github, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    (tmp_path / "user/.ssh").mkdir(parents=True)
    for name in ("user/.ssh/id", "app.pem", "open"):
        (tmp_path / name).write_text(f"content of {name}\n")
    git(scene.repo.path, "config", "http.extraheader", "content of the checkout's configuration")
    files = "open user/.ssh/id app.pem code/.git/config home/state/bisectbot.sqlite"
    scene.probe.write_text(f"touch here && cd {tmp_path} && cat {files} > seen; touch home/cache/made; exit 125")
    scene.configure(sandbox="always")
    monkeypatch.setattr(sandboxing, "key_file", lambda: tmp_path / "app.pem")
    scene.handle(SEARCH, repo=str(scene.repo.path))
    assert (tmp_path / "seen").read_text() == "content of open\n"
    assert not (tmp_path / "home/cache/made").exists()
    assert "can't be tested" in github.said()[0] and "Read-only file system" in github.said()[0]


def test_where_bubblewrap_fails_only_always_stops(monkeypatch):
    monkeypatch.setattr(sandboxing, "why_no_sandbox", lambda: "no namespaces")
    sandbox = sandboxing.sandbox_for(Config(), Home.default())
    assert (sandbox.confine, sandbox.withhold_secrets) == (False, True)
    with pytest.raises(MachineFault, match="no namespaces"):
        sandboxing.sandbox_for(Config(sandbox="always"), Home.default())
