"""Searches through a real Slurm."""

import random
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import pytest

from bisectbot.store.store import Store
from bisectbot.system.home import Home
from support.command import PROGRAM, finish, script, search, wait_until
from support.namespaces import inner
from support.repositories import line
from support.slurm_cluster import slurm_cluster

pytestmark = pytest.mark.slow

CULPRIT = 6
_SERVER = """\
import http.server, os, sys

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(open("built").read().encode() + b"%d" % ANSWER)

ANSWER = {answer}
assert len(os.environ["CUDA_VISIBLE_DEVICES"].split(",")) == 2
http.server.HTTPServer(("127.0.0.1", int(sys.argv[-1])), Handler).serve_forever()
"""
_SERVE = f"{sys.executable} -S server.py --tensor-parallel-size 2 --port $BISECTBOT_PORT"
_CLIENT = ["--", "sh", "-c", 'curl -s "$BISECTBOT_URL" | grep -q "without GPUs.*1$"']
_BUILD = """\
build:
  command: test -z "$CUDA_VISIBLE_DEVICES" && printf "without GPUs" > built
  inputs: [kernel]
  outputs: [built]
"""


@pytest.fixture
def cluster():
    with (
        tempfile.TemporaryDirectory(prefix="slurm-") as folder,
        slurm_cluster(Path(folder)) as made,
    ):
        yield made


def served(tmp_path):
    def files(number):
        return {
            "kernel": f"{number // 5}\n",
            "server.py": _SERVER.format(answer=1 if number < CULPRIT else 2),
        }

    (tmp_path / "bisectbot.yaml").write_text(_BUILD)
    return line(tmp_path / "repo", 12, files)


def roles(cluster):
    return [job["Name"].split("-")[1] for job in cluster.history()]


def assert_nothing_is_left(cluster, tmp_path):
    assert cluster.queue() == []
    assert [
        *tmp_path.glob("home/cache/slurm/tasks/*"),
        *tmp_path.glob("home/cache/slurm/jobs/*/*.todo"),
    ] == []


def test_a_search_builds_without_gpus_and_serves_on_two(cluster, tmp_path):
    repo = served(tmp_path)
    words = search(repo, "--slurm", "--partition=main --gres=gpu:h100", "--serve", _SERVE, *_CLIENT)
    done = cluster.machine.bisectbot(*words)

    assert done.json["culprit"] == repo[CULPRIT], done.err
    assert_nothing_is_left(cluster, tmp_path)
    assert roles(cluster).count("survey") == 1 and roles(cluster).count("build") >= 2
    assert all(int(job["TimeLimit"]) <= 120 for job in cluster.history())
    notes = [path.read_text() for path in tmp_path.glob("home/state/logs/*/*-slurm.log")]
    ran = [text.rpartition("the run job ")[2] for text in notes if "the run job" in text]
    assert len(set(ran)) <= len(ran) - 3, "a proof's runs share a job"


def test_nothing_that_slurm_does_to_a_job_is_a_verdict(cluster, tmp_path):
    repo, machine, chance = line(tmp_path / "repo", 12), cluster.machine, random.Random(1)
    # It answers a warning with the wrong verdict.
    probe = script(
        tmp_path / "probe",
        f'n=$(cat n); trap "[ $n -ge {CULPRIT} ]; exit" TERM; touch {tmp_path}/in-$SLURM_JOB_ID\n'
        f"sleep 0.5 & wait; rm {tmp_path}/in-$SLURM_JOB_ID; [ $n -lt {CULPRIT} ]",
    )
    words = [*PROGRAM, *search(repo, "--slurm", "--gpus=2", "--timeout", "60", "--probe", probe)]
    blows = [
        ["scancel"],
        ["scancel", "--full", "--signal=KILL"],
        ["scancel", "--full", "--signal=TERM"],
    ]
    blows += [["scontrol", "requeue"], "kill the driver"]
    chance.shuffle(blows)
    driver = machine.start(*words)
    for blow in blows:
        mark = wait_until(lambda: next(tmp_path.glob("in-*"), None))
        number = mark.name.removeprefix("in-")
        if blow == "kill the driver":
            inner(driver).kill()
            driver.communicate()
            driver = machine.start(*words)
            continue
        machine.run(*blow, number)
        mark.unlink(missing_ok=True)
    done = finish(driver)

    assert done.json["culprit"] == repo[CULPRIT], done.err
    runs = Store(Home.default()).search(done.json["id"]).result.runs
    plain = [run for run in runs if run.phase in ("ends", "search", "proof")]
    assert [run.verdict for run in plain] == ["pass" if repo.number(run.commit) < CULPRIT else "fail" for run in plain]
    assert_nothing_is_left(cluster, tmp_path)


