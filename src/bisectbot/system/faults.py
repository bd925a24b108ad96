"""Signs in a failed command's output that the machine failed, and not the commit."""

import re
import shutil
from pathlib import Path

from ..errors import MachineFault
from ..text import shorten, size

DISK = ("The disk is full", r"No space left on device|Disk quota exceeded|Read-only file system \(os error")
MEMORY = (
    "The compiler ran out of memory (set a lower MAX_JOBS)",
    r"Killed signal terminated program|internal compiler error: Killed|virtual memory exhausted|"
    r"cc1(plus)?: out of memory|died due to signal 9|Cannot allocate memory|\] (Killed|Error 137)$|"
    r"FAILED: \[code=137\]|^Killed$|command failed: Killed|signal: 9, SIGKILL",
)
NETWORK = (
    "The network failed",
    r"Could not resolve (host|proxy)|Temporary failure in name resolution|Name or service not known|dns error|"
    r"Network is unreachable|Failed to connect to (?!localhost|127\.)|error sending request|"
    r"unable to access 'https?:|RPC failed; curl|Request failed after \d+ retries|HTTP status server error|"
    r"Failed to download `.*\n.*(timed out|timeout|Connection reset)",
)
GPU = ("The GPU failed", r"fallen off the bus|uncorrectable ECC error|GPU is lost|Driver/library version mismatch")
MAKE_ROOM = "Run `bisectbot cache prune --all`, or set BISECTBOT_HOME to a folder on a larger disk."
_NEARLY_FULL = 2_000_000


def raise_if_faulty(output: str, signs: tuple[tuple[str, str], ...], log: Path | None = None) -> None:
    for cause, pattern in signs:
        if match := re.search(pattern, output, re.M):
            start = output.rfind("\n", 0, match.start()) + 1
            line = shorten(output[start : start + 1000].partition("\n")[0].strip(), 300)
            raise MachineFault(f"{cause}: {line}" + (f"\nThe log: {log}" if log else ""))


def free_bytes(path: Path) -> int:
    return shutil.disk_usage(next(folder for folder in (path, *path.parents) if folder.exists())).free


def require_disk(path: Path, needed: float = _NEARLY_FULL) -> None:
    """With the default, this catches a full disk that a failed command didn't mention."""
    if (free := free_bytes(path)) < needed:
        raise MachineFault(f"The disk is too full: {size(free)} free at {path}, and {size(needed)} needed. {MAKE_ROOM}")
