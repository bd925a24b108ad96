"""Each lack is named, with its cure."""

import os
import shutil

import pytest

from bisectbot.commands.doctor.token import examine_token
from support import fake_gpus
from support.command import bisectbot
from support.github_stand_in import StandIn


def findings(done):
    return {check["name"]: check for check in done.json["checks"]}


def test_a_bare_machine(tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "git").symlink_to(shutil.which("git"))

    done = bisectbot("doctor", "--json", env=os.environ | {"PATH": str(tmp_path / "bin")})

    found = findings(done)
    assert (done.status, found["git"]["state"], found["uv"]["state"]) == (0, "ok", "ok")
    for name, package in {"compiler": "g++", "ccache": "ccache", "sandbox": "bubblewrap"}.items():
        assert found[name]["fix"].endswith(f"install {package}")
    assert all(check["fix"] for check in found.values() if check["state"] != "ok")


def test_a_sandbox_that_may_not_start(tmp_path):
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: Permission denied' >&2; exit 1\n")
    (tmp_path / "bwrap").chmod(0o755)

    found = findings(bisectbot("doctor", "--json", env=os.environ | {"PATH": str(tmp_path)}))["sandbox"]

    assert "refuse to run" in found["detail"] and "AppArmor" in found["fix"] and "container" in found["fix"]


def test_what_stops_every_search_is_exit_3(tmp_path):
    (tmp_path / "home").write_text("a file")

    done = bisectbot("doctor", "--json", env=os.environ | {"PATH": str(tmp_path)})

    assert done.status == 3
    assert {name for name, check in findings(done).items() if check["state"] == "broken"} == {"git", "disk"}


@pytest.mark.slow
def test_an_nvcc_that_is_newer_than_the_driver(tmp_path, monkeypatch):
    fake_gpus.install(tmp_path / "bin", monkeypatch).set("9.0", driver="550.54.15")
    monkeypatch.setenv("CUDA_HOME", str(fake_gpus.toolkit(tmp_path / "cuda", "13.0")))

    shown = bisectbot("doctor").out

    assert "H100 (compute capability 9.0" in shown
    assert "CUDA 13.0 needs driver 580, and this one is 550.54.15" in shown


@pytest.fixture
def github(monkeypatch):
    stand_in = StandIn()
    monkeypatch.setenv("GITHUB_API_URL", stand_in.url)
    monkeypatch.setenv("GITHUB_TOKEN", "the-bots-token")
    yield stand_in
    stand_in.stop()


def test_a_token_is_tried_and_its_refusals_are_named(github, monkeypatch):
    assert examine_token(github.name).state == "ok"

    github.fail("repos/get-collaborator-permission-level", 403)
    assert "may lack a permission" in examine_token(github.name).detail

    github.fail("issues/create", 403, message="Resource not accessible by personal access token")
    assert "can't post replies" in examine_token(github.name).detail

    old_name = github.name
    github.rename("new/name")
    assert examine_token(old_name).state == "ok" and github.count("issues/create", 422) == 2 and not github.issues

    monkeypatch.setenv("GITHUB_TOKEN", "another")
    assert "has expired, or is wrong" in examine_token(github.name).detail
