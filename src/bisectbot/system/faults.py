"""Signs in a failed command's output that the machine may have failed, and not the commit."""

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
SERVICE = (
    "A service that the probe needs is refusing requests",
    r"HfHubHTTPError: (429|5\d\d)\b|\b(429 Client|50[234] Server) Error: .*https?://(?!localhost|127\.|0\.0\.0\.0|\[::1)|"
    r"We couldn't connect to 'https://huggingface|toomanyrequests: ",
)
GPU = (
    "The GPU failed",
    r"fallen off the bus|uncorrectable (ECC|NVLink) error|GPU is lost|Driver/library version mismatch|"
    r"cudaErrorECCUncorrectable|CUDA_ERROR_ECC_UNCORRECTABLE",
)
DRIVER = (
    "This machine's NVIDIA driver is too old for the commit's CUDA (update the driver, or install cuda-compat)",
    r"(?i)PTX.{0,60}unsupported toolchain|unsupported_?ptx_?version|Unsupported \.version \d|"
    r"driver version is insufficient|"
    r"driver on your system is too old|insufficient_?driver|forward compatibility was attempted|"
    r"unsupported display driver / cuda driver combination",
)
GPU_TAKEN = (
    "Another program has filled the GPU",
    r"Free memory on device .{0,80}on startup is less than|device(\(s\) is/|s )are busy or unavailable|"
    r"cudaErrorDevicesUnavailable",
)
MAKE_ROOM = "Run `bisectbot cache prune --all`, or set BISECTBOT_HOME to a folder on a larger disk."
_NEARLY_FULL = 2_000_000
# A command that ran out of room has often deleted what it wrote.
_FULL_IF_SAID = 500_000_000
Signs = tuple[tuple[str, str], ...]


class SuspectedFault(MachineFault):
    """A log blames the machine, but the commit may be the cause. A search checks which it is."""

    def __init__(self, claim: str, log: Path | None = None) -> None:
        super().__init__(claim + (f"\nThe log: {log}" if log else ""))
        self.claim = claim
        self.build: str | None = None  # the key of the build that it stopped


def claim_in(output: str, signs: Signs) -> str | None:
    """What the output says is wrong with the machine, with the line that says it."""
    for cause, pattern in signs:
        if match := re.search(pattern, output, re.M):
            start = output.rfind("\n", 0, match.start()) + 1
            line = shorten(output[start : start + 1000].partition("\n")[0].strip(), 300)
            return f"{cause}: {line}"
    return None


def raise_if_faulty(output: str, signs: Signs, log: Path | None = None) -> None:
    """For a fault that no commit can cause."""
    if claim := claim_in(output, signs):
        raise MachineFault(claim + (f"\nThe log: {log}" if log else ""))


def suspicion(output: str, signs: Signs, folder: Path, log: Path) -> str | None:
    """The claim of a commit's failed command, which ran in `folder`. Raises if that disk is really full."""
    if free_bytes(folder) < _FULL_IF_SAID:
        raise_if_faulty(output, (DISK,), log)
    require_disk(folder)
    return claim_in(output, signs)


def free_bytes(path: Path) -> int:
    return shutil.disk_usage(next(folder for folder in (path, *path.parents) if folder.exists())).free


def require_disk(path: Path, needed: float = _NEARLY_FULL) -> None:
    """With the default, this catches a full disk that a failed command didn't mention."""
    if (free := free_bytes(path)) < needed:
        raise MachineFault(f"The disk is too full: {size(free)} free at {path}, and {size(needed)} needed. {MAKE_ROOM}")
