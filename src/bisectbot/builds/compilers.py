"""What every native build shares: the variables that shape it, ccache, and reading its failure."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from packaging.version import Version

from ..system.processes import Finished, ask
from ..text import shorten, without_colours
from .cache import Kind
from .recipe import BuildJob, Unbuildable

# ccache's default is 5 GB, and an evicted CUDA object takes minutes to make again.
CCACHE_SIZE = "20G"
_SHAPES_A_BUILD = re.compile(
    r"CC|CXX|(C|CXX|CPP|LD|CUDA|RUST)FLAGS|CUDA(_HOME|_PATH|CXX|HOSTCXX|ARCHS)|NVCC_\w+|CMAKE_\w+|FETCHCONTENT_\w+|"
    r"TORCH_CUDA_ARCH_LIST|\w+_SRC_DIR|VLLM_CPU_(DISABLE_\w+|AVX\w+|AMX\w+|X86|ARM\w+)|VLLM_FA_CMAKE_GPU_ARCHES|"
    r"ACL_ROOT_DIR|TORCH_NIGHTLY|VLLM_REQUIRE_RUST_FRONTEND"
)
_COMPILERS, _TOOLKITS = ("CC", "CXX", "CUDACXX", "CUDAHOSTCXX"), ("CUDA_HOME", "CUDA_PATH")
_ONLY_SPEED = re.compile(r"MAX_JOBS|NVCC_THREADS|CMAKE_BUILD_PARALLEL_LEVEL|CCACHE_\w+|VERBOSE|GIT_CONFIG_\w+")
_COMPILER_ERROR = re.compile(r"^\S.*\.(c|cc|cpp|cxx|cu|cuh|h|hpp)(:\d+:\d+|\(\d+\)): error\b.*", re.M)
_ANY_ERROR = re.compile(r"^.*(\berror\b|Error\b|not found|undefined reference).*", re.M)


def shapes_a_build(name: str) -> bool:
    return _SHAPES_A_BUILD.fullmatch(name) is not None


def shaping(build_env: Mapping[str, str]) -> dict[str, str]:
    """The variables that belong in a build's key: the configured ones, and those of the shell that builds read."""
    inherited = {name: value for name, value in os.environ.items() if shapes_a_build(name)}
    return configured({**inherited, **build_env})


def configured(build_env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in build_env.items() if not _ONLY_SPEED.fullmatch(name)}


def without_paths(variables: Mapping[str, str], build_env: Mapping[str, str]) -> dict[str, object]:
    """`shaping`'s variables, for a key that other machines share.

    A compiler counts only if `build_env` names it, and then by its version. Container images name theirs in the shell.
    """
    programs = {name: value.split() for name, value in build_env.items() if name in _COMPILERS}
    programs |= {name: [f"{value}/bin/nvcc"] for name, value in build_env.items() if name in _TOOLKITS}
    # The first word is the name that it was called by.
    versions = {name: [words[1:], (ask([*words, "--version"]) or "").split()[1:]] for name, words in programs.items()}
    return {**{name: value for name, value in variables.items() if name not in _COMPILERS + _TOOLKITS}, **versions}


def version_line(program: str) -> str | None:
    return (ask([*program.split(), "--version"]) or "").partition("\n")[0] or None


def gcc_version(program: str) -> Version | None:
    number = re.fullmatch(r"\d+(\.\d+)*", ask([program, "-dumpfullversion", "-dumpversion"]) or "")
    return Version(number[0]) if number else None


def program_exists(name: str, path: str | None = None) -> bool:
    return shutil.which(name, path=path) is not None


@contextmanager
def ccache(job: BuildJob) -> Iterator[dict[str, str]]:
    """Variables that make ccache hit across commits and workspaces."""
    with job.cache.growing(Kind.TOOL, "ccache", "compiled objects") as folder:
        variables = {"CCACHE_BASEDIR": str(job.workspace), "CCACHE_NOHASHDIR": "1", "CCACHE_COMPILERCHECK": "content"}
        if own := os.environ.get("CCACHE_DIR"):
            variables["CCACHE_DIR"] = own
        else:
            variables |= {"CCACHE_DIR": str(folder), "CCACHE_MAXSIZE": os.environ.get("CCACHE_MAXSIZE", CCACHE_SIZE)}
        variables["CCACHE_TEMPDIR"] = str(job.workspace / "tmp")
        yield variables | ({"CCACHE_RECACHE": "1"} if job.cold else {})


def ccache_folder(variables: Mapping[str, str]) -> Path:
    return Path(variables["CCACHE_DIR"])


def build_failure(done: Finished, key: str, checkout: Path) -> Unbuildable:
    output = without_colours(done.output).replace(f"{checkout}/", "")
    in_source = _COMPILER_ERROR.search(output)
    found = in_source or _ANY_ERROR.search(output)
    detail = shorten(found[0].strip(), 200) if found else f"exit status {done.status}"
    return Unbuildable(f"the build failed: {detail}", key, certain=bool(in_source))
