"""Fetch a CUDA toolkit, and a gcc for it, from conda-forge."""

import os
import platform
import shutil
import sys
from pathlib import Path

from packaging.version import Version

from ...system import faults
from ...system.processes import TOOLS, Launcher
from .. import environments
from ..recipe import BuildJob

_PACKAGES = ("cuda-nvcc", "cuda-libraries-dev", "cuda-nvtx", "cuda-nvtx-dev", "cuda-nvml-dev", "cuda-profiler-api")
_LEAST_BYTES = 3e9
_WITH_RATTLER = """
import asyncio, rattler, sys
async def main(prefix, *specs):
    found = await rattler.solve(["conda-forge"], list(specs), virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(found, prefix, show_progress=False)
asyncio.run(main(*sys.argv[1:]))
"""


def fetch(job: BuildJob, folder: Path, cuda: Version, gcc: int) -> bool:
    job.activity(f"fetching CUDA {cuda}")
    faults.require_disk(folder, _LEAST_BYTES)
    system = "64" if platform.machine() == "x86_64" else platform.machine()
    specs = [f"cuda-version={cuda}", *_PACKAGES, f"gxx_linux-{system}={gcc}"]
    downloads = str(job.workspace / "conda")
    variables = {"CONDA_PKGS_DIRS": downloads, "MAMBA_ROOT_PREFIX": downloads, "RATTLER_CACHE_DIR": downloads}
    command: list[str | Path]
    if installer := next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None):
        (folder / "conda-meta").mkdir()
        (folder / "conda-meta" / "history").touch()  # makes the folder an environment to install into
        command = [installer, "install", "--yes", "--prefix", folder, "--override-channels", "--channel", "conda-forge"]
    else:
        variables["UV_CACHE_DIR"] = downloads
        # From the workspace, so that a tested commit's uv settings are never read.
        command = [environments.uv_program(), "--directory", job.workspace, "run", "--no-project"]
        command += ["--python", sys.executable, "--with", "py-rattler", "python", "-c", _WITH_RATTLER, folder]
    try:
        # This runs no tested code, and needs the user's channel settings.
        outside = Launcher(job.launcher.cancel, TOOLS.sandbox) if job.launcher.sandbox.confine else None
        if not job.run([*command, *specs], variables, [folder], outside).ok:
            return False
    finally:
        shutil.rmtree(downloads, ignore_errors=True)
    _lay_out_as_nvidia_does(folder)
    environments.flush(folder)
    return True


def _lay_out_as_nvidia_does(root: Path) -> None:
    """torch's CMake files look in include/ and lib64/; conda keeps those under targets/."""
    for name in ("include", "lib"):
        (root / name).mkdir(exist_ok=True)
        for path in root.glob(f"targets/*/{name}/*"):
            if not os.path.lexists(link := root / name / path.name):
                link.symlink_to(path)
    if not (root / "lib64").exists():
        (root / "lib64").symlink_to("lib")
