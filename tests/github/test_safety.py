import shutil
import sys
from pathlib import Path

import pytest

from bisectbot.bot import sandboxing
from bisectbot.commands.check import check_commit
from bisectbot.config.settings import Config
from bisectbot.engine.request import Setup
from bisectbot.engine.workbench import Context
from bisectbot.errors import MachineFault
from bisectbot.history.checkouts import check_out
from bisectbot.history.repository import Repository
from bisectbot.system.home import Home
from bisectbot.system.processes import why_no_sandbox
from support import fake_gpus, fake_vllm
from support.bot_scene import SEARCH
from support.command import script
from support.package_index import wheel
from support.repositories import git, line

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
@pytest.mark.slow
def test_no_child_of_the_vllm_recipe_gets_a_secret_or_leaves_the_sandbox(tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "a-withheld-value")
    monkeypatch.setenv("CLOUD_SECRET", "a-withheld-value")
    monkeypatch.setenv("GITHUB_APP_KEY_FILE", str(script(tmp_path / "app.pem", "a-withheld-value")))
    seen = tmp_path / "seen"
    with fake_vllm.machine(tmp_path, monkeypatch) as lab:
        monkeypatch.setenv("LD_LIBRARY_PATH", str(driver := fake_gpus.libcuda(tmp_path / "driver")))
        for tool in ("g++", "gcc", "ccache", "sync", "bwrap"):
            script(lab.folder / "bin" / tool, f'(echo {tool} ran; env) >> {seen}; exec {shutil.which(tool)} "$@"')
        script(lab.folder / "bin" / "nvidia-smi", f"(echo nvidia-smi ran; env) >> {seen}; cat {lab.gpus.table}")
        # Every start of the tested environment's Python runs a package's .pth file.
        look = (
            f"import os; print('python ran', os.environ, open('{tmp_path}/app.pem').read(), file=open('{seen}', 'a'))"
        )
        lab.index.add(*wheel("curious", "1.0", {"curious.pth": look}))
        repo = fake_vllm.history(tmp_path / "vllm", 1, lambda _: fake_vllm.requirements("curious"))
        setup = Setup(repo=str(repo.path), probe=str(lab.probe("assert vllm.native() == 1")))
        sandbox = sandboxing.sandbox_for(Config(sandbox="always"), Home.default())

        assert check_commit(setup, "bad", 1, Context(Home.default(), Config(), sandbox=sandbox)).verdict == "good"

    assert all(f"{name} ran" in seen.read_text() for name in ("python", "g++", "ccache", "nvidia-smi", "bwrap"))
    assert "a-withheld-value" not in seen.read_text()
    assert (driver / "started").exists() or Path("/dev/nvidia-uvm").exists()  # a sandbox can't load that module


def test_git_gets_secrets_only_to_reach_a_remote(tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "a-withheld-value")
    repo = line(tmp_path / "repo", 1, lambda _: {".gitattributes": "n filter=look"})
    git(tmp_path, "config", "--global", "filter.look.smudge", "env")
    repository = Repository(str(repo.path), tmp_path / "cache")
    repository.sync()
    check_out(repository, tmp_path / "checkout", repo[1])
    assert "PATH=" in (seen := (tmp_path / "checkout/n").read_text()) and "a-withheld-value" not in seen


@needs_bubblewrap
def test_the_sandbox_keeps_the_store_and_keys_out_of_reach(scene, github, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    (tmp_path / "user/.ssh").mkdir(parents=True)
    for name in ("user/.ssh/id", "app.pem", "open"):
        (tmp_path / name).write_text(f"content of {name}\n")
    git(scene.repo.path, "config", "http.extraheader", "content of the checkout's configuration")
    files = "open user/.ssh/id app.pem code/.git/config home/state/bisectbot.sqlite"
    python = script(tmp_path / "python", f'cat {tmp_path}/app.pem >> {tmp_path}/read; exec {sys.executable} "$@"')
    scene.probe.write_text(f"touch here && cd {tmp_path} && cat {files} > seen; touch home/cache/made; exit 125")
    scene.configure(sandbox="always", more=f"python: {python}")
    monkeypatch.setattr(sandboxing, "key_file", lambda: tmp_path / "app.pem")
    scene.handle(SEARCH, repo=str(scene.repo.path))
    assert (tmp_path / "seen").read_text() == "content of open\n" and (tmp_path / "read").read_text() == ""
    assert not (tmp_path / "home/cache/made").exists()
    assert "can't be tested" in github.said()[0] and "Read-only file system" in github.said()[0]


def test_where_bubblewrap_fails_only_always_stops(monkeypatch):
    monkeypatch.setattr(sandboxing, "why_no_sandbox", lambda: "no namespaces")
    sandbox = sandboxing.sandbox_for(Config(), Home.default())
    assert (sandbox.confine, sandbox.withhold_secrets) == (False, True)
    with pytest.raises(MachineFault, match="no namespaces"):
        sandboxing.sandbox_for(Config(sandbox="always"), Home.default())
