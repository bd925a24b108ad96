"""Learn what a server under test answered, whatever its client is and whether or not it logs."""

import functools
import os
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from ..logparse.replies import STREAM_ERROR
from ..system import untrusted
from ..system.processes import TOOLS, Launcher

_SOURCE = Path(__file__).with_name("note_replies.c")
_LONGEST_RECORD = 40_000_000  # bytes, at four for each reply


class ReplyRecord:
    """What the library of `note_replies.c` writes from inside the server."""

    def __init__(self, launcher: Launcher, variables: Mapping[str, str], file: int) -> None:
        self.launcher = launcher  # with which to start the server
        self.variables = variables  # to give it
        self._file = file
        self._start = 0

    def begin(self) -> None:
        """Count from now on. Call it once the server has answered our own check of its health."""
        self._start = os.fstat(self._file).st_size

    def counts(self) -> dict[str, int] | None:
        """By status. None if the library missed that check, as it does under TLS."""
        if not self._start:
            return None
        words = os.pread(self._file, _LONGEST_RECORD, self._start).decode(errors="replace").split()
        statuses = Counter(STREAM_ERROR if word == "err" else word for word in words)
        return {
            status: count
            for status, count in sorted(statuses.items())
            if status == STREAM_ERROR or (len(status) == 3 and status.isdecimal())
        }


@contextmanager
def recording(
    launcher: Launcher,
    scratch: Path,
    own_variables: Mapping[str, str],
) -> Iterator[ReplyRecord]:
    """Without a C compiler the server gets no library, and the record stays empty."""
    path = untrusted.to_write(scratch, scratch / "replies")
    # It is kept open, since the server could put a link in its place.
    # The library lies outside the workspace, since LD_PRELOAD splits a path at its spaces.
    with path.open("w+b") as file, tempfile.TemporaryDirectory(prefix="bisectbot-") as folder:
        library = Path(folder, "note_replies.so")
        library.write_bytes(_compiled())
        launcher = launcher.showing(Path(folder))
        own = {**launcher.sandbox.inherited(), **own_variables}
        variables = {
            "BISECTBOT_REPLIES": str(path),
            "LD_PRELOAD": f"{own.get('LD_PRELOAD', '')} {library}".strip(),
            # A program with AddressSanitizer would refuse to start behind another library.
            "ASAN_OPTIONS": f"verify_asan_link_order=0:{own.get('ASAN_OPTIONS', '')}",
        }
        yield ReplyRecord(launcher, variables if _loads(library, launcher) else {}, file.fileno())


@functools.cache
def _compiled() -> bytes:
    with tempfile.TemporaryDirectory(prefix="bisectbot-") as folder:
        library = Path(folder, "note_replies.so")
        done = TOOLS.capture(["cc", "-shared", "-fPIC", "-O1", "-o", library, _SOURCE, "-ldl"])
        return library.read_bytes() if done.status == 0 else b""


def _loads(library: Path, launcher: Launcher) -> bool:
    if not library.stat().st_size:
        return False
    done = launcher.capture(["/bin/sh", "-c", ":"], variables={"LD_PRELOAD": str(library)})
    return done.status == 0 and not done.stderr
