"""Whether this machine has what a probe needs."""

import math
from collections.abc import Mapping, Sequence

from packaging.version import Version

from ..errors import MachineFault
from ..serving.command import ServerCommand
from ..system.gpus import Gpu, driver_fault
from ..text import plural
from .header import Needs
from .probe import Probe


def gpus_needed(probe: Probe, params: Mapping[str, str], serve: ServerCommand | None = None) -> int:
    sizes = (params.get(f"{kind}_parallel_size", "") for kind in ("tensor", "pipeline", "data"))
    parallel = max(math.prod(int(size) for size in sizes if size.isdecimal()), serve.gpus if serve else 1)
    return max(probe.declared.needs.gpus, parallel if parallel > 1 else 0)


def fitting_gpus(probe: Probe, count: int, gpus: Sequence[Gpu]) -> list[Gpu]:
    """The GPUs to use, all of one kind: results from different kinds can't be compared."""
    needs = probe.declared.needs
    fitting = [gpu for gpu in gpus if not _shortfall(gpu, needs)]
    kinds = [[gpu for gpu in fitting if gpu.name == name] for name in dict.fromkeys(gpu.name for gpu in fitting)]
    best = max(kinds, key=len, default=[])
    if len(best) < count:
        found = "; ".join(f"{gpu.name} {_shortfall(gpu, needs) or 'fits'}" for gpu in gpus)
        has = (
            f"Of this machine's: {found}."
            if gpus
            else f"nvidia-smi fails: {fault}"
            if (fault := driver_fault())
            else "No GPU was found here (by nvidia-smi and CUDA_VISIBLE_DEVICES)."
        )
        raise MachineFault(f"The probe {probe.name} needs {describe_needs(needs, count)}. {has}")
    return best


def hardware_warning(probe: Probe, gpus: Sequence[Gpu]) -> str | None:
    shows_on = probe.declared.shows_on
    if not shows_on or not gpus or any(gpu.capability == Version(known) for gpu in gpus for known in shows_on):
        return None
    return (
        f"The bug behind {probe.name} is known to show only on compute capability {', '.join(shows_on)}, "
        f"and the {gpus[0].name} has {gpus[0].capability}. It may not reproduce here."
    )


def describe_needs(needs: Needs, count: int | None = None) -> str:
    if not (count := count or needs.gpus):
        return "no GPU"
    parts = [plural(count, "GPU")]
    low, high = needs.capability, needs.max_capability
    if low or high:
        span = low if low == high else f"{low} to {high}" if low and high else f"{low}+" if low else f"up to {high}"
        parts.append(f"compute capability {span}")
    return ", ".join(parts + [f"{needs.memory_gb:g} GB free"] * bool(needs.memory_gb))


def _shortfall(gpu: Gpu, needs: Needs) -> str | None:
    if not Version(needs.capability or "0") <= gpu.capability <= Version(needs.max_capability or "999"):
        return f"has compute capability {gpu.capability}"
    return f"has {gpu.free_gb:.1f} GB free" if gpu.free_gb < needs.memory_gb else None
