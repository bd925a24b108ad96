"""An nvcc that fits a commit's torch, and a host compiler that it accepts."""

import functools
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from ...errors import MachineFault
from ...system import cuda_driver
from ...system.gpus import Gpu
from ...system.processes import ask
from ..cache import Facts, Kind
from ..compilers import gcc_version
from ..recipe import BuildJob
from . import conda

# conda-forge's earlier CUDA 12 packages are untried, and any 12.x serves a torch built with 12.
_OLDEST_FETCHED = Version("12.4")
_FETCHED_GCC = 12
_USUAL_FOLDERS = ("/usr/local", "/opt")
# The oldest CUDA that compiles for each compute capability, from the newest down.
_FIRST_CUDA = (
    ("12.1", "12.9"),
    ("12.0", "12.8"),
    ("11.0", "13.0"),
    ("10.7", "13.4"),
    ("10.3", "12.9"),
    ("10.0", "12.8"),
    ("8.9", "11.8"),
)


@dataclass(frozen=True)
class Toolkit:
    root: Path
    version: Version

    @property
    def newest_gcc(self) -> int:
        for header in (
            *self.root.glob("include/crt/host_config.h"),
            *self.root.glob("targets/*/include/crt/host_config.h"),
        ):
            if limit := re.search(r"#if __GNUC__ > (\d+)", header.read_text(errors="replace")):
                return int(limit[1])
        return 99

    def variables(self, host_compiler: Path) -> dict[str, str]:
        roots = dict.fromkeys(("CUDA_HOME", "CUDA_PATH", "CUDA_BIN_PATH", "CUDAToolkit_ROOT"), str(self.root))
        c_compiler = host_compiler.with_name(host_compiler.name.replace("g++", "gcc"))
        compilers = {
            "CC": c_compiler,
            "CXX": host_compiler,
            "CUDAHOSTCXX": host_compiler,
            "CUDACXX": self.root / "bin/nvcc",
        }
        return roots | {name: str(path) for name, path in compilers.items()}


def installed_toolkits(variables: Mapping[str, str]) -> list[Toolkit]:
    """In order of preference: the one named by CUDA_HOME, those on PATH, then the usual folders."""
    roots = [Path(variables[name]) for name in ("CUDA_HOME", "CUDA_PATH") if variables.get(name)]
    on_path = (Path(folder, "nvcc") for folder in variables.get("PATH", "").split(os.pathsep))
    roots += [nvcc.resolve().parent.parent for nvcc in on_path if nvcc.is_file()]
    roots += [root for parent in _USUAL_FOLDERS for root in sorted(Path(parent).glob("cuda*"), reverse=True)]
    return [toolkit for root in dict.fromkeys(map(Path.resolve, roots)) if (toolkit := _toolkit_at(root))]


@functools.cache
def _toolkit_at(root: Path) -> Toolkit | None:
    # A wrapper script or a lone compiler has no headers beside it.
    complete = (root / "include/cuda_runtime.h").exists()
    release = re.search(r"release (\d+\.\d+)", ask([root / "bin/nvcc", "--version"]) or "") if complete else None
    return Toolkit(root, Version(release[1])) if release else None


def check_gpus(gpus: Sequence[Gpu], torch: Facts, variables: Mapping[str, str] = {}) -> None:
    """Refuse a torch that can't run here, before an hour goes into building against it. `variables` are the probe's."""
    if not torch["cuda"]:
        raise MachineFault(f"torch {torch['version']} was built without CUDA. Set `target: cpu`, or use another torch.")
    major = Version(torch["cuda"]).major
    built = [
        (kind, Version(f"{n[:-1]}.{n[-1]}")) for kind, n in re.findall(r"(sm|compute)_(\d+)", torch["architectures"])
    ]
    for gpu in gpus:
        runs = (
            for_ <= gpu.capability and (kind == "compute" or for_.major == gpu.capability.major) for kind, for_ in built
        )
        if built and not any(runs):
            age = "new" if gpu.capability > max(for_ for _, for_ in built) else "old"
            raise MachineFault(
                f"The {gpu.name} (compute capability {gpu.capability}) is too {age} for this commit's torch "
                f"{torch['version']}, which supports {torch['architectures']}. Use another GPU, or other ends."
            )
        if cuda_driver.variables_for(major, gpu, variables) is None:
            problem = f"{cuda_driver.too_old(major, gpu)}. {cuda_driver.cure(major)}"
            raise MachineFault(f"This commit's torch {torch['version']} can't run here: {problem}")


def oldest_fitting(torch_cuda: Version, architectures: str) -> Version:
    """The oldest CUDA of torch's major version that compiles for these architectures."""
    newest = max((Version(found) for found in re.findall(r"\d+\.\d+", architectures)), default=Version("0"))
    needed = next((Version(cuda) for capability, cuda in _FIRST_CUDA if newest >= Version(capability)), Version("0"))
    if needed.major > torch_cuda.major:
        raise MachineFault(
            f"Compute capability {newest} needs CUDA {needed}, but this commit's torch uses {torch_cuda}."
        )
    return max(needed, Version(f"{torch_cuda.major}.0"))


def choose(
    job: BuildJob, torch_cuda: Version, oldest_gcc: Version, variables: Mapping[str, str], may_fetch: bool
) -> tuple[Toolkit, Path]:
    oldest = oldest_fitting(torch_cuda, variables["TORCH_CUDA_ARCH_LIST"])
    installed = installed_toolkits(variables)
    for toolkit in installed:
        fits = toolkit.version.major == oldest.major and toolkit.version >= oldest
        if fits and (compiler := _host_compiler(toolkit, oldest_gcc, variables)):
            return toolkit, compiler
    found = ", ".join(f"{toolkit.version} (gcc up to {toolkit.newest_gcc})" for toolkit in installed) or "none"
    lack = (
        f"This commit needs the nvcc of CUDA {oldest} or a later {oldest.major}.x, "
        f"and a gcc from {oldest_gcc} on that it accepts. Installed: {found}."
    )
    if not may_fetch:
        raise MachineFault(f"{lack} With `python:` set nothing is fetched, so install one and set CUDA_HOME.")
    version = max(oldest, torch_cuda)
    if oldest.major == _OLDEST_FETCHED.major:
        version = max(version, _OLDEST_FETCHED)
    gcc = max(_FETCHED_GCC, oldest_gcc.major)

    def make(folder: Path) -> Facts:
        if not conda.fetch(job, folder, version, gcc):
            raise MachineFault(f"{lack} Fetching CUDA {version} from conda-forge failed. The log: {job.log}")
        return {"label": f"CUDA {version}, gcc {gcc}"}

    entry = job.use(Kind.TOOLKIT, f"cuda-{version}-gcc-{gcc}", make)
    toolkit = Toolkit(entry.path, version)
    own = _host_compiler(toolkit, oldest_gcc, variables)
    return toolkit, own or next(entry.path.glob("bin/*-conda-linux-gnu-g++"))


def _host_compiler(toolkit: Toolkit, oldest: Version, variables: Mapping[str, str]) -> Path | None:
    """The system's own if it will do, since it matches the C++ library that is loaded at run time."""
    newest = toolkit.newest_gcc
    for name in (variables.get("CXX", "g++"), *(f"g++-{major}" for major in range(min(newest, 20), 8, -1))):
        path = shutil.which(name, path=variables.get("PATH"))
        version = gcc_version(path) if path else None
        if path and version and version >= oldest and version.major <= newest:
            return Path(path)
    return None
