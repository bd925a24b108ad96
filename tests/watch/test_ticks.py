"""Ticks on real repositories, with real probes and builds."""

import re
import signal
import sys
from pathlib import Path

import pytest

from bisectbot.cli.watch import keep_ticking
from bisectbot.config.watch import Watch
from bisectbot.model.request import Setup
from bisectbot.watch.tick import Watcher
from support.command import finish, script, start, wait_until
from support.inside import context, in_process
from support.repositories import git
from support.watching import Branch

BUG, FIX = {"bug": "the cache is empty"}, {"bug": None}
GOOD, STILL_BAD = [("good", None)], [("still_bad", None)]


@pytest.fixture
def branch(tmp_path):
    return Branch(tmp_path)


def configure(text):
    Path("bisectbot.yaml").write_text(f"{text}\nsandbox: never")


def test_without_github_it_prints_the_news_once_and_status_shows_the_probe(branch, monkeypatch):
    branch.without_processes()
    assert branch.tick() == GOOD
    (culprit,) = branch.push(BUG)
    said = branch.command().out
    assert f"{culprit[:9]} is the first bad commit" in said
    assert "regressed" in said
    runs = branch.runs
    again = branch.command()
    assert again.status == 0
    assert "first bad commit" not in again.out
    assert branch.runs == runs

    assert f"since {culprit[:9]}: ValueError: the cache is empty" in in_process("status").out
    status = in_process("status", "--json").json
    (watched,), (search,) = status["watched"], status["searches"]
    assert (watched["probe"], watched["status"], len(watched["history"])) == ("probe.sh", "still_bad", 2)
    assert watched["findings"][0]["search"] == search["id"]


def test_one_build_serves_all_probes_even_if_it_fails(branch, tmp_path):
    configure(f"build: {{command: 'echo >> {tmp_path}/builds; test ! -f broken && touch out', outputs: out}}")
    branch.probes.append(branch.probe("second.sh"))
    assert branch.tick() == branch.tick() == GOOD * 2
    branch.push({"broken": "x"})
    assert branch.tick() == branch.tick() == [("untestable", None)] * 2
    assert (len((tmp_path / "builds").read_text()), len(branch.runs)) == (2, 6)


def test_force_pushes(branch, monkeypatch):
    branch.without_processes()
    base = branch.head
    branch.push({}, {})
    assert branch.tick() == GOOD
    culprit, _ = branch.push(BUG, {}, onto=base)
    assert branch.tick() == [("regressed", culprit)]
    branch.push({}, BUG, onto=base)
    assert branch.tick() == STILL_BAD
    git(branch.repo.path, "reset", "--hard", base)
    assert branch.tick() == [("fixed", None)]


@pytest.mark.slow
def test_a_new_failure_on_a_bad_probe_gets_its_own_culprit(branch, monkeypatch):
    branch.without_processes("early", "late")
    branch.tick()
    branch.push({"late": "late"})
    branch.tick()
    second, _ = branch.push({"early": "early"}, {})
    (check,) = branch.command("--json").json["checks"]
    assert (check["status"], check["result"]["culprit"]) == ("regressed", second)
    assert (check["result"]["checks"][-1]["name"], check["result"]["checks"][-1]["state"]) == (
        "hidden failure",
        "confirmed",
    )
    assert "--tolerate 'ValueError: late'" in check["result"]["command"]


@pytest.mark.slow
def test_the_commit_that_uncovers_a_hidden_failure_is_not_blamed_for_it(branch, monkeypatch):
    branch.without_processes("early", "late")
    branch.tick()
    branch.push({"early": "early"})
    branch.tick()
    hidden, uncovers = branch.push({"late": "late"}, {"early": None})
    (check,) = branch.command("--json").json["checks"]
    assert (check["status"], check["result"]["culprit"]) == ("regressed", hidden)
    assert check["result"]["patches"] == [uncovers]


