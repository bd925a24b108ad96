"""Stopping a search in every way, and going on."""

import json
import os
import shlex
import shutil
import signal
import subprocess

import psutil
import pytest

from bisectbot.commands.run import bisect
from bisectbot.model.observations import Observation
from bisectbot.model.request import Request
from support.command import PROGRAM, bisectbot, finish, script, search, start, wait_until
from support.inside import context
from support.pretending import PASS, Pretend
from support.repositories import line


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def stalling(tmp_path, when):
    """Shell text that, once, leaves a worker in a session of its own and waits for ever."""
    return f"""
if [ {when} ] && [ ! -e "{tmp_path}/worker" ]; then
  setsid sleep 600 & echo $! > "{tmp_path}/worker.part"; mv "{tmp_path}/worker.part" "{tmp_path}/worker"; sleep 600
fi
"""


def stop_when_stalled(process, tmp_path, how):
    worker = int(wait_until(lambda: (tmp_path / "worker").exists() and (tmp_path / "worker").read_text()))
    os.kill(process.pid, how)
    done = finish(process)
    wait_until(lambda: not alive(worker), 20)
    return done


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_search_stopped_in_a_probe_loses_only_that_run(tmp_path, how):
    repo, runs = line(tmp_path / "repo", 8), tmp_path / "runs"
    text = f'echo $BISECTBOT_COMMIT >> "{runs}"' + stalling(tmp_path, f'$(wc -l < "{runs}") = 5') + "[ $(cat n) -lt 6 ]"
    words = search(repo, "--timeout", 500, "--probe", script(tmp_path / "probe.sh", text))

    stopped = stop_when_stalled(start(*words), tmp_path, how)
    assert stopped.status == (-9 if how == signal.SIGKILL else 130)
    assert bisectbot("status", "--json").json["searches"][0]["state"] == "stopped"
    result = bisectbot(*words).json

    assert result["culprit"] == repo[6]
    assert len(runs.read_text().split()) == result["runs"] + 1


@pytest.mark.slow
def test_a_build_that_was_killed_is_never_used(tmp_path):
    repo = line(tmp_path / "repo", 4, lambda n: {"in": "bad" if n >= 3 else "good"})
    build = script(tmp_path / "build.sh", "echo half > out" + stalling(tmp_path, "$(cat in) = bad") + "cp in out")
    (tmp_path / "bisectbot.yaml").write_text(f"build: {{command: '{build}', inputs: [in], outputs: [out]}}")
    words = search(repo, "--", "sh", "-c", "! grep bad out")

    stop_when_stalled(start(*words), tmp_path, signal.SIGKILL)
    result = bisectbot(*words).json

    assert (result["culprit"], result["builds"]) == (repo[3], 4)  # the ends', and the culprit's and its parent's own


@pytest.mark.slow
def test_a_rerun_that_is_interrupted_keeps_the_stored_result(tmp_path):
    repo = line(tmp_path / "repo", 4)
    probe = script(tmp_path / "probe.sh", stalling(tmp_path, f"-e {tmp_path}/stall") + "[ $(cat n) -lt 3 ]")
    words = search(repo, "--timeout", 500, "--probe", probe)
    first = bisectbot(*words).json
    (tmp_path / "stall").touch()

    stop_when_stalled(start(*words, "--confidence", "0.999999"), tmp_path, signal.SIGINT)

    assert bisectbot("report", first["id"], "--json").json["culprit"] == repo[3]
    assert bisectbot("status", "--json").json["searches"][0]["state"] == "finished"


def test_a_raised_min_timeout_tries_again_what_timed_out(tmp_path):
    repo = line(tmp_path / "repo", 1)

    def outcome(least):
        runner = Pretend(lambda sha, _: PASS if sha == repo[0] else hang(sha, least) if least < 99 else PASS)
        request = Request(
            good="good", bad="bad", command=("true",), repo=str(repo.path), max_runs=3 if least < 99 else 99
        )
        return bisect(request, context({"min_timeout": least}, open_executor=runner))

    def hang(sha, seconds):
        return Observation(commit=sha, timed_out=True, seconds=seconds, probe_log="probe.log")

    assert outcome(20).failure.startswith("timed out")
    assert outcome(100).outcome == "not_reproduced"


