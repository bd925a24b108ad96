"""Compile vLLM's native code in place, through ccache."""

import filecmp
import json
import os
import platform
import shlex
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from packaging.version import Version

from ...errors import MachineFault
from ...system import faults, locks, untrusted
from ...system.limits import own_limits
from ...system.processes import Finished
from ...text import digest
from .. import compilers, outputs, prerequisites
from ..cache import Facts
from ..recipe import BuildJob, Environment
from . import toolkits, torch_stand_in
from .components import Configuration
from .layout import VERSION_FILES, oldest_gcc

# The memory allowed for each compiler. MAX_JOBS overrides it.
# nvcc takes 7 to 8.3 GB for a Hopper CUTLASS kernel, and many of those compile side by side.
BYTES_PER_JOB = {"cuda": 9e9, "cpu": 2.5e9}
# A build isn't started with less disk than this. It may need more.
SCRATCH_BYTES = {"cuda": 3e9, "cpu": 1e9}
# Each of these would have setup.py download a wheel, perhaps the nightly one.
PRECOMPILED = ("VLLM_USE_PRECOMPILED", "VLLM_USE_PRECOMPILED_RUST", "VLLM_PRECOMPILED_WHEEL_LOCATION")
CXX_RUNTIME = "cxx-runtime"  # a folder in a build's entry
_STAGING = "build/lib"


def check_tools(target: str, variables: Mapping[str, str], cpu_scripts: Sequence[str]) -> None:
    """`cpu_scripts` are the texts of the CMake files at the commits to be built."""
    compiler = variables.get("CXX", "g++")
    missing = [
        name for name in (compiler.split()[0], "ccache") if not compilers.program_exists(name, variables.get("PATH"))
    ]
    if target == "cpu" and compiler.split()[0] not in missing:
        # Up to 0.6.3 it links the system's oneDNN; later releases build their own.
        links_onednn = any("dnnl" in text and "FetchContent" not in text for text in cpu_scripts)
        headers = ["numa.h", "dnnl.h"] if links_onednn else ["numa.h"]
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


class SetupScript:
    """Runs the checkout's setup.py with the right compilers."""

    def __init__(
        self, job: BuildJob, environment: Environment, target: str, chosen: Mapping[str, str], rust: bool
    ) -> None:
        """`chosen` holds the inherited and configured variables."""
        faults.require_disk(job.cache.root, SCRATCH_BYTES[target])
        self._job, self._target, self._chosen = job, target, chosen
        self._python, torch = _at_a_fixed_path(job, environment), environment.facts["torch"]
        first = [self._python.parent]
        # Release, as vLLM's own wheels are built: debug information makes CUDA builds several times larger.
        variables = {"CMAKE_BUILD_TYPE": "Release", "NVCC_THREADS": "1", **chosen}
        variables |= {"VLLM_TARGET_DEVICE": target, "VLLM_DISABLE_SCCACHE": "1", **dict.fromkeys(PRECOMPILED, "")}
        variables["SETUPTOOLS_SCM_PRETEND_VERSION"] = "0.0.0"
        self._facts: Facts = {}
        self._cxx_runtime: list[Path] = []
        if target == "cuda":
            gcc = oldest_gcc(untrusted.read_text(job.checkout, job.checkout / "CMakeLists.txt"), target)
            toolkit, compiler = toolkits.choose(job, Version(torch["cuda"]), gcc, chosen, environment.root is not None)
            self._cxx_runtime = _newer_cxx_runtime(toolkit.root, compiler, chosen)
            variables |= toolkit.variables(compiler)
            first.append(toolkit.root / "bin")
            self._facts = {"nvcc": str(toolkit.version), "architectures": chosen["TORCH_CUDA_ARCH_LIST"]}
        elif torch["cuda"]:
            root = Path(torch["root"])
            if environment.root:
                root = self._python.parent.parent / root.relative_to(environment.root)
            folder = untrusted.new_folder(job.workspace, job.workspace / "tmp" / "torch")
            variables["Torch_ROOT"] = str(torch_stand_in.write(folder, root, torch["version"], torch["cxx11_abi"]))
        if target == "cpu" and platform.machine() == "x86_64":
            self._facts["architectures"] = "AVX2" if chosen.get("VLLM_CPU_DISABLE_AVX512") == "true" else "this CPU"
        self._facts["compiler"] = compilers.version_line(variables.get("CXX", "g++"))

        # Older setup.py takes sccache whenever it is on PATH, and newer compiles Rust whenever that is.
        hidden = {"sccache"} if rust else {"sccache", "cargo", "rustc"}
        path = os.pathsep.join([*map(str, first), *_path_without(hidden, job, chosen["PATH"])])
        missing = [name for name in ("cmake", "ninja") if not compilers.program_exists(name, path)]
        if not Path(environment.facts["include"], "Python.h").exists():
            missing.append("Python.h")
        prerequisites.require(missing)
        self._cmake = shutil.which("cmake", path=path)
        self._variables = variables | {"PATH": os.pathsep.join([str(_cmake_wrapper(job, self._python)), path])}

    def configure(self) -> Finished:
        """Run setup.py up to where it would compile."""
        return self._run(only_configure=True)

    def configuration(self) -> Configuration:
        return Configuration(self._job.checkout, self._variables.get("FETCHCONTENT_BASE_DIR"))

    def compile_into(self, folder: Path, reused: Mapping[str, Path], skip: Sequence[str]) -> Facts:
        """`reused` holds the files of the targets in `skip`, by their names in the checkout."""
        job, staging = self._job, self._job.checkout / _STAGING
        for name, path in reused.items():  # setup.py expects to find them there
            outputs.link_or_copy(path, untrusted.to_write(job.checkout, staging / name))
        # Each compile is sized to take all of the machine's memory, so only one runs at a time.
        lock = job.cache.root / "locks" / f"compile-{self._target}.lock"
        with locks.exclusive(lock, job.launcher.cancel, lambda: job.activity("waiting to compile")):
            job.activity(f"compiling for {self._facts.get('architectures', 'the CPU')}")
            done = self._run(skip=skip)
        if not done.ok:
            raise compilers.build_failure(done, folder.name, job.checkout)
        for name in outputs.files_under(staging, ["vllm"]):  # an in-place build leaves some of its files behind
            if untrusted.stays_inside(job.checkout, staging) and not (job.checkout / name).exists():
                (staging / name).rename(untrusted.to_write(job.checkout, job.checkout / name))

        made = outputs.made_by_build(job.checkout, ["vllm"]) - set(VERSION_FILES)
        for name in made:  # a reused library is linked, so that it takes no more room
            own = job.checkout / name
            unchanged = name in reused and not own.is_symlink() and filecmp.cmp(own, reused[name], shallow=False)
            outputs.link_or_copy(reused[name] if unchanged else own, folder / name)
        for library in self._cxx_runtime:
            outputs.link_or_copy(library.resolve(), folder / CXX_RUNTIME / library.name)
        return self._facts | outputs.seal(folder, made)

    def _run(self, only_configure: bool = False, skip: Sequence[str] = ()) -> Finished:
        orders = {"program": self._cmake, "only_configure": only_configure, "skip": skip}
        with compilers.ccache(self._job) as ccache:
            jobs = str(own_limits().parallel_jobs(BYTES_PER_JOB[self._target]))
            variables = {"MAX_JOBS": jobs, **self._variables, **ccache, "BISECTBOT_CMAKE": json.dumps(orders)}
            command: list[str | Path] = [self._python, "setup.py", "build_ext", "--inplace", "--build-lib", _STAGING]
            return self._job.run(command, variables, [compilers.ccache_folder(variables)])


