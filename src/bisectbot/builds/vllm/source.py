"""Compile vLLM's native code in place, through ccache."""

import os
import platform
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from packaging.version import Version

from ...errors import MachineFault
from ...system import faults, locks
from ...system.limits import own_limits
from ...text import digest
from .. import compilers, outputs, prerequisites
from ..cache import Facts
from ..recipe import Environment, Site
from . import toolkits, torch_stand_in
from .layout import VERSION_FILES, oldest_gcc

# The memory allowed for each compiler. MAX_JOBS overrides it.
# nvcc takes 7 to 8.3 GB for a Hopper CUTLASS kernel, and many of those compile side by side.
BYTES_PER_JOB = {"cuda": 9e9, "cpu": 2.5e9}
# A build isn't started with less disk than this. It may need more.
SCRATCH_BYTES = {"cuda": 3e9, "cpu": 1e9}
# Each of these would have setup.py download a wheel, perhaps the nightly one.
PRECOMPILED = ("VLLM_USE_PRECOMPILED", "VLLM_USE_PRECOMPILED_RUST", "VLLM_PRECOMPILED_WHEEL_LOCATION")
CXX_RUNTIME = "cxx-runtime"  # a folder in a build's entry


def check_tools(target: str, variables: Mapping[str, str], cpu_scripts: Sequence[str]) -> None:
    """`cpu_scripts` are the texts of the CMake files at the commits to be built."""
    compiler = variables.get("CXX", "g++")
    missing = [
        name for name in (compiler.split()[0], "ccache") if not compilers.program_exists(name, variables.get("PATH"))
    ]
    if target == "cpu" and compiler.split()[0] not in missing:
        # Up to 0.6.3 it links the system's oneDNN; later releases build their own.
        headers = ["numa.h"] + ["dnnl.h"] * any("dnnl" in text and "FetchContent" not in text for text in cpu_scripts)
        missing += [header for header in headers if not prerequisites.has_header(compiler, header, dict(variables))]
        needed, found = oldest_gcc("\n".join(cpu_scripts), target), compilers.gcc_version(compiler.split()[-1])
        if found and found < needed and "clang" not in compiler:
            raise MachineFault(
                f"The build needs gcc {needed} or later, and {compiler} is {found}. "
                "Install a newer one, and name it: `build_env: {CC: gcc-13, CXX: g++-13}`."
            )
    if target == "cuda" and not variables.get("TORCH_CUDA_ARCH_LIST"):
        raise MachineFault('There is no GPU to build for. Name one: `build_env: {TORCH_CUDA_ARCH_LIST: "9.0"}`.')
    prerequisites.require(missing)


