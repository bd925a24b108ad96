"""All of real vLLM 0.6.1, compiled for CUDA. It needs no GPU, and takes hours on a small machine."""

import os
import subprocess
from pathlib import Path

import pytest

from bisectbot.builds.cache import Cache
from bisectbot.system.home import Home
from support.command import finish, start
from support.repositories import git

REPOSITORY = os.environ.get("BISECTBOT_TEST_CUDA")
HOME = os.environ.get("BISECTBOT_TEST_HOME")  # keeps the build for the next time
MAKE_MIRROR = Path(__file__).parents[2] / "examples" / "offline-cutlass" / "make-mirror.sh"

# Volta spares the slow Marlin kernels, and CUDA 13 can't compile for it.
CONFIG = 'target: cuda\nbuild_env: {TORCH_CUDA_ARCH_LIST: "7.0"}\n'
PROBE = """
import ctypes, json, os, pathlib, torch

for entry in pathlib.Path(os.environ["BISECTBOT_HOME"]).glob("cache/builds/*.json"):
    for stub in json.loads(entry.read_text())["facts"].get("stubs", []):
        ctypes.CDLL(stub)  # stands in for the driver

import vllm._C, vllm._core_C, vllm._moe_C

assert torch.version.cuda.startswith("12.")
kernels = ["paged_attention_v1", "causal_conv1d_fwd", "cutlass_scaled_mm", "gptq_marlin_gemm", "machete_gemm"]
for name in [*(f"_C::{kernel}" for kernel in kernels), "_moe_C::marlin_gemm_moe"]:
    assert torch._C._dispatch_has_kernel_for_dispatch_key(name, "CUDA"), name
"""


@pytest.mark.real_index
@pytest.mark.skipif(not REPOSITORY, reason="opt-in: set BISECTBOT_TEST_CUDA to a repository with vLLM 0.6.1")
def test_every_library_is_built_once_and_loads(monkeypatch, tmp_path):
    if HOME:
        monkeypatch.setenv("BISECTBOT_HOME", HOME)
    subprocess.run([MAKE_MIRROR, mirror := tmp_path / "cutlass"], check=True)
    git(tmp_path, "config", "--global", f"url.{mirror.as_uri()}.insteadOf", "https://github.com/nvidia/cutlass.git")
    Path("cuda.yaml").write_text(CONFIG)
    Path("kernels.py").write_text(PROBE)

    def check():
        words = ["--repo", REPOSITORY, "--config", "cuda.yaml", "--builds", "source", "--probe", "kernels.py"]
        done = finish(start("check", "v0.6.1", *words, "--json"), timeout=8 * 3600)
        assert done.status == 0, done.err
        assert done.json["passes"] == 1, done.out
        return done.err

    check()
    assert "compiling" not in check()
    [built] = [one for one in Cache(Home.default().cache).entries() if one.facts.get("architectures") == "7.0"]
    assert built.facts["nvcc"].startswith("12.")
