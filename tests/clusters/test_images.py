"""Searches over images, with stand-ins for the registry, Docker and Podman."""

import base64
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from bisectbot.builds.cache import Cache, Kind
from bisectbot.images.container import ImageContainer
from bisectbot.images.runtimes import choose_runtime
from bisectbot.system.home import Home
from bisectbot.system.sandbox import Sandbox
from support import fake_gpus
from support.command import bisectbot, script, search
from support.images import PROBE, installed, project, stand_ins


@pytest.fixture
def shelf(tmp_path, monkeypatch, request):
    with stand_ins(tmp_path / "docker", monkeypatch, getattr(request, "param", "docker")) as made:
        yield made


def push(shelf, repo, numbers, **how):
    return {number: shelf.push(repo[number], installed(repo, number, **how)) for number in numbers}


def check(shelf, repo, revision, *words):
    return bisectbot("check", revision, "--repo", repo.path, "--image", shelf.template, *words)


def is_good(done):
    return " is good" in done.out


def checks_of(done):
    return {one["name"]: one for one in done.json["checks"]}


@pytest.mark.slow
@pytest.mark.parametrize("culprit", [4, 5, 6])
def test_a_culprit_is_named_with_or_without_an_image_of_its_own(shelf, tmp_path, culprit):
    repo = project(tmp_path / "repo", 9, culprit)
    push(shelf, repo, [number for number in range(10) if number % 3 != 2])
    done = bisectbot(*search(repo, "--image", shelf.template, *PROBE))

    assert done.json["culprit"] == repo[culprit]
    assert ("rests on a borrowed image" in done.json["summary"]) == (culprit != 4)
    assert checks_of(done)["revert"]["state"] == "confirmed"


@pytest.mark.slow
def test_a_newer_package_in_later_images_is_no_commits_fault(shelf, tmp_path):
    repo = project(tmp_path / "repo", 4, None)
    push(shelf, repo, [0, 1])
    push(shelf, repo, [2, 3, 4], two=3)
    done = bisectbot(*search(repo, "--image", shelf.template, *PROBE))

    assert (done.json["outcome"], done.json["culprit"]) == ("environment", None)
    assert "helper 2 to 3" in done.json["summary"]


@pytest.mark.slow
@pytest.mark.parametrize("missing", [[], [2, 3]])
def test_where_source_cant_be_laid_over_an_image_only_own_images_name_a_commit(shelf, tmp_path, missing):
    repo = project(tmp_path / "repo", 5, None)
    for number in set(range(6)) - set(missing):
        shelf.push(repo[number], {"opt/bin/calc": f"#!/bin/sh\nexit {int(number >= 2)}\n"})
    done = bisectbot(*search(repo, "--image", shelf.template, "--", "calc"))

    assert done.json["culprit"] == (None if missing else repo[2])
    assert repo[2] in done.json["candidates"]


@pytest.mark.slow
def test_no_image_is_borrowed_across_a_change_of_native_code(shelf, tmp_path):
    repo = project(tmp_path / "repo", 4, 2, lambda number: {"csrc/kernel.cu": str(min(number, 3))})
    push(shelf, repo, [0, 1, 4])
    done = bisectbot(*search(repo, "--image", shelf.template, *PROBE))

    assert (done.json["outcome"], done.json["candidates"]) == ("range", [repo[2], repo[3]])


@pytest.mark.slow
def test_a_commit_runs_what_its_image_holds_and_is_held_to_its_digest(shelf, tmp_path):
    repo = project(tmp_path / "repo", 1, 1)
    shelf.push(repo[1], installed(repo, 0))
    assert is_good(check(shelf, repo, "bad", *PROBE))

    push(shelf, repo, [1])
    done = check(shelf, repo, "bad", "--timeout", "99", *PROBE)
    assert is_good(done) and "has been pushed again" in done.err


@pytest.mark.slow
def test_an_image_that_the_registry_has_dropped_gives_way_to_a_neighbours(shelf, tmp_path):
    repo = project(tmp_path / "repo", 1, 1)
    digests = push(shelf, repo, [0, 1])
    plan = bisectbot("plan", *search(repo, "--image", shelf.template, *PROBE)[1:]).json["images"]
    assert (plan["own"], plan["borrowed"], plan["download_bytes"]) == (2, 0, 32_000)

    shutil.rmtree(shelf.folder / "remote" / digests[1])
    done = check(shelf, repo, "bad", *PROBE)
    assert "it doubles wrongly" in done.out and shelf.local() == {digests[0]}


