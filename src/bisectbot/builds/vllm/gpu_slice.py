"""Runs inside a packed run: torch reports a slice of the GPU's memory as if it were the whole.

vLLM sizes its KV cache from these numbers in every release. Since they count only this process's own memory,
a neighbour that starts or stops can't shrink the cache, or trip vLLM's checks of its memory profile.
"""

import functools
import importlib.machinery
import os
import sys
from types import ModuleType
from typing import Any

_REPORTERS = {"torch.cuda": "mem_get_info", "torch.accelerator": "get_memory_info"}
# vLLM's peak can lie above its own measurement. A whole GPU has room for that, so a slice gets some.
MOST_OF_A_SLICE = 1.1
_ROOM_TO_SPARE = 1e9  # bytes
# A small tensor in a freed large block keeps all of it reserved, and a slice has room for few such.
_LARGE_BLOCKS_STAY_WHOLE = "max_split_size_mb:256"


class SlicesOnImport:
    def __init__(self, slice_bytes: int) -> None:
        self._bytes = slice_bytes

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name in _REPORTERS else None
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_slice(module: ModuleType) -> None:
                execute(module)
                if hasattr(module, _REPORTERS[name]):
                    setattr(module, _REPORTERS[name], self._free_and_total)

            spec.loader.exec_module = execute_and_slice  # type: ignore[method-assign]
        return spec

    def _free_and_total(self, *device: Any, **named: Any) -> tuple[int, int]:
        _limit_allocations(self._bytes * MOST_OF_A_SLICE + _ROOM_TO_SPARE)
        reserved = sys.modules["torch.cuda"].memory_reserved(*device, *named.values())
        return max(0, self._bytes - reserved), self._bytes


@functools.cache
def _limit_allocations(most_bytes: float) -> None:
    """So that a commit which overruns its memory fails itself, and takes nothing from its neighbours."""
    cuda = sys.modules["torch.cuda"]
    whole = cuda.get_device_properties(cuda.current_device()).total_memory
    cuda.set_per_process_memory_fraction(min(1.0, most_bytes / whole))


def install(slice_bytes: str) -> None:
    if "PYTORCH_ALLOC_CONF" not in os.environ:
        os.environ.setdefault("PYTORCH_CUDA_ALLOC_CONF", _LARGE_BLOCKS_STAY_WHOLE)
    sys.meta_path.insert(0, SlicesOnImport(int(slice_bytes)))
