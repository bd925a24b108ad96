import os
import shutil
from pathlib import Path

import pytest

from bisectbot.commands import sandboxing
from bisectbot.commands.check import check_commit
from bisectbot.commands.parts import Context
from bisectbot.config.settings import Config
from bisectbot.errors import MachineFault
from bisectbot.history.checkouts import check_out
from bisectbot.history.repository import Repository
from bisectbot.model.request import Setup
from bisectbot.system.home import Home
from bisectbot.system.processes import why_no_sandbox
from support import fake_gpus, fake_vllm
from support.bot_scene import SEARCH
from support.command import script
from support.inside import in_process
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
        sees = f"'a-withheld-value' in repr(os.environ) or os.path.exists('{tmp_path}/app.pem')"
        look = f"import os, sys; sys.looked = True; ({sees}) and os._exit(9)"
        lab.index.add(*wheel("curious", "1.0", {"curious.pth": look}))
        repo = fake_vllm.history(tmp_path / "vllm", 1, lambda _: fake_vllm.requirements("curious"))
        setup = Setup(repo=str(repo.path), probe=str(lab.probe("import sys; assert sys.looked and vllm.native() == 1")))
        sandbox = sandboxing.sandbox_for(Config(sandbox="always"), Home.default())

        assert check_commit(setup, "bad", 1, Context(Home.default(), Config(), sandbox=sandbox)).verdict == "good"

    assert all(f"{name} ran" in seen.read_text() for name in ("g++", "nvidia-smi", "bwrap"))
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
def test_the_bot_searches_in_the_sandbox_by_default(scene, github, tmp_path):
    (tmp_path / "private").touch()
    scene.probe.write_text(f'test -e {tmp_path}/private && exit 125; test "$(cat n)" -lt 3')
    scene.configure(sandbox="auto")
    assert scene.handle(SEARCH).result.culprit == scene.culprit


@pytest.mark.parametrize("setting", ["auto", "always"])
def test_where_bubblewrap_fails_the_bot_and_the_watch_run_nothing(scene, tmp_path, monkeypatch, setting):
    script(tmp_path / "bin/bwrap", "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1")
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    scene.configure(sandbox=setting)

    with pytest.raises(MachineFault, match=r"(?s)uid map.*AppArmor.*container.*sandbox: never"):
        scene.handle(SEARCH)
    watch = in_process("watch", "--once", "--repo", str(scene.repo.path), "--probe", "small")

    assert watch.status == 3 and not scene.runs