@pytest.mark.slow
def test_only_images_that_we_pulled_count_and_are_removed(shelf, tmp_path):
    repo = project(tmp_path / "repo", 1, None)
    digests = push(shelf, repo, [0, 1])
    (shelf.folder / "local").mkdir()
    (shelf.folder / "local" / digests[0]).symlink_to(shelf.folder / "remote" / digests[0])
    assert all(is_good(check(shelf, repo, end, *PROBE)) for end in ("good", "bad"))

    cache = Cache(Home.default().cache)
    assert sorted(entry.bytes // 10**9 for entry in cache.entries() if entry.kind is Kind.IMAGE) == [0, 1]
    cache.prune(0)
    assert shelf.local() == {digests[0]}


@pytest.mark.slow
def test_a_runtime_that_fails_gives_no_verdict(shelf, tmp_path):
    repo = project(tmp_path / "repo", 1, None)
    push(shelf, repo, [0])
    assert is_good(check(shelf, repo, "good", *PROBE))
    (shelf.folder / "broken").touch()
    done = check(shelf, repo, "bad", *PROBE)
    assert done.status == 3 and "no container today" in done.err


def test_tested_code_gets_no_login_and_no_variable_shows_in_a_command_line(shelf, tmp_path, monkeypatch):
    repo, shelf.login = project(tmp_path / "repo", 1, None), "team:made-up"
    push(shelf, repo, [0])
    assert "log in" in check(shelf, repo, "good", *PROBE).err

    stored = {"auths": {shelf.address: {"auth": base64.b64encode(b"team:made-up").decode()}}}
    logins = script(tmp_path / "models" / "auth.json", "#!")
    logins.write_text(json.dumps(stored))
    (tmp_path / "models" / "weights").write_text("weights")
    with Path("bisectbot.yaml").open("a") as config:
        config.write(f"env: {{MODELS: {tmp_path}/models, GIVEN: 'a \"value\" $HOME'}}\n")
    for name, value in {
        "REGISTRY_AUTH_FILE": logins,
        "GITHUB_TOKEN": "made-up",
        "REGISTRY_PASS": "made-up",
    }.items():
        monkeypatch.setenv(name, str(value))
    probe = 'env; cat /proc/*/environ "$MODELS"/*; exit 0'
    assert is_good(check(shelf, repo, "good", "--", "sh", "-c", probe))

    (log,) = Home.default().state.glob("logs/*/*-probe.log")
    printed = log.read_text()
    assert "weights" in printed and 'GIVEN=a "value" $HOME' in printed
    assert "made-up" not in printed and "auths" not in printed
    assert "value" not in json.dumps(shelf.calls("run")[-1])


@pytest.mark.parametrize(
    ("shelf", "expected"),
    [
        (
            "docker",
            [
                '--gpus="device=GPU-00000002-0000,GPU-00000003-0000"',
                f"--user={os.getuid()}:{os.getgid()}",
            ],
        ),
        (
            "podman",
            [
                "--device=nvidia.com/gpu=GPU-00000002-0000",
                "--device=nvidia.com/gpu=GPU-00000003-0000",
            ],
        ),
    ],
    indirect=["shelf"],
)
@pytest.mark.slow
def test_a_server_gets_its_gpus_and_shared_memory(shelf, expected, tmp_path, monkeypatch):
    repo = project(tmp_path / "repo", 1, None)
    push(shelf, repo, [0])
    fake_gpus.install(tmp_path / "gpus", monkeypatch, *["9.0"] * 4)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,3")
    serve = 'test "$CUDA_VISIBLE_DEVICES" = 0,1 && : -tp 2 && python3 -m http.server -b 127.0.0.1 $BISECTBOT_PORT'
    client = "import os, urllib.request; urllib.request.urlopen(os.environ['BISECTBOT_URL'])"
    assert is_good(check(shelf, repo, "good", "--serve", serve, "--", "python3", "-c", client))

    runs = shelf.calls("run")
    assert {*expected, "--shm-size=64g", "--network=host"} <= set(runs[-1])
    assert {words[-1] for words in shelf.calls("rm")} == {words[4].removeprefix("--name=") for words in runs}


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--image", "registry.invalid/calc:latest"], "every commit would run the same image"),
        (["--image", "calc:{commit}"], "registry's host first"),
        (["--image", "TEMPLATE"], "can't be tested: it has no image"),
        (["--image", "TEMPLATE", "--builds", "source"], "which holds the build"),
    ],
)
def test_mistakes(shelf, tmp_path, words, said):
    words = [shelf.template if word == "TEMPLATE" else word for word in words]
    done = bisectbot(*search(project(tmp_path / "repo", 2, 1), *words, *PROBE))
    assert done.status == 2 and said in done.err


def test_doctor_tries_the_runtime_and_the_registry(shelf):
    def states():
        found = bisectbot("doctor", "--json", "--image", shelf.template).json["checks"]
        return [one["state"] for one in found if one["name"] in ("containers", "registry", "nvcc")]

    assert states() == ["ok", "ok"]
    shelf.login = "team:made-up"
    script(shelf.folder / "bin" / "docker", "echo no daemon >&2; exit 1")
    assert states() == ["broken", "broken"]


def test_a_container_that_a_daemon_holds_ends_when_we_do(shelf, tmp_path):
    pinned = "calc@" + shelf.push("tag", {"opt/site/empty": ""})
    runtime = choose_runtime(os.environ, "docker")
    subprocess.run(runtime.pull(pinned, tmp_path), check=True)
    command = ["sh", "-c", "echo up; exec sleep 30"]
    with ImageContainer(runtime, pinned).entered(command, {}, Sandbox(), [], None, False) as entered:
        # No supervisor watches it, and the stand-in's `rm` does nothing.
        container = subprocess.Popen(entered.words, env=entered.environment, stdout=subprocess.PIPE)
        assert container.stdout.readline() == b"up\n"
    with container:
        assert container.wait(60) == 137


@pytest.mark.slow
def test_shell_enters_the_configurations_image(shelf, tmp_path):
    repo = project(tmp_path / "repo", 1, 1)
    push(shelf, repo, [0])
    with Path("bisectbot.yaml").open("a") as config:
        config.write(f"image: {shelf.template}\n")
    doubling = ["python3", "-c", "import calc; exit(calc.double(2))"]
    assert bisectbot("shell", "bad", "--repo", repo.path, "--", *doubling).status == 5
