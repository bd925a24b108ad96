"""An nvcc that fits a commit's torch, and a host compiler that it accepts."""

import functools
import os
import platform
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from ...errors import MachineFault
from ...system import faults
from ...system.gpus import Gpu
from ...system.processes import ask
from .. import environments
from ..cache import Facts, Kind
from ..recipe import Site

# conda-forge's earlier CUDA 12 packages are untried, and any 12.x serves a torch built with 12.
_OLDEST_FETCHED = Version("12.4")
_PACKAGES = ("cuda-nvcc", "cuda-libraries-dev", "cuda-nvtx", "cuda-nvtx-dev", "cuda-nvml-dev", "cuda-profiler-api")
_FETCHED_GCC = 12
_TOOLKIT_BYTES = 6e9
_OLDEST_DRIVER = {11: 450, 12: 525, 13: 580}
# The oldest CUDA that compiles for each compute capability, from the newest down.
_FIRST_CUDA = (
    ("12.1", "12.9"),
    ("12.0", "12.8"),
    ("11.0", "13.0"),
    ("10.3", "12.9"),
    ("10.0", "12.8"),
    ("8.9", "11.8"),
)
_INSTALL_WITH_RATTLER = """
import asyncio, rattler, sys
async def main(prefix, *specs):
    found = await rattler.solve(["conda-forge"], list(specs), virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(found, prefix, show_progress=False)
asyncio.run(main(*sys.argv[1:]))
"""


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
    roots += [root for parent in ("/usr/local", "/opt") for root in sorted(Path(parent).glob("cuda*"), reverse=True)]
    return [toolkit for root in dict.fromkeys(map(Path.resolve, roots)) if (toolkit := _toolkit_at(root))]


@functools.cache
def _toolkit_at(root: Path) -> Toolkit | None:
    # A wrapper script or a lone compiler has no headers beside it.
    complete = (root / "include/cuda_runtime.h").exists()
    release = re.search(r"release (\d+\.\d+)", ask([root / "bin/nvcc", "--version"]) or "") if complete else None
    return Toolkit(root, Version(release[1])) if release else None


def check_gpus(gpus: Sequence[Gpu], torch: Facts) -> None:
    """Refuse a torch that can't run here, before an hour goes into building against it."""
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
        if int(gpu.driver.partition(".")[0]) < _OLDEST_DRIVER.get(major, 0):
            raise MachineFault(
                f"This commit's torch {torch['version']} uses CUDA {major}, which needs NVIDIA's driver "
                f"{_OLDEST_DRIVER[major]} or later. This machine has {gpu.driver}."
            )


def oldest_fitting(torch_cuda: Version, architectures: str) -> Version:
    """torch's own CUDA, or the later one of its major version that the architectures call for."""
    newest = max((Version(found) for found in re.findall(r"\d+\.\d+", architectures)), default=Version("0"))
    needed = next((Version(cuda) for capability, cuda in _FIRST_CUDA if newest >= Version(capability)), torch_cuda)
    if needed.major > torch_cuda.major:
        raise MachineFault(
            f"Compute capability {newest} needs CUDA {needed}, but this commit's torch uses {torch_cuda}."
        )
    return max(needed, torch_cuda)


def choose(site: Site, torch_cuda: Version, variables: Mapping[str, str], may_fetch: bool) -> tuple[Toolkit, Path]:
    oldest = oldest_fitting(torch_cuda, variables["TORCH_CUDA_ARCH_LIST"])
    installed = installed_toolkits(variables)
    for toolkit in installed:
        fits = toolkit.version.major == oldest.major and (toolkit.version >= oldest or oldest == torch_cuda)
        if fits and (compiler := _host_compiler(toolkit, variables)):
            return toolkit, compiler
    version = max(oldest, _OLDEST_FETCHED) if oldest.major == _OLDEST_FETCHED.major else oldest
    found = ", ".join(f"{toolkit.version} (gcc up to {toolkit.newest_gcc})" for toolkit in installed) or "none"
    lack = f"This commit needs CUDA {oldest.major}'s nvcc and a gcc that it accepts. Installed: {found}."
    if not may_fetch:
        raise MachineFault(f"{lack} With `python:` set nothing is fetched, so install one and set CUDA_HOME.")
    entry = site.use(Kind.TOOLKIT, f"cuda-{version}", lambda folder: _fetch(site, folder, version, lack))
    toolkit = Toolkit(entry.path, version)
    return toolkit, _host_compiler(toolkit, variables) or next(entry.path.glob("bin/*-conda-linux-gnu-g++"))


def _host_compiler(toolkit: Toolkit, variables: Mapping[str, str]) -> Path | None:
    """The system's own if it will do, since it matches the C++ library that is loaded at run time."""
    newest = toolkit.newest_gcc
    for name in (variables.get("CXX", "g++"), *(f"g++-{major}" for major in range(min(newest, 20), 8, -1))):
        path = shutil.which(name, path=variables.get("PATH"))
        if path and 9 <= int((ask([path, "-dumpversion"]) or "0").partition(".")[0]) <= newest:
            return Path(path)
    return None


def _fetch(site: Site, folder: Path, version: Version, lack: str) -> Facts:
    site.activity(f"fetching CUDA {version}")
    faults.require_disk(folder, _TOOLKIT_BYTES)
    system = "64" if platform.machine() == "x86_64" else platform.machine()
    specs = [f"cuda-version={version}", *_PACKAGES, f"gxx_linux-{system}={_FETCHED_GCC}"]
    downloads = str(site.workspace / "tmp" / "conda")
    variables = {"CONDA_PKGS_DIRS": downloads, "MAMBA_ROOT_PREFIX": downloads, "RATTLER_CACHE_DIR": downloads}
    command: list[str | Path]
    if installer := next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None):
        (folder / "conda-meta").mkdir()
        (folder / "conda-meta" / "history").touch()  # makes the folder an environment to install into
        command = [installer, "install", "--yes", "--prefix", folder, "--override-channels", "--channel", "conda-forge"]
    else:
        variables["UV_CACHE_DIR"] = downloads
        command = [environments.uv_program(), "run", "--no-project", "--python", sys.executable, "--with", "py-rattler"]
        command += ["python", "-c", _INSTALL_WITH_RATTLER, folder]
    if not site.run([*command, *specs], variables, [folder]).ok:
        raise MachineFault(f"{lack} Fetching CUDA {version} from conda-forge failed. The log: {site.log}")
    shutil.rmtree(downloads, ignore_errors=True)
    _lay_out_as_nvidia_does(folder)
    environments.flush(folder)
    return {"label": f"CUDA {version}"}


def _lay_out_as_nvidia_does(root: Path) -> None:
    """torch's CMake files look in include/ and lib64/; conda keeps those under targets/."""
    for name in ("include", "lib"):
        (root / name).mkdir(exist_ok=True)
        for path in root.glob(f"targets/*/{name}/*"):
            if not os.path.lexists(link := root / name / path.name):
                link.symlink_to(path)
    if not (root / "lib64").exists():
        (root / "lib64").symlink_to("lib")
