"""`env` with real checkouts, builds, environments and probes."""

import json
import os
import shutil
from functools import partial
from pathlib import Path

import pytest
from packaging.version import Version

from bisectbot.builds.cache import Cache
from bisectbot.builds.environments.uv_runner import running_uv
from bisectbot.commands.env import find_cause
from bisectbot.commands.parts import open_parts
from bisectbot.envdiff.fitting import fit
from bisectbot.envdiff.index import lacking, releases_between
from bisectbot.envdiff.sides import Side
from bisectbot.errors import MachineFault
from bisectbot.model.request import EnvRequest
from bisectbot.system.processes import Launcher
from support import fake_vllm
from support.command import bisectbot
from support.inside import context
from support.package_index import Index, wheel
from support.repositories import Repo, line

EXAMPLE = Path(__file__).parents[2] / "examples" / "broken-dependency"


def write(name, content):
    Path(name).write_text(content if isinstance(content, str) else json.dumps(content))


def comparison(repo, **options):
    return EnvRequest(rev="HEAD", good="good", bad="bad", repo=str(repo.path), **options)


def causes(result):
    return [tuple(cause.model_dump().values()) for cause in result.causes]


@pytest.mark.slow
def test_two_among_24_differences_and_no_build_twice(tmp_path):
    repo, log = line(tmp_path / "repo", 1), tmp_path / "builds"
    for side, value in (("good", "0"), ("bad", "1")):
        sections = {"build_env": "B", "env": "E", "params": "p"}
        write(side, {kind: {f"{letter}{n}": value for n in range(8)} for kind, letter in sections.items()})
    build = f"echo $B0$B1$B2$B3$B4$B5$B6$B7 | tee -a {log} > built.out"
    write("bisectbot.yaml", {"build": {"command": build, "outputs": ["built.out"]}})
    probe = '! grep -q "^.....1" built.out || [ $E2 = 0 ]'

    words = ["--rev", "HEAD", "--good", "good", "--bad", "bad", "--repo", repo.path, "--json", "--confidence=0.8"]
    done = bisectbot("env", *words, "--", "sh", "-c", probe)

    assert (done.status, done.json["outcome"], done.json["culprit"]) == (0, "environment", None)
    assert done.json["causes"] == [
        {"kind": "build_env", "name": "B5", "good": "0", "bad": "1"},
        {"kind": "env", "name": "E2", "good": "0", "bad": "1"},
    ]
    assert done.json["command"].startswith("bisectbot env --rev HEAD --good good --bad bad")
    built = log.read_text().split()
    assert len(built) == len(set(built)) == done.json["builds"] == 6


@pytest.fixture
def index(monkeypatch):
    with Index() as index:
        monkeypatch.setenv("UV_DEFAULT_INDEX", index.url)
        for version in ("1.0", "1.1", "1.2", "1.2.post1", "1.3rc1", "1.3", "1.4"):
            index.add(*wheel("lib", version, {f"lib-{version}.data/scripts/lib": f"#!/bin/sh\necho {version}\n"}))
        index.add(*wheel("other", "2"))
        yield index


@pytest.mark.slow
def test_the_first_bad_release_from_two_freezes(tmp_path, index):
    write("good", "lib==1.0\nother==2\nprivate==1\n")
    write("bad", "lib==1.4\nother==2+local\nprivate==2\n")
    probe = ("sh", "-c", "! lib | grep -q '^1.[34]'")

    result = find_cause(comparison(line(tmp_path / "repo", 1), command=probe, confidence=0.8), context())

    assert causes(result) == [("packages", "lib", "1.2.post1", "1.3")]
    assert "first bad release is 1.3" in result.summary
    assert result.checks[-1].detail.startswith("private (the index has no such release")


def test_releases_are_listed_in_either_direction_and_a_dead_index_is_a_fault(tmp_path, index, monkeypatch):
    uv = partial(running_uv, Cache(tmp_path / "cache"), Launcher(), tmp_path / "uv.log")
    assert list(map(str, releases_between(uv, "lib", Version("1.4"), Version("1.1")))) == ["1.3", "1.2.post1", "1.2"]
    index.pages["/lib/"] = (503, {}, "")
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    with pytest.raises(MachineFault):
        lacking(uv, ["lib==1.0"])


@pytest.mark.slow
def test_vllm_from_collect_env_text(tmp_path, monkeypatch):
    text = (
        "Versions of relevant libraries:\n[pip3] torch==2.4.0+cu121\nvLLM Version: {}\nCUDA Archs: {}; ROCm: Disabled\n"
    )
    write("good", text.format("0.6.1", "Not Set"))
    write("bad", text.format("0.6.2", "8.0 9.0+PTX") + "CUDA_VISIBLE_DEVICES=7\n")
    with fake_vllm.machine(tmp_path, monkeypatch, gpus=["8.9"]) as lab:
        repo = fake_vllm.history(tmp_path / "vllm", 1)
        probe = lab.probe("assert '8.9' in vllm.architectures()")

        result = find_cause(comparison(repo, probe=str(probe), confidence=0.8), context())

        assert causes(result) == [("build_env", "TORCH_CUDA_ARCH_LIST", None, "8.0 9.0+PTX")]
        assert len(lab.compiles) == 2
        assert {run.built_from for run in result.runs} == {"source"}
        assert "vLLM (0.6.1 against 0.6.2); CUDA_VISIBLE_DEVICES" in result.checks[-1].detail


def test_a_pin_on_the_commits_own_torch_does_not_rule_out_wheels(tmp_path):
    request = comparison(fake_vllm.history(tmp_path / "vllm", 1), command=("true",))
    with open_parts(request, context(), ["HEAD"]) as parts:
        commit = parts.variant(parts.commits[0])
    for versions, kept in ((("2.4.0", "2.4.0"), False), (("2.4.0", "2.5.1"), True), (("2.5.1", "2.5.1"), True)):
        sides = [Side(Path("side"), "yaml", {("packages", "torch"): f"torch=={version}"}) for version in versions]
        fit(*sides, commit, parts.builds, None)
        assert [bool(side.settings) for side in sides] == [kept, kept]


@pytest.mark.real_index
@pytest.mark.skipif(
    os.environ.get("BISECTBOT_TEST_INDEX") != "1", reason="opt-in: set BISECTBOT_TEST_INDEX=1 to install packages"
)
def test_the_real_release_that_broke_an_unchanged_program(tmp_path):
    repo = Repo(tmp_path / "repo")
    repo.commit({"greet.py": (EXAMPLE / "greet.py").read_text()})
    repo.save()
    for side in ("good", "bad"):
        shutil.copy(EXAMPLE / f"{side}.txt", side)

    result = find_cause(comparison(repo, command=("python", "greet.py")), context())

    assert causes(result) == [("packages", "markupsafe", "2.0.1", "2.1.0")]
    assert "soft_unicode" in result.failure
