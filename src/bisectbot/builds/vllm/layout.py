"""Where vLLM keeps its native code."""

import platform
import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from packaging.version import Version

from ...history.git import git_or_none, git_paths
from ...history.repository import Repository
from ..environments.requirements import Requirements, RequirementsReader
from .requirements import add_vllm_files

NATIVE_INPUTS = (
    *("csrc", "cmake", "CMakeLists.txt", "setup.py"),
    *("rust", "rust-toolchain.toml", "tools/build_rust.py", "tools/build_deepgemm_C.py"),
)
# The build writes these, but they describe one commit, so they are written anew for each.
VERSION_FILES = ("vllm/_version.py", "vllm/commit_id.py")


def is_vllm(folder: Path, commit: str) -> bool:
    marks = ["vllm/__init__.py", "setup.py", "CMakeLists.txt"]
    return len((git_or_none(folder, "ls-tree", "--full-tree", "--name-only", commit, "--", *marks) or "").split()) == 3


def oldest_gcc(cmake_text: str, target: str) -> Version:
    """CMake files state their limits in the errors with which they stop."""
    limits = [Version("9")]
    for error in re.findall(r'FATAL_ERROR\s+"([^"]*)"', cmake_text):
        for_others = ("CUDA" in error and target != "cuda") or ("X86" in error and platform.machine() != "x86_64")
        if not for_others and (limit := re.search(r"(?:GCC|gcc/g\+\+) >= (\d+(\.\d+)?)", error)):
            limits.append(Version(limit[1]))
    return max(limits)


def tracked_files(repository: Repository, commit: str) -> dict[str, str]:
    """The blob of each file under vllm/."""
    rows = (row.split(None, 3) for row in git_paths(repository.path, "ls-tree", "-r", "-z", commit, "--", "vllm"))
    return {path: blob for _, _, blob, path in rows}


def read_requirements(repository: Repository, commits: Iterable[str], target: str) -> dict[str, Requirements]:
    return RequirementsReader(repository, partial(add_vllm_files, target, ())).at_each(dict.fromkeys(commits, ()))
