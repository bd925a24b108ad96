"""A log that keeps the head and the tail of any amount of output."""

import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..text import without_colours

HEAD_BYTES = 4_000_000
TAIL_BYTES = 4_000_000
_BLOCK = 500_000  # bytes that are searched at a time
_OVERLAP = 20_000  # with the blocks on either side, so that no match is cut in two
_MOST_MATCHES = 50  # of each pattern, the last ones
_CONTEXT = 500  # characters of a match's lines, on each side


class _Middle:
    """The part that a log leaves out, but for the lines that match a pattern."""

    def __init__(self, patterns: Sequence[str]) -> None:
        compiled = [re.compile(pattern, re.M) for pattern in patterns]
        self._kept = {pattern: deque[str](maxlen=_MOST_MATCHES) for pattern in compiled}
        self._before = b""
        self.size = 0

    def follows(self, data: bytes | bytearray) -> None:
        self._before = (self._before + data[-_OVERLAP:])[-_OVERLAP:]

    def drop(self, block: bytearray, after: bytearray) -> None:
        self.size += len(block)
        # Whole lines, or `^` and `$` would match where we cut.
        before = self._before.partition(b"\n")[2] if b"\n" in self._before else self._before
        data = before + block + (after.rpartition(b"\n")[0] if b"\n" in after else after)
        text = without_colours(data.decode(errors="replace")) if self._kept else ""
        for pattern, kept in self._kept.items():
            for match in deque(pattern.finditer(text), maxlen=_MOST_MATCHES):
                start = text[max(0, match.start() - _CONTEXT) : match.start()].rpartition("\n")[2]
                end = text[match.end() : match.end() + _CONTEXT].partition("\n")[0]
                kept.append(start + match[0][:_OVERLAP] + end)
        self.follows(block)

    def stand_in(self) -> bytes:
        lines = [line for kept in self._kept.values() for line in kept]
        but = ", but for the next lines" if lines else ""
        heading = f"[bisectbot: {self.size:,} bytes left out{but}]"
        return "\n".join(["", heading, *lines, ""]).encode()


@contextmanager
def appending(path: Path, keep: Sequence[str] = ()) -> Iterator[Callable[[bytes], None]]:
    """Gives the function that writes. The head is written at once, and the tail at the end.

    Whatever matches one of the patterns in `keep` in the whole output also matches in the log.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    total, tail, middle = 0, bytearray(), _Middle(keep)

    def trim() -> None:
        cut = len(tail) - TAIL_BYTES
        middle.drop(tail[:cut], tail[cut : cut + _OVERLAP])
        del tail[:cut]

    def write(data: bytes) -> None:
        nonlocal total
        head = data[: max(0, HEAD_BYTES - total)]
        total += len(data)
        if head:
            file.write(head)
            file.flush()
            middle.follows(head)
        tail.extend(data[len(head) :])
        if len(tail) > TAIL_BYTES + _BLOCK:
            trim()

    with path.open("ab") as file:
        try:
            yield write
        finally:
            if len(tail) > TAIL_BYTES:
                trim()
            if middle.size:
                file.write(middle.stand_in())
            file.write(tail)


def note(path: Path, line: str) -> None:
    with appending(path) as write:
        write(f"[bisectbot: {line}]\n".encode(errors="replace"))


def read_tail(path: Path, limit: int) -> str:
    """The end of a log, from the start of a line. Empty if the log is gone."""
    try:
        with path.open("rb") as file:
            start = max(0, path.stat().st_size - limit)
            file.seek(start)
            data = file.read(limit)
    except OSError:
        return ""
    return (data.partition(b"\n")[2] or data if start else data).decode(errors="replace")
