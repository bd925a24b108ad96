"""The tools, the GPU, the disk and the sandbox."""

import os
import re
import sysconfig
from collections.abc import Iterator, Mapping, Sequence

from ...builds import compilers, environments
from ...builds.prerequisites import has_header, install_command
from ...builds.vllm import jit, toolkits
from ...config.settings import Config
from ...errors import MachineFault, Mistake
from ...store.store import Store
from ...system import cuda_driver, faults
from ...system.gpus import Gpu, driver_fault, visible_gpus
from ...system.home import Home
from ...system.processes import TOOLS, ask, why_no_sandbox
from ...text import size
from ..sandboxing import how_to_mend
from .diagnosis import Diagnosis

_OLDEST_GIT = (2, 31)  # for rev-parse --path-format
# An environment, a toolkit, and a build's own files.
_ROOM_FOR_VLLM = 30e9


def examine_machine(config: Config, home: Home) -> Iterator[Diagnosis]:
    variables, gpus = TOOLS.sandbox.inherited() | config.build_env, visible_gpus()
    yield _git()
    builds, has_the_gpus = not config.image, config.slurm is None
    if builds:
        yield _uv()
        falls_back = config.target == "auto" and has_the_gpus and not gpus
        yield from _compiler(variables, for_the_cpu=config.target == "cpu" or falls_back)
        yield _program("ccache", compilers.version_line("ccache"), "vLLM's builds need it")
    if has_the_gpus:
        yield _gpu(gpus)
        yield from (_driver(gpu, variables | config.env) for gpu in gpus[:1])
    if builds:
        yield _nvcc(config, variables | config.env, gpus)
        yield _triton(config, variables | config.env)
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
        return Diagnosis("GPU", "ok", "; ".join(each))
    if fault := driver_fault():
        return Diagnosis(
            "GPU",
            "broken",
            f"nvidia-smi fails: {fault}",
            "Reboot, or reinstall NVIDIA's driver. To search on the CPU instead, set `target: cpu`.",
        )
    hidden = "CUDA_VISIBLE_DEVICES" in os.environ
    fix = (
        "unset CUDA_VISIBLE_DEVICES" if hidden else "Install NVIDIA's driver, or give the container a GPU (--gpus all)."
    )
    return Diagnosis("GPU", "limited", "none is visible, so vLLM is built for the CPU and GPU probes are refused", fix)


def _driver(gpu: Gpu, variables: Mapping[str, str]) -> Diagnosis:
    newest = max(cuda_driver.OLDEST_DRIVER)
    if (added := cuda_driver.variables_for(newest, gpu, variables)) is not None:
        return Diagnosis("driver", "ok", f"{gpu.driver} runs CUDA {newest}" + ", through cuda-compat" * bool(added))
    if cuda_driver.variables_for(12, gpu, variables) is None:
        return Diagnosis("driver", "broken", cuda_driver.too_old(12, gpu), cuda_driver.cure(newest))
    detail = f"{cuda_driver.too_old(newest, gpu)}, so newer commits use vLLM's CUDA 12 variant"
    return Diagnosis("driver", "limited", detail, cuda_driver.cure(newest))


def _triton(config: Config, variables: Mapping[str, str]) -> Diagnosis:
    try:
        include = environments.describe(config.python)["include"] if config.python else sysconfig.get_path("include")
    except Mistake as error:
        return Diagnosis("Python.h", "limited", str(error), "Give `python:` the path of an environment's bin/python.")
    if missing := jit.missing_for_triton(include, variables):
        detail = f"Triton needs {' and '.join(missing)} while vLLM runs on a GPU, even from a wheel"
        return Diagnosis("Python.h", "limited", detail, install_command(missing))
    return Diagnosis("Python.h", "ok", f"in {include}, for Triton")


def _nvcc(config: Config, variables: Mapping[str, str], gpus: Sequence[Gpu]) -> Diagnosis:
    installed = toolkits.installed_toolkits(variables)
    for toolkit in installed if gpus else ():
        if cuda_driver.variables_for(major := toolkit.version.major, gpus[0], variables) is None:
            detail = f"CUDA {toolkit.version} needs driver {cuda_driver.OLDEST_DRIVER[major]}, and this one is "
            return Diagnosis("nvcc", "limited", detail + gpus[0].driver, cuda_driver.cure(major))
    versions = ", ".join(dict.fromkeys(str(toolkit.version) for toolkit in installed))
    found = f"CUDA {versions}" if installed else "none is installed"
    if not config.python:
        return Diagnosis("nvcc", "ok", f"{found}; a fitting one is fetched when a build or FlashInfer needs it")
    if installed or not gpus:
        return Diagnosis("nvcc", "ok", found)
    detail = f"{found}, and with `python:` none is fetched; FlashInfer needs it even with a wheel"
    return Diagnosis("nvcc", "limited", detail, "Install the CUDA toolkit of your torch's version, and set CUDA_HOME.")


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
        return Diagnosis("sandbox", "ok", "switched off: tested code can read all that the bot can")
    if not (problem := why_no_sandbox()):
        return Diagnosis("sandbox", "ok", "bubblewrap works")
    # By default a search from the terminal needs none, so the machine is still of use.
    detail = f"the bot and the watch refuse to run, since {problem}"
    if config.sandbox == "always":
        return Diagnosis("sandbox", "broken", detail, how_to_mend(problem))
    return Diagnosis("sandbox", "limited", detail, how_to_mend(problem))
