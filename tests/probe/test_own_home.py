"""What one commit's run leaves in the home folder or the environment reaches no other commit."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from bisectbot.commands.check import check_commit
from bisectbot.errors import MachineFault
from bisectbot.model.request import Setup
from bisectbot.probe.own_home import enter_home
from bisectbot.probe.python_guard import in_our_environment, in_the_users_environment
from support.command import script
from support.inside import context
from support.repositories import line


def put(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def files_in(folder):
    return {path: path.read_text() for path in folder.rglob("*") if path.is_file()}


def test_a_cache_in_the_home_is_warm_for_its_own_commit_only(tmp_path, monkeypatch):
    user = tmp_path / "user"
    monkeypatch.setenv("HOME", str(user))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    put(user / ".project/settings")
    put(user / ".cache/project/stamp", "")
    put(user / ".triton/made", "the user's own\n")
    before = files_in(user)
    probe = f"""mkdir -p ~/.cache/new ~/.triton ~/new
        for file in ~/.cache/new/made ~/.cache/project/stamp ~/.project/made ~/.triton/made ~/new/made; do
            echo $BISECTBOT_COMMIT >> $file; echo $(sort $file | uniq -c | cut -c-7) >> {tmp_path}/counts
        done"""
    repo = line(tmp_path / "repo", 1, lambda _: {})
    setup = Setup(repo=str(repo.path), probe=str(script(tmp_path / "probe.sh", probe)))

    for commit in ("good", "bad"):
        assert check_commit(setup, commit, 2, context({})).verdict == "good"

    assert (tmp_path / "counts").read_text().splitlines() == (["1"] * 5 + ["2"] * 5) * 2
    assert files_in(user) == before


def test_models_data_and_settings_stay_readable_and_downloads_are_shared(tmp_path):
    user, home = tmp_path / "user", tmp_path / "own"
    names = ["models/a/weights", "data.json", ".netrc", ".cache/mine/weights", ".config/tool/rc"]
    names += [".local/bin/tool", *(f".cache/many/{number}" for number in range(150))]
    for name in names:
        put(user / name, name)
    home.mkdir()

    variables = enter_home(home, {"HOME": str(user)}, confined=False)

    assert [(home / name).read_text() for name in names] == names
    assert (variables["HOME"], variables["HF_HOME"]) == (str(home), f"{user}/.cache/huggingface")


def test_our_environment_is_put_back_after_each_run_even_side_by_side(tmp_path):
    packages = tmp_path / "env/lib/site-packages"
    put(packages / "a/deep/module.py", "as made")
    put(packages / "b/gone.py", "as made")
    before = files_in(packages)

    def run():
        seen = files_in(packages)
        put(packages / "a/deep/kernel.so")
        subprocess.run(["rm", "-rf", packages / "b", packages / "a/deep/module.py"], check=True)
        put(packages / "a/deep/module.py", "upgraded")
        return seen

    def job(_):
        return in_our_environment(tmp_path / "env", run, threading.Event())

    assert job(0) == before
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(job, range(3))) == [before] * 3
    assert files_in(packages) == before


def test_a_run_that_only_caches_bytecode_runs_once(tmp_path):
    module, runs = put(tmp_path / "env/lib/a/module.py"), []

    def run():
        runs.append(put(module.parent / "__pycache__/module.pyc"))

    in_our_environment(tmp_path / "env", run, threading.Event())
    assert len(runs) == 1 and runs[0].exists()


def test_a_change_to_the_users_environment_stops_the_search_and_is_left_alone(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    packages, python = next(tmp_path.glob("env/lib/*/site-packages")), tmp_path / "env/bin/python"
    put(packages / "a/module.py")
    in_the_users_environment(python, lambda: put(packages / "a/__pycache__/module.pyc"))

    with pytest.raises(MachineFault, match=r"a/kernel\.so"):
        in_the_users_environment(python, lambda: put(packages / "a/kernel.so"))
    assert (packages / "a/kernel.so").exists()
