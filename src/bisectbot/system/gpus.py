"""The GPUs that this process may use, as nvidia-smi reports them."""

import os
import re
from dataclasses import replace
from pathlib import Path

from packaging.version import InvalidVersion, Version

from ..text import shorten
from .gpu_facts import Gpu as Gpu
from .processes import NOT_FOUND, TOOLS, ask

_FIELDS = "index,uuid,name,compute_cap,memory.free,driver_version"
_QUERY = ["nvidia-smi", f"--query-gpu={_FIELDS}", "--format=csv,noheader,nounits"]


def visible_gpus(wanted: str | None = None) -> list[Gpu]:
    """`wanted` stands in for the shell's CUDA_VISIBLE_DEVICES."""
    wanted = os.environ.get("CUDA_VISIBLE_DEVICES") if wanted is None else wanted
    if wanted == "":
        return []
    gpus = [gpu for line in (ask(_QUERY) or "").splitlines() if (gpu := _parsed(line))]
    if wanted is None:
        return gpus
    if "MIG-" in wanted:
        gpus += _slices(gpus)
    chosen = []
    for name in map(str.strip, wanted.split(",")):
        match = [gpu for gpu in gpus if gpu.is_named(name)]
        if not match or match[0] in chosen:
            break  # as CUDA does: nothing after an invalid entry counts
        chosen.append(match[0])
    return chosen


def has_amd_gpus() -> bool:
    """Whether ROCm's driver is here, and NVIDIA's isn't. A processor with graphics has the former too."""
    return Path("/dev/kfd").exists() and not Path("/dev/nvidiactl").exists()


def driver_fault() -> str | None:
    """What nvidia-smi says, if it is installed but doesn't work."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") == "":
        return None
    if (done := TOOLS.capture(_QUERY)).status is None:
        return "it hangs."
    lines = [line for line in f"{done.stdout}\n{done.stderr}".splitlines() if line.strip()]
    if done.status == NOT_FOUND or (done.status == 0 and (not lines or any(map(_parsed, lines)))):
        return None
    said = next((line for line in lines if not _parsed(line)), f"exit status {done.status}")
    return shorten(said.strip(), 300).rstrip(".") + "."


def _slices(gpus: list[Gpu]) -> list[Gpu]:
    """MIG devices, which only `nvidia-smi -L` lists: each under its GPU."""
    slices, whole = [], None
    for line in (ask(["nvidia-smi", "-L"]) or "").splitlines():
        if line.startswith("GPU "):
            whole = next((gpu for gpu in gpus if gpu.uuid in line), None)
        elif whole and (part := re.search(r"MIG (\S*?(\d+)gb\S*) .*UUID: (MIG-[^)]+)", line)):
            name = f"{whole.name} MIG {part[1]}"
            slices.append(replace(whole, index=part[3], uuid=part[3], name=name, free_gb=float(part[2])))
    return slices


def _parsed(line: str) -> Gpu | None:
    try:
        index, uuid, name, capability, free, driver = map(str.strip, line.split(","))
        # GPUs that share the host's memory report none of their own.
        free_gb = int(free) * 2**20 / 1e9 if free.isdigit() else float("inf")
        return Gpu(index, uuid, name, Version(capability), free_gb, driver)
    except (ValueError, InvalidVersion):
        return None