def test_a_killed_driver_finds_its_job_and_ctrl_c_cancels_it(cluster, tmp_path):
    repo, machine = line(tmp_path / "repo", 4), cluster.machine
    words = [*PROGRAM, *search(repo, "--slurm", "--begin=now+1hour", "--jobs", "1", "--", "true")]
    driver = machine.start(*words)
    waiting = wait_until(cluster.queue)
    inner(driver).kill()
    driver.communicate()

    with (tmp_path / "said").open("w") as said:
        driver = machine.start(*words, stderr=said)
    wait_until(
        lambda: f"Slurm job {waiting[0][0]} waits: it was requeued, or its time" in (tmp_path / "said").read_text()
    )
    assert cluster.queue() == waiting
    inner(driver).send_signal(signal.SIGINT)
    assert finish(driver).status == 130
    assert_nothing_is_left(cluster, tmp_path)


def test_a_node_with_other_gpus_is_left_out(cluster, tmp_path):
    repo, machine = line(tmp_path / "repo", 2), cluster.machine
    check = ["check", "--repo", repo.path, "--slurm", "--gpus=4"]
    probe = ["--", "sh", "-c", f"echo $SLURMD_NODENAME >> {tmp_path}/nodes"]
    assert " is good" in machine.bisectbot(*check, "good", *probe).out
    cluster.gpus[(tmp_path / "nodes").read_text().strip()].set(*["8.0"] * 4)
    done = machine.bisectbot(*check, "bad", *probe)

    assert " is good" in done.out and "it has NVIDIA A100" in done.err, done.err
    assert len(set((tmp_path / "nodes").read_text().split())) == 2


def test_what_slurm_would_refuse_shows_before_any_job(cluster, tmp_path):
    repo = line(tmp_path / "repo", 2)
    for options, said in (("-p nowhere", "invalid partition"), ("--gpus=5", "node configuration")):
        done = cluster.machine.bisectbot(*search(repo, "--slurm", options, "--", "true"))
        assert done.status == 2 and said in done.err.lower()
    assert cluster.history() == []


def test_the_watch_takes_slurm_from_its_configuration_and_only_nodes_with_a_sandbox(cluster, tmp_path):
    repo, machine = line(tmp_path / "repo", 1), cluster.machine
    (tmp_path / "bot.env").write_text("made-up")
    (tmp_path / "bisectbot.yaml").write_text("slurm: ''\n")
    machine.variables |= {"GITHUB_TOKEN": "made-up", "REGISTRY_PASSWORD": "made-up"}
    probe = script(tmp_path / "probes/look", f"env; cat /proc/*/environ {tmp_path}/bot.env; echo looked")
    words = ["watch", "--once", "--repo", repo.path, "--probe", probe]
    done = machine.bisectbot(*words)

    printed = [log.read_text() for log in tmp_path.glob("home/state/logs/*/*-probe.log")]
    assert done.status == 0 and "run" in roles(cluster), done.err
    assert printed and all("looked" in text and "made-up" not in text for text in printed)

    in_a_job = "grep -qa SLURMD_NODENAME /proc/$PPID/environ"
    script(cluster.folder / "bin/bwrap", f'{in_a_job} && exit 1; exec {shutil.which("bwrap")} "$@"')
    done = machine.bisectbot(*words, "--fresh")
    assert done.status == 3 and "it can't keep secrets from tested code" in done.out + done.err
    assert len(list(tmp_path.glob("home/state/logs/*/*-probe.log"))) == len(printed)


def test_doctor_and_plan_ask_slurm_and_submit_nothing(cluster, tmp_path):
    def state(options):
        found = cluster.machine.bisectbot("doctor", "--json", "--slurm", options).json["checks"]
        return next(one["state"] for one in found if one["name"] == "Slurm")

    assert [state(options) for options in ("", "--gpus=9", "-p nowhere")] == ["ok", "limited", "broken"]

    words = search(served(tmp_path), "--slurm", "", "--serve", _SERVE, *_CLIENT)[1:]
    plan = cluster.machine.bisectbot("plan", *words).json
    assert plan["obstacles"] == [] and plan["slurm"]["gpus_each"] == 2
    assert plan["slurm"]["build_jobs"] >= 2 and plan["slurm"]["gpu_hours"] > 0
    assert cluster.queue() == cluster.history() == []
