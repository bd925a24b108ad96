"""The GPUs that this process may use, as nvidia-smi reports them."""

import os
from dataclasses import dataclass

from packaging.version import InvalidVersion, Version

from .processes import ask


@dataclass(frozen=True)
class Gpu:
    index: str
    uuid: str
    name: str
    capability: Version
    free_gb: float
    driver: str


def visible_gpus() -> list[Gpu]:
    fields = "index,uuid,name,compute_cap,memory.free,driver_version"
    table = ask(["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader,nounits"])
    gpus = [gpu for line in (table or "").splitlines() if (gpu := _parsed(line))]
    wanted = os.environ.get("CUDA_VISIBLE_DEVICES")
    if wanted is None:
        return gpus
    chosen = []
    for name in map(str.strip, wanted.split(",")):
        match = [gpu for gpu in gpus if name == gpu.index or (name.startswith("GPU-") and gpu.uuid.startswith(name))]
        if not match:
            break  # as CUDA does: nothing after an invalid entry counts
        chosen.append(match[0])
    return chosen


def _parsed(line: str) -> Gpu | None:
    try:
        index, uuid, name, capability, free, driver = map(str.strip, line.split(","))
        # GPUs that share the host's memory report none of their own.
        free_gb = int(free) * 2**20 / 1e9 if free.isdigit() else float("inf")
        return Gpu(index, uuid, name, Version(capability), free_gb, driver)
    except (ValueError, InvalidVersion):
        return None