def test_a_timeout_ends_the_probes_workers(tmp_path):
    repo = line(tmp_path / "repo", 1)
    probe = script(tmp_path / "probe.sh", stalling(tmp_path, "1"))

    done = bisectbot("check", "bad", "--repo", repo.path, "--probe", probe, "--timeout", 2, "--json")

    assert done.json["failure"].startswith("timed out after")
    assert not alive(int((tmp_path / "worker").read_text()))


@pytest.mark.slow
def test_verdicts_are_reused_only_for_the_same_question(tmp_path):
    repo, runs = line(tmp_path / "repo", 4), tmp_path / "runs"
    helper, config = tmp_path / "limit.py", tmp_path / "bisectbot.yaml"
    helper.write_text("FIRST = 2\n")
    probe = script(tmp_path / "probe.sh", f'echo >> "{runs}"; ! grep -q "FIRST = [0-$(cat n)]" "{helper}"')

    def culprit_and_new_runs(*flags):
        runs.write_text("")
        result = bisectbot(*search(repo, "--probe", probe, *flags)).json
        return result["culprit"] and repo.number(result["culprit"]), len(runs.read_text())

    def starts_again(*flags):
        return culprit_and_new_runs("--max-runs", 1, *flags) == (None, 1)

    assert culprit_and_new_runs()[0] == 2
    assert culprit_and_new_runs("--jobs", 2) == (2, 2)  # only the culprit and its parent
    assert starts_again("--set", "batch=2")
    config.write_text("env: {MODE: fast}")
    assert starts_again()
    config.write_text("build: {command: 'true'}")
    assert starts_again()
    config.write_text("")
    helper.write_text("FIRST = 3\n")
    assert culprit_and_new_runs()[0] == 3
    assert starts_again("--fresh")


def test_an_end_that_could_not_be_tested_is_tried_again(tmp_path):
    repo = line(tmp_path / "repo", 2)
    words = search(repo, "--", "sh", "-c", f'[ -e "{tmp_path}/mended" ] || exit 125; [ $(cat n) -lt 2 ]')

    assert bisectbot(*words).json["outcome"] == "inconclusive"
    (tmp_path / "mended").touch()

    assert bisectbot(*words).json["culprit"] == repo[2]


def test_the_time_budget_stops_a_running_probe(tmp_path):
    repo = line(tmp_path / "repo", 4)

    done = bisectbot(*search(repo, "--max-time", 1, "--", "sleep", "600"))

    assert (done.status, done.json["outcome"]) == (1, "inconclusive")
    assert "budget" in done.json["summary"]


@pytest.mark.slow
def test_a_disk_that_really_fills_up(tmp_path):
    small = tmp_path / "home"
    small.mkdir()
    namespace = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]
    mount = f'mount -t tmpfs -o size=8m tmpfs "{small}"'
    if not shutil.which("unshare") or subprocess.run([*namespace, mount], capture_output=True).returncode:
        pytest.skip("mounting a small disk needs a user namespace")
    repo = line(tmp_path / "repo", 2)
    build = "head -c $(( $(cat n) * 9 ))000000 /dev/zero > out 2> /dev/null"
    (tmp_path / "bisectbot.yaml").write_text(f"build: {{command: '{build}', outputs: [out]}}")
    run = shlex.join(map(str, [*PROGRAM, *search(repo, "--", "grep", "0", "n")]))

    steps = f'{mount}; {run} > first || echo $? > status; mount -o remount,size=200m "{small}"; {run} > second'
    subprocess.run([*namespace, steps], check=True, capture_output=True)

    assert (tmp_path / "status").read_text() == "3\n"
    assert "full" in (tmp_path / "first").read_text()
    assert json.loads((tmp_path / "second").read_text())["culprit"] == repo[1]
