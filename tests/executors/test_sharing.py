"""Jobs on one machine: their GPUs, and the quiet that a timing probe needs."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from bisectbot.errors import Cancelled, MachineFault
from bisectbot.system.gpus import visible_gpus
from support import fake_gpus
from support.benches import Bench, search_in_process
from support.command import bisectbot, script, search, wait_until
from support.fake_vllm import history, machine, own_environment
from support.repositories import line

# Each probe says that it has begun, and goes on until it is released.
WAITS = 'echo $CUDA_VISIBLE_DEVICES; touch "$HERE/in-$(cat n)"; until [ -e "$HERE/go" ]; do sleep 0.1; done'


@pytest.fixture
def gpus(tmp_path, monkeypatch):
    monkeypatch.setenv("HERE", str(tmp_path))
    return fake_gpus.install(tmp_path / "bin", monkeypatch, "9.0", "8.0", "9.0")


@pytest.fixture
def repo(tmp_path):
    return line(tmp_path / "project", 3)


@pytest.fixture
def probe(tmp_path):
    return lambda header, body: script(tmp_path / "probe", f"#!/bin/sh\n# --- probe\n# {header}\n# ---\n{body}\n")


@pytest.fixture
def pool(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        yield pool
        (tmp_path / "go").touch()


@pytest.mark.parametrize(
    ("visible", "indices"),
    [(None, "012"), ("", ""), ("2, 0", "20"), ("1,7,0", "1"), ("-1", ""), ("0,0", "0"), ("GPU-00000002", "2")],
)
def test_cuda_visible_devices_is_read_as_cuda_reads_it(gpus, monkeypatch, visible, indices):
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert "".join(gpu.index for gpu in visible_gpus()) == indices


def test_a_mig_slice_is_a_gpu_of_its_own_kind(gpus, tmp_path):
    listing = "GPU 1: NVIDIA A100 (UUID: GPU-00000001-0000)\n  MIG 3g.40gb     Device  0: (UUID: MIG-abc)"
    script(tmp_path / "bin" / "nvidia-smi", f"if [ $1 = -L ]; then echo '{listing}'; else cat {gpus.table}; fi")
    (gpu,) = visible_gpus("MIG-abc")
    assert (gpu.index, gpu.name, str(gpu.capability), gpu.free_gb) == ("MIG-abc", "NVIDIA A100 MIG 3g.40gb", "8.0", 40)


def test_each_job_has_its_own_gpu_of_one_kind_and_the_next_one_waits(gpus, repo, probe, pool, tmp_path):
    bench = Bench(repo, probe("needs: {gpus: 1}", WAITS), jobs=3)
    first = [pool.submit(bench.says, number) for number in (0, 1)]
    wait_until(lambda: len(list(tmp_path.glob("in-*"))) == 2)
    another_search = Bench(repo, bench.setup.probe, jobs=2)
    third = pool.submit(another_search.says, 2)
    wait_until(lambda: "waiting for a GPU" in another_search.doings)
    assert not (tmp_path / "in-2").exists()
    (tmp_path / "go").touch()
    assert {job.result() for job in first} == {"0", "2"} and third.result() in ("0", "2")
    assert {bench.says(3), bench.says(3)} == {"0", "2"}  # or one bad card could pass for a bad commit


def test_which_gpus_a_probe_is_given(gpus, repo, probe):
    def given(header, config=None, **flags):
        return Bench(repo, probe(header, "echo ${CUDA_VISIBLE_DEVICES-all}"), config, **flags).says(0)

    assert given("needs: {gpus: 2}") == "0,2"
    assert given("needs: {gpus: 1, max_capability: 8.6}") == "1"
    assert given("needs: {gpus: 1}", {"env": {"CUDA_VISIBLE_DEVICES": "2"}}) == "2"
    assert given("summary: needs none") == "all"
    gpus.table.write_text(gpus.table.read_text().replace("80000", "2000", 1))
    assert given("needs: {gpus: 1}") == "2"  # someone else is using the first


def test_a_vllm_probe_that_declares_nothing_sees_only_the_gpus_that_it_was_built_for(tmp_path, monkeypatch):
    with machine(tmp_path, monkeypatch, gpus=("8.0", "9.0", "9.0")) as lab:
        body = "import os; print(vllm.architectures(), os.environ['CUDA_VISIBLE_DEVICES'])"
        setup = history(tmp_path / "vllm", 1), lab.probe(body), {"python": own_environment(tmp_path / "own")[0]}
        assert (Bench(*setup).says(0), Bench(*setup, jobs=2).says(0)) == ("9.0 1,2", "9.0 1")


@pytest.mark.parametrize(
    ("needs", "message"),
    [
        ("{gpus: 3}", "needs 3 GPUs"),
        ("{gpus: 1, capability: 10.0}", r"H100 has compute capability 9\.0"),
        ("{gpus: 1, memory_gb: 100}", r"has 83\.9 GB free"),
    ],
)
def test_a_machine_that_lacks_what_the_probe_needs_says_so(gpus, repo, probe, needs, message):
    with pytest.raises(MachineFault, match=message):
        Bench(repo, probe(f"needs: {needs}", ""))


@pytest.mark.parametrize("timing", [False, True])
def test_a_build_goes_on_during_a_probe_unless_that_is_timed(gpus, repo, probe, pool, tmp_path, timing):
    config = {"build": {"command": 'touch "$HERE/built-$(cat n)"'}}
    bench = Bench(repo, probe(f"{{needs: {{gpus: 1}}, timing: {timing}}}", WAITS), config, jobs=2)
    probing = pool.submit(bench.says, 0)
    wait_until((tmp_path / "in-0").exists)
    building = pool.submit(bench.test, 1, build_only=True)
    wait_until(lambda: building.done() or (timing and "waiting for a timing probe" in bench.doings))
    assert (tmp_path / "built-1").exists() != timing and not probing.done()
    (tmp_path / "go").touch()
    assert "build" in building.result().made


def test_a_timing_probe_waits_for_a_build_and_can_be_cancelled_meanwhile(gpus, repo, probe, pool, tmp_path):
    config = {"build": {"command": f"[ $(cat n) = 0 ] || {{ {WAITS}; }}"}}
    builder, timed = (Bench(repo, probe("timing: true", ""), config) for _ in range(2))
    pool.submit(builder.test, 1, build_only=True)
    wait_until((tmp_path / "in-1").exists)
    waiting = pool.submit(timed.test, 0)
    wait_until(lambda: "waiting for a quiet machine" in timed.doings)
    timed.cancel.set()
    assert isinstance(waiting.exception(), Cancelled) and "probing" not in timed.doings


@pytest.mark.slow
def test_a_lost_gpu_is_exit_3_and_no_verdict(gpus, repo, probe, tmp_path):
    lose = f'[ ! -e "$HERE/once" ] && [ $(cat n) = 1 ] && touch "$HERE/once" && : > "{gpus.table}" && exit 1'
    path = probe("needs: {gpus: 1}", f"{lose}\n[ $(cat n) -lt 2 ]")
    lost = bisectbot(*search(repo, "--probe", path))
    assert lost.status == 3 and "A GPU was lost" in lost.err
    gpus.set("9.0")
    result = search_in_process(repo, path, confidence=0.9)
    assert result.culprit == repo[2] and result.id in lost.err
    assert {run.verdict for run in result.runs if run.commit == repo[1]} == {"pass"}
