"""Learn what a server under test answered, whatever its client is and whether or not it logs."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from ..logparse.replies import STREAM_ERROR
from ..system.preloading import Preloaded, preloaded
from ..system.processes import Launcher

_SOURCE = Path(__file__).with_name("note_replies.c")


class ReplyRecord:
    """What the library of `note_replies.c` writes from inside the server."""

    def __init__(self, library: Preloaded) -> None:
        self.launcher = library.launcher  # with which to start the server
        self.variables = library.variables  # to give it
        self._library = library
        self._start = 0

    def begin(self) -> None:
        """Count from now on. Call it once the server has answered our own check of its health."""
        self._start = self._library.size

    def counts(self) -> dict[str, int] | None:
        """By status. None if the library missed that check, as it does under TLS."""
        if not self._start:
            return None
        words = self._library.noted(self._start).decode(errors="replace").split()
        statuses = Counter(STREAM_ERROR if word == "err" else word for word in words)
        return {
            status: count
            for status, count in sorted(statuses.items())
            if status == STREAM_ERROR or (len(status) == 3 and status.isdecimal())
        }


@contextmanager
def recording(launcher: Launcher, scratch: Path, own_variables: Mapping[str, str]) -> Iterator[ReplyRecord]:
    with preloaded(_SOURCE, "BISECTBOT_REPLIES", launcher, scratch, own_variables) as library:
        yield ReplyRecord(library)
