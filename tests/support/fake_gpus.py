"""An nvidia-smi that lists made-up GPUs, and a CUDA toolkit and a driver's library that only state their versions."""

import os
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

from .command import script

_NAMES = {"8.0": "A100", "8.6": "A10", "8.9": "L40S", "9.0": "H100", "10.0": "B200"}


@dataclass
class Gpus:
    table: Path  # what nvidia-smi prints

    def set(self, *capabilities, free_mib=80_000, driver="580.65.06"):
        rows = [
            f"{index}, GPU-{index:08x}-0000, NVIDIA {_NAMES.get(capability, 'GPU')}, {capability}, {free_mib}, {driver}"
            for index, capability in enumerate(capabilities)
        ]
        self.table.write_text("".join(f"{row}\n" for row in rows))
        return self


def nvidia_smi(folder, *capabilities):
    table = folder / "gpus.csv"
    script(folder / "nvidia-smi", f"cat {shlex.quote(str(table))}")
    return Gpus(table).set(*capabilities)


def install(folder, monkeypatch, *capabilities):
    """One GPU for each compute capability. `folder` goes first on PATH."""
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return nvidia_smi(folder, *capabilities)


def toolkit(root, version, newest_gcc=99):
    script(root / "bin" / "nvcc", f"echo 'Cuda compilation tools, release {version}, V{version}.0'")
    (root / "include" / "crt").mkdir(parents=True)
    (root / "include" / "cuda_runtime.h").touch()
    (root / "include" / "crt" / "host_config.h").write_text(f"#if __GNUC__ > {newest_gcc}\n#error\n#endif\n")
    return root


def libcuda(folder, version=13000, error=0):
    """A driver's library that supports this CUDA. It leaves a file `started` when it is."""
    folder.mkdir(parents=True)
    source = f"""#include <stdio.h>
        int cuDriverGetVersion(int *version) {{ *version = {version}; return 0; }}
        int cuInit(int flags) {{ fopen("{folder}/started", "w"); return {error}; }}"""
    command = ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", folder / "libcuda.so.1"]
    subprocess.run(command, input=source, text=True, check=True)
    return folder
