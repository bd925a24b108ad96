"""After a failed run: whether the GPU or a neighbour on it, and not the commit, was at fault."""

import re
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from ..errors import MachineFault
from ..logparse.causes import failures_of
from ..model.observations import Observation
from ..system import faults
from ..system.gpus import Gpu

OUT_OF_MEMORY = re.compile(
    r"(?i)out[ _]?of[ _]?memory|STATUS_ALLOC_FAILED|No available memory for the cache|Error in memory profiling|"
    r"available KV cache memory"
)
# vLLM finds a free port for its workers, lets go of it, and binds it seconds later.
_PORT_TAKEN = re.compile(r"(?i)address already in use|EADDRINUSE")
_CAPACITY = re.compile(r"total capaci?ty of ([\d.]+) GiB")
# vLLM takes 90% of a GPU by default.
_LEAST_FREE_SHARE = 0.9
_RELEASE_SECONDS = 3  # the driver frees an ended process's memory a little later


def excused_by_neighbours(seen: Observation) -> Observation:
    """A packed run that lacked memory or a port gives no verdict. Another run may have had it."""
    for lack, pattern in (("ran out of memory", OUT_OF_MEMORY), ("lost a port", _PORT_TAKEN)):
        if line := seen.failed and next((error.line for error in seen.errors if pattern.search(error.line)), None):
            return seen.but(untestable=f"it {lack} beside other runs: {line}")
    return seen


def require_sound_gpus(seen: Observation, gpus: Sequence[Gpu], now: Callable[[], list[Gpu]], log: Path) -> None:
    """`gpus` are those that the run had, as they were when the search began. None of our processes is left on them."""
    line = failures_of(seen)[0].line
    short_of_memory = seen.failed and not seen.expected and OUT_OF_MEMORY.search(line)
    capacity = float(match[1]) * 2**30 / 1e9 if (match := _CAPACITY.search(line)) else 0.0
    deadline = time.monotonic() + _RELEASE_SECONDS
    while True:
        free = {gpu.uuid: gpu.free_gb for gpu in now()}
        if any(gpu.uuid not in free for gpu in gpus):
            raise MachineFault(f"A GPU was lost while the probe ran. The log: {log}")
        filled = [gpu for gpu in gpus if free[gpu.uuid] < _LEAST_FREE_SHARE * max(gpu.free_gb, capacity)]
        if not (short_of_memory and filled):
            return
        if time.monotonic() > deadline:
            left = f"{free[filled[0].uuid]:.1f} GB free on GPU {filled[0].index}"
            raise MachineFault(f"{faults.GPU_TAKEN[0]} ({left}): {line}\nThe log: {log}")
        time.sleep(0.5)
