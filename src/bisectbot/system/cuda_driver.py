"""Which CUDA versions NVIDIA's driver can run, by itself or through the `cuda-compat` package."""

import functools
import os
import sys
from collections.abc import Mapping
from pathlib import Path

from .gpus import Gpu
from .processes import ask

OLDEST_DRIVER = {11: 450, 12: 525, 13: 580}  # by CUDA's major version
_USUAL_FOLDER = Path("/usr/local")
_START_CUDA = """
import ctypes
cuda, version = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
cuda.cuDriverGetVersion(ctypes.byref(version))
print(0 if cuda.cuInit(0) else version.value // 1000)
"""


def variables_for(cuda_major: int, gpu: Gpu, variables: Mapping[str, str]) -> dict[str, str] | None:
    """What to add to `variables` so that this CUDA runs. None if the driver is too old, and no cuda-compat helps."""
    if int(gpu.driver.partition(".")[0]) >= OLDEST_DRIVER.get(cuda_major, 0):
        return {}
    own = variables.get("LD_LIBRARY_PATH", "")
    if start_cuda(own) >= cuda_major:  # as in NVIDIA's containers, which load cuda-compat themselves
        return {}
    toolkits = [Path(variables[name]) for name in ("CUDA_HOME", "CUDA_PATH") if variables.get(name)]
    for toolkit in (*toolkits, *sorted(_USUAL_FOLDER.glob("cuda*"), reverse=True)):
        path = os.pathsep.join(filter(None, [str(toolkit / "compat"), own]))
        # It has to be tried: cuda-compat refuses consumer GPUs, and drivers that are too old even for it.
        if (toolkit / "compat/libcuda.so.1").exists() and start_cuda(path) >= cuda_major:
            return {"LD_LIBRARY_PATH": path}
    return None


def too_old(cuda_major: int, gpu: Gpu) -> str:
    return f"CUDA {cuda_major} needs driver {OLDEST_DRIVER[cuda_major]} or later, and this one is {gpu.driver}"


def cure(cuda_major: int) -> str:
    return f"Update NVIDIA's driver or, for a data-centre GPU, install its cuda-compat-{cuda_major} package."


def load_kernel_module() -> None:
    """CUDA loads nvidia_uvm when it first starts. Inside a sandbox it may not, so start it once outside."""
    if not Path("/dev/nvidia-uvm").exists():
        start_cuda.__wrapped__(os.environ.get("LD_LIBRARY_PATH", ""))


@functools.cache
def start_cuda(library_path: str) -> int:
    """The newest major version of CUDA that the driver's library supports. 0 if it doesn't start."""
    answer = ask([sys.executable, "-I", "-S", "-c", _START_CUDA], variables={"LD_LIBRARY_PATH": library_path})
    return int(answer) if answer and answer.isdigit() else 0
