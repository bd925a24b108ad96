"""Which changes give vLLM a new build."""

import pytest

from bisectbot.builds.vllm.inputs import native_inputs
from bisectbot.history.contents import fingerprints
from bisectbot.history.repository import Repository
from support.benches import Bench
from support.fake_vllm import history, own_environment, vllm_wheel

BOTH, CUDA, CPU, NEITHER = {"cuda", "cpu"}, {"cuda"}, {"cpu"}, set()
READ_BY = {
    "setup.py": BOTH,
    "CMakeLists.txt": BOTH,
    "cmake/utils.cmake": BOTH,
    "csrc/ops.h": BOTH,
    "csrc/core/registration.h": BOTH,
    "csrc/moe/dynamic_4bit_int_moe_cpu.cpp": BOTH,
    "csrc/quantization/machete/generate.py": BOTH,
    "csrc/moe/permute.inl": BOTH,
    "vllm/grpc/engine.proto": BOTH,
    "csrc/cache_kernels.cu": CUDA,
    "csrc/cpu_offload.cu": CUDA,
    "csrc/libtorch_stable/rocm_compat.cuh": CUDA,
    "cmake/external_projects/vllm_flash_attn.cmake": CUDA,
    "tools/build_deepgemm_C.py": CUDA,
    "csrc/cpu/utils.cpp": CPU,
    "cmake/cpu_extension.cmake": CPU,
    "csrc/rocm/torch_bindings.cpp": NEITHER,
    "csrc/quantization/machete/Readme.md": NEITHER,
    "rust/src/main.rs": NEITHER,
    "vllm/engine.py": NEITHER,
}


@pytest.mark.parametrize(("target", "rust"), [("cuda", False), ("cpu", False), ("cuda", True)])
def test_a_key_changes_with_exactly_the_files_that_its_target_reads(tmp_path, target, rust):
    paths = [None, *READ_BY]
    repo = history(tmp_path / "vllm", len(READ_BY), lambda n: {paths[n]: "changed\n"} if n else {})
    repository = Repository(str(repo.path), tmp_path / "cache")
    repository.sync()
    commits = {repo[n]: [repo[n - 1]] if n else [] for n in range(len(paths))}
    found = fingerprints(repository, commits, native_inputs(target, rust))
    changed = {paths[n] for n in range(1, len(paths)) if found[repo[n]] != found[repo[n - 1]]}
    assert changed == {path for path, readers in READ_BY.items() if target in readers or (rust and "rust/" in path)}


@pytest.mark.slow
def test_a_wheels_rust_never_runs_at_a_commit_with_other_rust(lab, tmp_path):
    repo = history(tmp_path / "vllm", 1, lambda n: {"rust/main.rs": f"// {n}\n"}, tags={"v0.6.1": 0})
    lab.index.add(*vllm_wheel(repo, 0, "0.6.1", {"vllm/_rust_parser.abi3.so": ""}))
    probe = lab.probe("import os; print('_rust_parser.abi3.so' in os.listdir('vllm'))")
    config = {"python": own_environment(tmp_path / "own")[0]}
    off, on = Bench(repo, probe, config), Bench(repo, probe, config | {"env": {"VLLM_USE_RUST_FRONTEND": "1"}})
    assert (off.says(1), off.last.built_from) == ("False", "wheel")
    assert (on.says(0), on.last.built_from, on.says(1), on.last.built_from) == ("True", "wheel", "False", "source")
