"""Evidence of the kernels that really ran, in any of vLLM's processes.

Asking for fp8 or Marlin doesn't mean getting it, and log lines and class names change from release to release.
But every release launches its kernels through `torch.ops`, and from 0.5.5 loads plugins in each of its processes.
"""

import importlib.util
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .folders import scratch
from .verdicts import untestable

_LOG_VARIABLE = "PROBEKIT_KERNEL_LOG"
_PLUGIN = "probekit_kernels"


class Kernels:
    def __init__(self, log: Path) -> None:
        self._log = log

    def require(self, pattern: str, otherwise: str) -> str:
        """Name the kernels that ran and match, or make the commit untestable.

        The pattern is searched for in lines such as `_C.cutlass_scaled_mm(bfloat16, float8_e4m3fn, float32)`.
        """
        calls = sorted(set(self._log.read_text().splitlines()))
        matches = [call.partition("(")[0] for call in calls if re.search(pattern, call)]
        if not matches:
            print("Kernels that ran:", *calls, sep="\n  ")
            untestable(otherwise)
        return ", ".join(dict.fromkeys(matches))


def watch_kernels() -> Kernels:
    """Record the kernels of every engine and server that starts from now on."""
    folder = scratch()
    package = folder / f"{_PLUGIN}-1.dist-info"
    package.mkdir()
    (package / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {_PLUGIN}\nVersion: 1\n")
    (package / "entry_points.txt").write_text(f"[vllm.general_plugins]\n{_PLUGIN} = {__name__}:record\n")
    log = folder / "kernels.log"
    log.touch()
    os.environ[_LOG_VARIABLE] = str(log)
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(folder)]))
    if "VLLM_PLUGINS" in os.environ:  # When set, it lists the only plugins to load.
        os.environ["VLLM_PLUGINS"] += f",{_PLUGIN}"
    return Kernels(log)


def record_if_there_are_no_plugins() -> None:
    """Such a vLLM forks its workers, so they record too."""
    spec = importlib.util.find_spec("vllm") if _LOG_VARIABLE in os.environ else None
    if spec and not Path(str(spec.origin)).with_name("plugins").exists():
        record()


def record() -> None:
    """The plugin. vLLM may call it more than once in a process."""
    from torch._ops import OpOverload, OpOverloadPacket

    # Python code calls packets, and compiled code their overloads.
    for kind in (OpOverloadPacket, OpOverload):
        if kind.__call__.__module__ != __name__:
            kind.__call__ = _recording(kind.__call__, Path(os.environ[_LOG_VARIABLE]))


def _recording(call: Callable[..., Any], log: Path) -> Callable[..., Any]:
    seen: set[int] = set()

    def recording(operator: Any, /, *arguments: Any, **named: Any) -> Any:
        if id(operator) not in seen:  # Only the first call, so that the cost is one lookup a kernel.
            seen.add(id(operator))
            dtypes = [str(each.dtype) for each in (*arguments, *named.values()) if hasattr(each, "dtype")]
            with log.open("a") as lines:
                lines.write(f"{operator}({', '.join(dict.fromkeys(dtypes)).replace('torch.', '')})\n")
        return call(operator, *arguments, **named)

    return recording
