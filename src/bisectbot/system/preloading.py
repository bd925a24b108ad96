"""A small C library in tested programs, which notes what they do in a file of ours."""

import functools
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from . import untrusted
from .processes import TOOLS, Launcher

_LONGEST_RECORD = 40_000_000  # bytes


@dataclass(frozen=True)
class Preloaded:
    launcher: Launcher  # with which to start the programs
    variables: Mapping[str, str]  # to give them; none if the library can't be used
    file: int

    @property
    def size(self) -> int:
        return os.fstat(self.file).st_size

    def noted(self, start: int = 0) -> bytes:
        return os.pread(self.file, min(max(0, self.size - start), _LONGEST_RECORD), start)


@contextmanager
def preloaded(
    source: Path, variable: str, launcher: Launcher, scratch: Path, own_variables: Mapping[str, str]
) -> Iterator[Preloaded]:
    """`variable` tells the library where to write. Without a C compiler there is none, and the record stays empty."""
    path = untrusted.to_write(scratch, scratch / source.stem)
    # It is kept open, since tested code could put a link in its place.
    # The library lies outside the workspace, since LD_PRELOAD splits a path at its spaces.
    with path.open("w+b") as file, tempfile.TemporaryDirectory(prefix="bisectbot-") as folder:
        library = Path(folder, f"{source.stem}.so")
        library.write_bytes(compiled(source))
        launcher = launcher.showing(Path(folder))
        own = {**launcher.sandbox.inherited(), **own_variables}
        variables = {
            variable: str(path),
            "LD_PRELOAD": f"{own.get('LD_PRELOAD', '')} {library}".strip(),
            # A program with AddressSanitizer would refuse to start behind another library.
            "ASAN_OPTIONS": f"verify_asan_link_order=0:{own.get('ASAN_OPTIONS', '')}",
        }
        yield Preloaded(launcher, variables if _loads(library, launcher) else {}, file.fileno())


@functools.cache
def compiled(source: Path) -> bytes:
    with tempfile.TemporaryDirectory(prefix="bisectbot-") as folder:
        library = Path(folder, "library.so")
        done = TOOLS.capture(["cc", "-shared", "-fPIC", "-O1", "-o", library, source, "-ldl"])
        return library.read_bytes() if done.status == 0 and library.exists() else b""


def _loads(library: Path, launcher: Launcher) -> bool:
    if not library.stat().st_size:
        return False
    done = launcher.capture(["/bin/sh", "-c", ":"], variables={"LD_PRELOAD": str(library)})
    return done.status == 0 and not done.stderr
