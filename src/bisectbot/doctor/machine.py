"""The tools, the GPU, the disk and the sandbox."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence

from ..builds import compilers, environments
from ..builds.prerequisites import has_header, install_command
from ..builds.vllm import toolkits
from ..config.settings import Config
from ..errors import MachineFault
from ..home import Home
from ..store.store import Store
from ..system import faults
from ..system.gpus import Gpu, driver_fault, visible_gpus
from ..system.processes import TOOLS, ask, why_no_sandbox
from ..text import size
from .diagnosis import Diagnosis

_OLDEST_GIT = (2, 31)  # for rev-parse --path-format
# An environment, a toolkit, and a build's own files.
_ROOM_FOR_VLLM = 30e9


def examine_machine(config: Config, home: Home) -> Iterator[Diagnosis]:
    variables, gpus = TOOLS.sandbox.inherited() | config.build_env, visible_gpus()
    yield _git()
    yield _uv()
    yield from _compiler(variables, for_the_cpu=config.target == "cpu" or (config.target == "auto" and not gpus))
    yield _program("ccache", compilers.version_line("ccache"), "vLLM's builds need it")
    yield _gpu(gpus)
    yield _nvcc(variables, gpus)
    yield _disk(home)
    yield _sandbox(config)


def _program(name: str, version: str | None, why: str, label: str | None = None) -> Diagnosis:
    if version:
        return Diagnosis(label or name, "ok", version)
    return Diagnosis(label or name, "limited", f"{name} isn't installed, and {why}", install_command([name]))


def _git() -> Diagnosis:
    line = compilers.version_line("git")
    if not line or not (found := re.search(r"(\d+)\.(\d+)", line)):
        return Diagnosis("git", "broken", "git isn't installed", install_command(["git"]))
    if (int(found[1]), int(found[2])) < _OLDEST_GIT:
        return Diagnosis("git", "broken", f"{line} is too old", "Install git {}.{} or later.".format(*_OLDEST_GIT))
    return Diagnosis("git", "ok", line)


def _uv() -> Diagnosis:
    try:
        version = ask([environments.uv_program(), "--version"])
    except MachineFault:
        version = None
    if version:
        return Diagnosis("uv", "ok", version)
    return Diagnosis(
        "uv", "limited", "uv doesn't run, so no environment can be made", "pip install --force-reinstall uv"
    )


def _compiler(variables: dict[str, str], for_the_cpu: bool) -> Iterator[Diagnosis]:
    name = variables.get("CXX") or "g++"
    version = compilers.version_line(name)
    yield _program(name, version, "vLLM's builds need it", "compiler")
    if version and for_the_cpu:
        if missing := [header for header in ("numa.h", "dnnl.h") if not has_header(name, header, variables)]:
            detail = f"vLLM's CPU builds lack {' and '.join(missing)}" + " (up to 0.6.3)" * (missing == ["dnnl.h"])
            yield Diagnosis("headers", "limited", detail, install_command(missing))
        else:
            yield Diagnosis("headers", "ok", "numa.h and dnnl.h, for vLLM's CPU builds")


def _gpu(gpus: Sequence[Gpu]) -> Diagnosis:
    if gpus:
        each = (f"{gpu.name} (compute capability {gpu.capability}, {gpu.free_gb:.0f} GB free)" for gpu in gpus)
        return Diagnosis("GPU", "ok", f"{'; '.join(each)}; driver {gpus[0].driver}")
    if fault := driver_fault():
        return Diagnosis("GPU", "broken", f"nvidia-smi fails: {fault}", "Reboot, or reinstall NVIDIA's driver.")
    hidden = "CUDA_VISIBLE_DEVICES" in os.environ
    fix = (
        "unset CUDA_VISIBLE_DEVICES" if hidden else "Install NVIDIA's driver, or give the container a GPU (--gpus all)."
    )
    return Diagnosis("GPU", "limited", "none is visible, so vLLM is built for the CPU and GPU probes are refused", fix)


def _nvcc(variables: Mapping[str, str], gpus: Sequence[Gpu]) -> Diagnosis:
    fetched = "a fitting one is fetched when a build needs it"
    if not (installed := toolkits.installed_toolkits(variables)):
        return Diagnosis("nvcc", "ok", f"none is installed; {fetched}")
    for toolkit in installed if gpus else ():
        if needed := toolkits.newer_driver_needed(toolkit.version.major, gpus[0]):
            detail = f"CUDA {toolkit.version} needs driver {needed}, and this one is {gpus[0].driver}"
            return Diagnosis(
                "nvcc", "limited", detail, f"For releases on that CUDA, install NVIDIA's driver {needed} or later."
            )
    versions = ", ".join(dict.fromkeys(str(toolkit.version) for toolkit in installed))
    return Diagnosis("nvcc", "ok", f"CUDA {versions}; for a release on another CUDA, {fetched}")


def _disk(home: Home) -> Diagnosis:
    elsewhere = "set BISECTBOT_HOME to a folder on a larger disk that you can write to."
    try:
        home.cache.mkdir(parents=True, exist_ok=True)
        faults.require_disk(home.cache)
        Store(home).searches(limit=1)
    except (OSError, MachineFault) as error:
        return Diagnosis("disk", "broken", str(error), f"Mend that, or {elsewhere}")
    free = faults.free_bytes(home.cache)
    if free < _ROOM_FOR_VLLM:
        detail = f"{size(free)} free at {home.cache}; a search of vLLM can take {size(_ROOM_FOR_VLLM)}"
        return Diagnosis("disk", "limited", detail, f"Run `bisectbot cache prune --all`, or {elsewhere}")
    return Diagnosis("disk", "ok", f"{size(free)} free at {home.cache}")


def _sandbox(config: Config) -> Diagnosis:
    if config.sandbox == "never":
        return Diagnosis("sandbox", "ok", "switched off in the configuration")
    if not (problem := why_no_sandbox()):
        return Diagnosis("sandbox", "ok", "bubblewrap works")
    fix = "Allow user namespaces: Docker's default profile and Ubuntu 24.04's AppArmor forbid them."
    fix = fix if compilers.program_exists("bwrap") else install_command(["bwrap"])
    if config.sandbox == "always":
        return Diagnosis("sandbox", "broken", f"the configuration requires it, but {problem}", fix)
    return Diagnosis("sandbox", "limited", f"the bot's builds and probes aren't confined: {problem}", fix)
