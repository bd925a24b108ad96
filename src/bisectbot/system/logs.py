"""A log that keeps the head and the tail of any amount of output."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

HEAD_BYTES = 4_000_000
TAIL_BYTES = 4_000_000


class _Writer:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._room = HEAD_BYTES
        self._tail = bytearray()
        self._dropped = 0

    def write(self, data: bytes) -> None:
        head = data[: self._room]
        if head:
            self._room -= len(head)
            self._file.write(head)
            self._file.flush()
        self._tail += data[len(head) :]
        if (excess := len(self._tail) - TAIL_BYTES) > 0:
            del self._tail[:excess]
            self._dropped += excess

    def finish(self) -> None:
        if self._dropped:
            self._file.write(f"\n[bisectbot: {self._dropped:,} bytes left out]\n".encode())
        self._file.write(self._tail)


@contextmanager
def appending(path: Path) -> Iterator[_Writer]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        writer = _Writer(file)
        try:
            yield writer
        finally:
            writer.finish()


def note(path: Path, line: str) -> None:
    with appending(path) as log:
        log.write(f"[bisectbot: {line}]\n".encode(errors="replace"))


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
