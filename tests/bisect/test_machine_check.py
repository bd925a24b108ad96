"""A log that blames the machine is checked, and a machine that is at fault gives no verdict."""

import json

import pytest

from support import fake_gpus
from support.command import bisectbot, script, search
from support.repositories import line

NO_ROOM = "OSError: [Errno 28] No space left on device: '/dev/shm/psm_1'"
NO_HOST = "fatal: unable to access 'https://gone.invalid/x/': Could not resolve host: gone.invalid"
KILLED = "g++: fatal error: Killed signal terminated program cc1plus"
NO_MEMORY = "torch.OutOfMemoryError: CUDA out of memory. GPU 0 has a total capacity of 78.12 GiB"


@pytest.fixture
def run(tmp_path):
    """Searches 6 commits for a bug at 5. The build or the probe complains and fails where `when` holds."""
    repo = line(tmp_path / "repo", 6)

    def run(complaint, when, in_the_build=False, *flags):
        step = f'n=$(cat n) HERE="{tmp_path}"; if {when}; then echo "{complaint}"; exit 1; fi'
        config = {"build": {"command": step}} if in_the_build else {}
        (tmp_path / "bisectbot.yaml").write_text(json.dumps(config))
        probe = script(tmp_path / "probe.sh", f"{'' if in_the_build else step}\n[ $(cat n) -lt 5 ] || exit 9")
        done = bisectbot(*search(repo, "--probe", probe, *flags))
        return done.json | {"status": done.status, "named": done.json.get("culprit") == repo[5]}

    return run


@pytest.mark.slow
@pytest.mark.parametrize(("complaint", "in_the_build"), [(NO_ROOM, False), (NO_HOST, True), (KILLED, True)])
def test_one_commit_s_complaint_makes_only_it_untestable(run, complaint, in_the_build):
    result = run(complaint, "[ $n = 2 -o $n = 3 ]", in_the_build, "--any-failure")
    assert result["named"]
    assert complaint in result["untestable"][0]["reason"]


@pytest.mark.slow
@pytest.mark.parametrize(("complaint", "in_the_build"), [(NO_ROOM, False), (NO_HOST, True)])
def test_a_fault_that_reaches_the_good_end_too_stops_the_search(run, tmp_path, complaint, in_the_build):
    when = '[ $n = 4 ] && mkdir "$HERE/began" 2> /dev/null && touch "$HERE/down"; [ -e "$HERE/down" ]'
    stopped = run(complaint, when, in_the_build)
    assert (stopped["status"], complaint in stopped["error"]) == (3, True)
    (tmp_path / "down").unlink()

    result = run(complaint, when, in_the_build)
    assert (result["named"], result["untestable"]) == (True, [])


@pytest.mark.slow
def test_a_fault_that_has_passed_is_not_held_against_the_commit(run):
    assert run(NO_HOST, '[ $n = 4 ] && mkdir "$HERE/once"', True)["named"]


@pytest.mark.slow
def test_a_complaint_that_did_not_end_the_run_is_no_claim(run):
    assert run("KeyError: 'a'", f'echo "{NO_ROOM}" | sed s/^/WARNING\\ /; [ $n -ge 5 ]')["named"]


@pytest.mark.parametrize(
    ("complaint", "says"),
    [
        ("RuntimeError: CUDA error: the provided PTX was compiled with an unsupported toolchain.", "driver"),
        ("cuModuleLoad gave CUDA_ERROR_UNSUPPORTED_PTX_VERSION", "driver"),
        ("ValueError: Free memory on device (2.1/79.1 GiB) on startup is less than desired", "Another program"),
    ],
)
def test_the_machine_s_lack_is_never_a_verdict(run, complaint, says):
    result = run(complaint, "[ $n -ge 3 ]")
    assert (result["status"], says in result["error"]) == (3, True)


@pytest.mark.slow
def test_running_out_of_gpu_memory_is_a_bug_only_on_a_gpu_that_is_ours(run, tmp_path, monkeypatch):
    gpus = fake_gpus.install(tmp_path / "bin", monkeypatch, "9.0")
    assert run(NO_MEMORY, "[ $n -ge 5 ]")["named"]
    gpus.set("9.0", free_mib=9000)
    result = run(NO_MEMORY, "[ $n -ge 5 ]", False, "--fresh")
    assert (result["status"], "Another program" in result["error"]) == (3, True)


def test_a_build_command_s_verdicts_hold_for_one_gpu(run, tmp_path, monkeypatch):
    gpus = fake_gpus.install(tmp_path / "bin", monkeypatch, "9.0")
    first = run("", "false", True, "--max-runs", "1")
    gpus.set("8.0")
    assert run("", "false", True, "--max-runs", "1")["id"] != first["id"]
