"""`--ray`, through the real command and a real cluster."""

import signal
import socket
import sys
import threading
from pathlib import Path
from types import ModuleType

import psutil
import pytest

from bisectbot.errors import MachineFault, Mistake
from bisectbot.executors.ray.joining import WithoutRaysMessages, join
from support import ray_cluster
from support.command import finish, script, search, wait_until
from support.repositories import line

HEADER = "#!/bin/sh\n# --- probe\n# needs: {gpus: 1}\n# ---\n"
# It stops in the search's middle while the gate is there, with a worker in a session of its own.
PROBE = """
echo "$NODE gpu=$CUDA_VISIBLE_DEVICES ray=$RAY_ADDRESS,$RAY_JOB_ID threads=$OMP_NUM_THREADS secret=$NODE_TOKEN"
if [ -e "$GATE" ] && [ $(cat n) != 0 ] && [ $(cat n) != 8 ]; then
  setsid sleep 600 &
  echo $NODE > "$GATE.new"; mv "$GATE.new" "$GATE.reached"
  sleep 600
fi
[ $(cat built) = 0 ]
"""


def sleepers(cluster):
    def is_ours(process):
        try:
            gate = str(cluster.folder / "gate")  # not HOME: each probe has its own
            return process.cmdline() == ["sleep", "600"] and process.environ()["GATE"] == gate
        except (psutil.Error, KeyError):
            return False

    return list(filter(is_ours, psutil.process_iter()))


def stop_at_the_gate(cluster, words):
    """The running command, and the node on which its probe waits."""
    gate, reached = cluster.folder / "gate", cluster.folder / "gate.reached"
    gate.touch()
    process = cluster.start(*words)
    try:
        wait_until(lambda: reached.exists() or process.poll() is not None, 300)
    except AssertionError:
        process.own().send_signal(signal.SIGABRT)  # it prints where each thread is
    assert reached.exists() and process.poll() is None, finish(process).err
    node = reached.read_text().strip()
    wait_until(lambda: len(sleepers(cluster)) == 2)
    reached.unlink()
    gate.unlink()
    return process, node


@pytest.mark.slow
def test_a_search_outlives_an_interruption_and_the_loss_of_a_node():
    with ray_cluster.cluster(head=["8.0"], one=["9.0"], two=["9.0"]) as cluster:
        repo = line(cluster.driver / "project", 8, lambda n: {"source": f"{int(n >= 5)}\n"})
        config = cluster.driver / "config.yaml"
        config.write_text(
            "build: {command: cp source built; echo built on $NODE, inputs: source, outputs: built}\n"
            f"env: {{GATE: {cluster.folder / 'gate'}}}\n"
        )
        probe = script(cluster.driver / "probe", HEADER + PROBE)
        words = search(repo, "--probe", probe, "--config", config, "--timeout", 300, "--ray", ray_cluster.ADDRESS)
        words = [*words, "--no-borrow"]

        for stop, status in ((signal.SIGINT, 130), (signal.SIGKILL, -9)):
            process, first_node = stop_at_the_gate(cluster, words)
            process.own().send_signal(stop)
            assert finish(process).status == status
            wait_until(lambda: not sleepers(cluster), 60)

        process, lost = stop_at_the_gate(cluster, words)
        cluster.kill(lost)
        done = finish(process)
        assert done.status == 0, done.err
        logs = {log.name: log.read_text() for log in sorted(Path(done.json["logs"]).iterdir())}

    assert (done.json["culprit"], done.json["untestable"]) == (repo[5], [])
    assert "Using 2 Ray nodes" in done.err and "it has Linux" in done.err and "A100" in done.err
    assert "going on after" in done.err and "It was lost" in done.err
    assert not [number for number in range(5) if f"{repo[number][:9]} fails" in done.err]
    # Each of the two builds is made once on the first node, and again only after that is lost.
    (other,) = {"one", "two"} - {lost}
    builders = [text.split()[-1] for name, text in logs.items() if name.endswith("build.log")]
    assert lost == first_node and builders[:4] == [lost, lost, other, other]
    assert builders[4:] in ([], [other], [other, other])  # the culprit and its parent, at exactly those commits
    probed = {row for name, text in logs.items() for row in text.splitlines() if "gpu=" in row}
    assert probed == {f"{node} gpu=0 ray=local, threads= secret=" for node in ("one", "two")}


@pytest.mark.slow
def test_env_keeps_one_actor_on_a_node_for_all_its_mixtures():
    with ray_cluster.cluster(head=[]) as cluster:
        repo, good, bad = line(cluster.driver / "project", 1), cluster.driver / "good", cluster.driver / "bad"
        good.write_text("{}")
        bad.write_text("env: {A: 1, B: 1, C: 1}")
        probe = "echo actors: $(grep -l '^ray::Node' /proc/[0-9]*/cmdline 2> /dev/null | wc -l); [ -z $B ]"
        words = ["env", "--rev", "bad", "--repo", repo.path, "--good", good, "--bad", bad, "--confidence", 0.8]
        result = finish(cluster.start(*words, "--ray", ray_cluster.ADDRESS, "--json", "--", "sh", "-c", probe)).json
        said = {log.read_text() for log in Path(result["logs"]).glob("*probe.log")}

    assert ([cause["name"] for cause in result["causes"]], said) == (["B"], {"actors: 1\n"})


def test_what_rays_threads_print_goes_to_standard_error(capsys):
    stdout = WithoutRaysMessages(sys.stdout)
    rays = threading.Thread(target=lambda: print("lost", file=stdout), name="ray_listen_error_messages")
    rays.start()
    rays.join()
    print("{}", file=stdout)

    assert tuple(capsys.readouterr()) == ("{}\n", "lost\n")


@pytest.mark.parametrize("address", ["local", "", "head", "http://head:8265", "head:99999"])
def test_what_is_no_clusters_address_is_a_mistake(address, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(Mistake, match="isn't a cluster's address"):
        join(address)


def test_it_says_when_ray_is_not_installed_or_nothing_answers(monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        monkeypatch.setitem(sys.modules, "ray", None)
        with pytest.raises(MachineFault, match=r"isn't installed\. Run: pip install"):
            join(address)
        monkeypatch.setitem(sys.modules, "ray", ModuleType("ray"))
        with pytest.raises(MachineFault, match=f"No Ray cluster answers at {address}"):
            join(address)
