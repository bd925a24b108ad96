"""Each probe, on a stand-in vLLM with planted faults."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from bisectbot import probekit
from bisectbot.logparse.metrics import readings_in
from bisectbot.logparse.output import errors_in
from bisectbot.probe.catalog import BUNDLED

COLLAPSE = "ProbeFailure: the output collapses to token 0, or its logits are NaN"
ILLEGAL_ACCESS = "RuntimeError: CUDA error: an illegal memory access was encountered"
NO_FP8 = "AssertionError: fp8e4nv isn't supported"


@pytest.mark.parametrize(
    ("probe", "stand_in", "evidence"),
    [
        ("fp8_zero", "", "14 outputs are sound, with _C.cutlass_scaled_mm"),
        ("preempt_illegal_access", "", "3 preemptions, with _vllm_fa2_C.varlen_fwd"),
        ("preempt_illegal_access", "v0", "3 preemptions"),
        ("preempt_illegal_access", "early-v1", "3 preemptions"),
        ("marlin_concurrent", "hopper", "with _C.marlin_gemm"),
        ("fp8_kv_first_request", "", "from a cache in fp8"),
    ],
)
def test_a_pass_shows_its_evidence(run_probe, probe, stand_in, evidence):
    ran = run_probe(probe, stand_in, requests=8)
    assert ran.status == 0, ran.output
    assert evidence in ran.output.partition("good: ")[2]


def test_a_probe_runs_on_a_vllm_from_before_plugins_and_platforms_that_know_the_cpu(run_probe, tmp_path):
    old = tmp_path / "old" / "vllm"
    shutil.copytree(Path(__file__).with_name("stand_in") / "vllm", old, ignore=shutil.ignore_patterns("plugins"))
    (old / "platforms.py").write_text("current_platform = object()")
    (old / "utils.py").write_text("def is_cpu(): return False")
    os.environ["PYTHONPATH"] = os.pathsep.join([str(old.parent), os.environ["PYTHONPATH"]])
    ran = run_probe("fp8_zero")
    assert ran.status == 0 and "with _C.cutlass_scaled_mm" in ran.output, ran.output


@pytest.mark.parametrize(
    ("probe", "stand_in", "cause"),
    [
        ("fp8_zero", "fp8-zeros", COLLAPSE),
        ("fp8_zero", "fp8-nan", COLLAPSE),
        ("preempt_illegal_access", "illegal-access", ILLEGAL_ACCESS),
        ("marlin_concurrent", "crowd-crash", ILLEGAL_ACCESS),
        ("fp8_kv_first_request", "dies-after-one", NO_FP8),
    ],
)
def test_the_driver_reads_the_root_cause_of_a_failure(run_probe, probe, stand_in, cause):
    ran = run_probe(probe, stand_in, requests=4)
    assert (ran.status, ran.report) == (1, None), ran.output
    assert min(errors_in(ran.output), key=lambda error: error.rank).line == cause


@pytest.mark.parametrize(
    ("probe", "stand_in", "params", "reason"),
    [
        ("fp8_zero", "fp8-ignored", {}, "no kernel took an fp8 tensor"),
        ("fp8_zero", "all-zeros", {}, "the control (no quantization) failed: the output collapses"),
        ("fp8_zero", "refuses", {}, "this commit refuses the configuration: not on this platform"),
        ("fp8_zero", "", {"dtype": "half"}, "this commit's engine has no argument dtype"),
        ("preempt_illegal_access", "", {"batch": 1}, "no request was preempted"),
        ("preempt_illegal_access", "fa3", {}, "FlashAttention 2 didn't run"),
        ("preempt_illegal_access", "no-prefix-cache", {}, "the engine turned prefix caching off"),
        ("preempt_illegal_access", "v0 no-chunks", {}, "the engine turned chunked prefill off"),
        ("marlin_concurrent", "machete", {"requests": 2}, "no Marlin kernel ran"),
        ("fp8_kv_first_request", "fp8-ignored", {}, "the server's KV cache is auto, not fp8"),
        ("fp8_kv_first_request", "lacks-flag", {}, "this commit's server doesn't take"),
        ("throughput", "stops-early", {}, "the engine didn't generate 64 tokens"),
    ],
)
def test_a_run_that_could_not_show_the_bug_is_untestable(run_probe, probe, stand_in, params, reason):
    ran = run_probe(probe, stand_in, **params)
    assert (ran.status, ran.report["kind"]) == (125, "untestable"), ran.output
    assert ran.report["reason"].startswith(reason)


def test_a_gpu_that_others_have_filled_blames_no_commit(run_probe):
    assert run_probe("fp8_zero", "gpu-taken").report["kind"] == "fault"


def test_throughput_prints_its_metric(run_probe):
    assert readings_in(run_probe("throughput").output, "tokens_per_second")[0].value > 0


@pytest.mark.parametrize(
    ("probe", "stand_in", "status"), [("throughput", "segfault", 1), ("fp8_kv_first_request", "probe-killed", -9)]
)
def test_no_worker_outlives_the_probe(stand_in_vllm, monkeypatch, probe, stand_in, status):
    monkeypatch.setenv("STAND_IN", f"worker {stand_in}")
    # The worker holds the probe's output open, so the run would time out if it lived.
    done = subprocess.run([sys.executable, BUNDLED / f"{probe}.py"], capture_output=True, text=True, timeout=120)
    assert done.returncode == status and "worker: " in done.stdout


@pytest.mark.parametrize(
    ("stand_in", "reference", "status", "drift"),
    [("", -1.2, 0, "0.200000"), ("", -1.3, 1, "0.300000"), ("all-nan", -1.0, 1, "inf")],
)
def test_drift_is_the_largest_gap(run_probe, monkeypatch, stand_in, reference, status, drift):
    monkeypatch.setattr(probekit, "reference_logprobs", lambda model, prompts, outputs: [[reference] * 16] * 8)
    ran = run_probe("logprobs_drift", stand_in)
    assert ran.status == status and f"drift: {drift}\n" in ran.output


@pytest.mark.parametrize("probe", ["throughput", "fp8_kv_first_request"])
def test_an_undeclared_engine_argument_is_never_dropped(run_probe, monkeypatch, probe):
    monkeypatch.setenv("BISECTBOT_ENGINE_ARGUMENTS", '{"max_model_len": 4096, "swap_space": 0}')
    assert run_probe(probe).report["reason"] == "this commit's engine has no argument swap_space"