def compile_into(site: Site, folder: Path, environment: Environment, target: str, chosen: Mapping[str, str]) -> Facts:
    """`chosen` holds the inherited and configured variables."""
    faults.require_disk(folder, SCRATCH_BYTES[target])
    python, torch = _at_a_fixed_path(site, environment), environment.facts["torch"]
    first = [python.parent]
    # Release, as vLLM's own wheels are built: debug information makes CUDA builds several times larger.
    variables = {"CMAKE_BUILD_TYPE": "Release", "NVCC_THREADS": "1", **chosen}
    variables |= {"VLLM_TARGET_DEVICE": target, "VLLM_DISABLE_SCCACHE": "1", **dict.fromkeys(PRECOMPILED, "")}
    variables["SETUPTOOLS_SCM_PRETEND_VERSION"] = "0.0.0"
    facts: Facts = {}
    if target == "cuda":
        gcc = oldest_gcc((site.checkout / "CMakeLists.txt").read_text(errors="replace"), target)
        toolkit, compiler = toolkits.choose(site, Version(torch["cuda"]), gcc, chosen, environment.root is not None)
        _keep_a_newer_cxx_runtime(toolkit.root, compiler, folder / CXX_RUNTIME, chosen)
        variables |= toolkit.variables(compiler)
        first.append(toolkit.root / "bin")
        stubs = sorted(toolkit.root.glob("lib*/stubs/libcuda.so"))
        facts = {
            "nvcc": str(toolkit.version),
            "architectures": chosen["TORCH_CUDA_ARCH_LIST"],
            "stubs": list(map(str, stubs)),
        }
    elif torch["cuda"]:
        root = Path(torch["root"])
        if environment.root:
            root = python.parent.parent / root.relative_to(environment.root)
        stand_in = torch_stand_in.write(site.workspace / "tmp" / "torch", root, torch["version"], torch["cxx11_abi"])
        variables["Torch_ROOT"] = str(stand_in)
    variables["PATH"] = os.pathsep.join([*map(str, first), *_without_sccache(site, chosen["PATH"])])
    missing = [name for name in ("cmake", "ninja") if not compilers.program_exists(name, variables["PATH"])]
    prerequisites.require(missing + ["Python.h"] * (not Path(environment.facts["include"], "Python.h").exists()))

    if target == "cpu" and platform.machine() == "x86_64":
        facts["architectures"] = "AVX2" if chosen.get("VLLM_CPU_DISABLE_AVX512") == "true" else "this CPU"
    # Each compile is sized to take all of the machine's memory, so they take turns.
    lock, cancel = site.cache.root / "locks" / f"compile-{target}.lock", site.launcher.cancel
    with locks.exclusive(lock, cancel, lambda: site.activity("waiting to compile")), compilers.ccache(site) as ccache:
        site.activity(f"compiling for {facts.get('architectures', 'the CPU')}")
        variables.setdefault("MAX_JOBS", str(own_limits().parallel_jobs(BYTES_PER_JOB[target])))
        variables |= ccache
        done = site.run([python, "setup.py", "build_ext", "--inplace"], variables, [compilers.ccache_folder(variables)])
    if not done.ok:
        raise compilers.build_failure(done, folder.name, site.checkout)
    for staged in site.checkout.glob("build/lib*/"):  # an in-place build leaves some of its files behind
        for name in outputs.files_under(staged, ["vllm"]):
            if not (target_path := site.checkout / name).exists():
                target_path.parent.mkdir(parents=True, exist_ok=True)
                (staged / name).rename(target_path)
    return facts | outputs.save(
        site.checkout, outputs.made_by_build(site.checkout, ["vllm"]) - set(VERSION_FILES), folder
    )


def library_path(folder: Path) -> dict[str, str]:
    """The variables that it takes to load the libraries in this cache entry."""
    if not (runtime := folder / CXX_RUNTIME).is_dir():
        return {}
    return {"LD_LIBRARY_PATH": os.pathsep.join(filter(None, [str(runtime), os.environ.get("LD_LIBRARY_PATH")]))}


def _keep_a_newer_cxx_runtime(toolkit: Path, compiler: Path, into: Path, chosen: Mapping[str, str]) -> None:
    """What a fetched gcc compiles may not load with an older gcc's libstdc++, and the toolkit can be evicted."""
    system = compilers.gcc_version(shutil.which("g++", path=chosen["PATH"]) or "g++")
    fetched = compilers.gcc_version(str(compiler)) if compiler.is_relative_to(toolkit) else None
    if fetched and (system is None or system.major < fetched.major):
        into.mkdir()
        for name in ("libstdc++.so.6", "libgcc_s.so.1"):
            if (library := toolkit / "lib" / name).exists():
                shutil.copy(library, into)


def _at_a_fixed_path(site: Site, environment: Environment) -> Path:
    """ccache hits only while torch's headers keep their path, so each environment is reached through one link."""
    if environment.root is None:
        return environment.python
    link = site.workspace / "environment"
    link.unlink(missing_ok=True)
    link.symlink_to(environment.root)
    return link / "bin" / "python"


def _without_sccache(site: Site, path: str) -> list[str]:
    """Older setup.py takes sccache whenever it is on PATH. Its folder is replaced by links to everything else there."""
    folders = []
    for folder in map(Path, path.split(os.pathsep)):
        if (folder / "sccache").exists():
            copy = site.workspace / "tmp" / digest(folder)
            shutil.rmtree(copy, ignore_errors=True)
            copy.mkdir(parents=True)
            for program in folder.iterdir():
                if program.name != "sccache":
                    (copy / program.name).symlink_to(program)
            folder = copy
        folders.append(str(folder))
    return folders
