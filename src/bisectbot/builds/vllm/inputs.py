"""Which of vLLM's files a target's native build reads, as git pathspecs."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from ...history.git import git_paths

_COMMON = ("csrc", "cmake", "CMakeLists.txt", "setup.py", "vllm/*.proto")
_OWN = {"cuda": ("tools/build_deepgemm_C.py",), "cpu": ()}
_RUST = ("rust", "rust-toolchain.toml", "tools/build_rust.py")
_NEVER_READ = ("*.md", "csrc/rocm", "cmake/hipify.py")
# If a build turns out to read one of these after all, its cache entry records that: see `cached_build`.
_FOR_OTHER_TARGETS = {
    "cuda": ("csrc/cpu", "cmake/cpu_extension.cmake"),
    "cpu": ("*.cu", "*.cuh", "cmake/external_projects"),
}
RUST_OUTPUT = re.compile(r"vllm/(vllm-rs|_rust_.*)")


def native_inputs(target: str, rust: bool = False) -> tuple[str, ...]:
    left_out = (f":(exclude){path}" for path in (*_NEVER_READ, *_FOR_OTHER_TARGETS[target]))
    return (*_COMMON, *_OWN[target], *(_RUST if rust else ()), *left_out)


def outside(inputs: Sequence[str], checkout: Path) -> set[str]:
    """The tracked files that aren't among the inputs."""
    return set(git_paths(checkout, "ls-files", "-z")) - set(git_paths(checkout, "ls-files", "-z", "--", *inputs))


def wants_rust(variables: Iterable[str]) -> bool:
    """vLLM's Rust front end is off by default, and then it is neither built nor taken from a wheel."""
    return any(name in ("VLLM_USE_RUST_FRONTEND", "VLLM_REQUIRE_RUST_FRONTEND") for name in variables)