@pytest.mark.slow
def test_a_configured_metric_a_new_driver_and_a_crash(branch, tmp_path, monkeypatch):
    header = "#!/bin/sh\n# --- probe\n# metric: score\n# params: {scale: 1}\n# ---\n"
    text = f'echo "score: $(( $(cat speed) * BISECTBOT_PARAM_SCALE / $(cat {tmp_path}/driver) ))"; test ! -f bug'
    script(tmp_path / "settings" / "speed.sh", header + text)
    script(tmp_path / "bin" / "nvidia-smi", f'echo "0, GPU-1, Made-up GPU, 9.0, 1000, $(cat {tmp_path}/driver).0"')
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    (tmp_path / "driver").write_text("1")
    (tmp_path / "settings" / "w.yaml").write_text(
        "sandbox: never\nwatch:\n  probes:\n  - {probe: speed.sh, params: {scale: 4}}"
    )
    branch.probes, branch.flags = [], ["--config", "settings/w.yaml", "--confidence", "0.9"]
    branch.push({"speed": "100"})
    assert branch.tick() == GOOD

    (tmp_path / "driver").write_text("2")
    assert branch.tick() == GOOD
    assert in_process("status", "--json").json["watched"][0]["baseline"]["value"] == 200
    (slower,) = branch.push({"speed": "80"})
    assert branch.tick() == [("regressed", slower)]
    (crash,) = branch.push(BUG)
    assert branch.tick() == [("regressed", crash)]


def test_a_probe_that_lacks_a_gpu_does_not_stop_the_others(branch, tmp_path):
    script(tmp_path / "gpu.sh", "#!/bin/sh\n# --- probe\n# needs: {gpus: 1}\n# ---\n")
    branch.probes.insert(0, "gpu.sh")
    done = branch.command("--json")
    assert (done.status, [check["status"] for check in done.json["checks"]]) == (3, ["untestable", "good"])
    assert "needs 1 GPU" in done.json["error"]


def test_fresh_forgets(branch, monkeypatch):
    branch.without_processes()
    branch.push(BUG)
    assert branch.tick() + branch.tick() == [("bad_from_start", None), *STILL_BAD]
    assert branch.tick("--fresh") == [("bad_from_start", None)]


@pytest.mark.slow
def test_overlapping_ticks_test_a_head_once_and_an_interrupted_one_is_finished_first(branch, tmp_path):
    gate, probe = tmp_path / "gate", tmp_path / "probe.sh"
    script(probe, probe.read_text().replace("\nif", f"\nwhile [ -f {gate} ]; do sleep 0.1; done\nif"))
    branch.flags = ["--confidence", "0.9"]
    branch.tick()
    (culprit,) = branch.push(BUG)
    gate.touch()
    first = start(*branch.words("--json"))
    wait_until(lambda: culprit in branch.runs)
    branch.push({})
    second = start(*branch.words("--json"))
    assert "Another tick" in second.stderr.readline()
    first.send_signal(signal.SIGTERM)
    assert finish(first).status == 130
    gate.unlink()
    (check,) = finish(second).json["checks"]
    assert (check["status"], check["result"]["culprit"], check["result"]["bad"]) == ("regressed", culprit, culprit)
    assert branch.runs[-1] == branch.head


def test_the_loop_outlives_a_lost_repository(branch, capsys):
    path, slept = branch.repo.path, []
    nights = [lambda: path.rename("away"), lambda: (Path("away").rename(path), branch.push({})), sys.exit]
    watch = Watch(repo=str(path), probes=branch.probes)

    def tick(first):
        return Watcher(watch, Setup(probe="probe.sh"), context()).tick().exit_status

    def sleep(seconds):
        slept.append(seconds)
        nights.pop(0)()

    with pytest.raises(SystemExit):
        keep_ticking(tick, 60, lambda: sum(slept), sleep)
    assert (len(set(branch.runs)), slept) == (2, [60, 60, 60])
    assert "neither a folder nor a URL" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("settings", "words", "message"),
    [
        ("", [], "Give a probe to watch"),
        ("", ["--probe", "probe.sh", "--probe", "nothing"], "nothing"),
        ("", ["--probe", "probe.sh", "--branch", "mian"], "Did you mean 'main'"),
        ("", ["--probe", "probe.sh", "--interval", "soon"], "isn't a time"),
        ("", ["--probe", "probe.sh", "--github", "just-a-name"], "OWNER/REPO"),
        ("", ["--probe", "probe.sh", "--github", "some/one"], "GITHUB_TOKEN"),
        ("watch: {probes: [probe.sh, probe.sh]}", [], "watched twice"),
        ("watch: {probes: [{probe: probe.sh, min_step: 5}]}", [], "line 1.*such as 5%"),
        ("watch: {probes: [{probe: probe.sh, metrik: x}]}", [], "Did you mean 'metric'"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_run(branch, monkeypatch, settings, words, message):
    monkeypatch.setenv("GITHUB_API_URL", "http://127.0.0.1:9")  # never asked
    configure(settings)
    done = in_process("watch", "--once", "--repo", branch.repo.path, *words)
    assert (done.status, branch.runs) == (2, [])
    assert re.search(message, done.err)
