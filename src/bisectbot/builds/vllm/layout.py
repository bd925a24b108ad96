"""How to recognise vLLM, and what its files say about its build."""

import platform
import re
from pathlib import Path

from packaging.version import Version

from ...history.git import git_or_none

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