def _cmake_wrapper(job: BuildJob, python: Path) -> Path:
    """A folder to put first on PATH."""
    folder = untrusted.new_folder(job.workspace, job.workspace / "cmake-wrapper")
    script = str(shutil.copy(Path(__file__).with_name("cmake_wrapper.py"), folder))
    (folder / "cmake").write_text(f'#!/bin/sh\nexec {shlex.join([str(python), "-I", "-S", script])} "$@"\n')
    (folder / "cmake").chmod(0o755)
    return folder


def library_path(folder: Path) -> dict[str, str]:
    """The variables that it takes to load the libraries in this cache entry."""
    if not (runtime := folder / CXX_RUNTIME).is_dir():
        return {}
    return {"LD_LIBRARY_PATH": os.pathsep.join(filter(None, [str(runtime), os.environ.get("LD_LIBRARY_PATH")]))}


def _newer_cxx_runtime(toolkit: Path, compiler: Path, chosen: Mapping[str, str]) -> list[Path]:
    """What a fetched gcc compiles may not load with an older gcc's libstdc++, and the toolkit can be evicted."""
    system = compilers.gcc_version(shutil.which("g++", path=chosen["PATH"]) or "g++")
    fetched = compilers.gcc_version(str(compiler)) if compiler.is_relative_to(toolkit) else None
    if fetched and (system is None or system.major < fetched.major):
        return [path for name in ("libstdc++.so.6", "libgcc_s.so.1") if (path := toolkit / "lib" / name).exists()]
    return []


def _at_a_fixed_path(job: BuildJob, environment: Environment) -> Path:
    """ccache hits only while torch's headers keep their path, so each environment is reached through one link."""
    if environment.root is None:
        return environment.python
    link = job.workspace / "environment"
    link.unlink(missing_ok=True)
    link.symlink_to(environment.root)
    return link / "bin" / "python"


def _path_without(programs: set[str], job: BuildJob, path: str) -> list[str]:
    """A folder that holds one of these programs is replaced by links to everything else there."""
    folders = []
    for folder in map(Path, path.split(os.pathsep)):
        if any((folder / name).exists() for name in programs):
            copy = untrusted.new_folder(job.workspace, job.workspace / "path" / digest(folder))
            for program in folder.iterdir():
                if program.name not in programs:
                    (copy / program.name).symlink_to(program)
            folder = copy
        folders.append(str(folder))
    return folders
