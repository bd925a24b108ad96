"""Remove the shared memory that a killed run leaves. It would fill /dev/shm, or block its own name."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..text import digest

_FOLDER = Path("/dev/shm")


def segments() -> set[Path]:
    return set(_FOLDER.glob("*"))


def mapped_by(pids: Iterable[int]) -> set[Path]:
    """Those of Python's and vLLM's making. Others, such as a driver's, may serve other programs too."""
    found: set[str] = set()
    for pid in pids:
        with suppress(OSError):
            maps = Path(f"/proc/{pid}/maps").read_text("latin-1")
            found.update(re.findall(r"/dev/shm/(?:psm|VLLM)_[\w-]+$", maps, re.M))
    return set(map(Path, found))


def remove(made: Iterable[Path]) -> None:
    for segment in made:
        segment.unlink(missing_ok=True)


@contextmanager
def vllms_buffer(scratch: Path) -> Iterator[dict[str, str]]:
    """Variables that give `--mm-processor-cache-type shm` a name of ours, which is removed afterwards.

    vLLM's own name is the same for every server. Ours goes by the scratch folder, which one run has at a
    time. It isn't random, since vLLM's variables can be part of its compile cache's key.
    """
    segment = _FOLDER / f"bisectbot-{digest(str(scratch))}"
    remove([segment])  # if we were killed ourselves
    try:
        yield {"VLLM_OBJECT_STORAGE_SHM_BUFFER_NAME": segment.name}
    finally:
        remove([segment])
