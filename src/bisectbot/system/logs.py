"""A log that keeps the head and the tail of any amount of output."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

HEAD_BYTES = 4_000_000
TAIL_BYTES = 4_000_000


@contextmanager
def appending(path: Path) -> Iterator[Callable[[bytes], None]]:
    """Gives the function that writes. The head is written at once, and the tail at the end."""
    path.parent.mkdir(parents=True, exist_ok=True)
    total, tail = 0, bytearray()

    def write(data: bytes) -> None:
        nonlocal total
        head = data[: max(0, HEAD_BYTES - total)]
        total += len(data)
        file.write(head)
        file.flush()
        tail.extend(data[len(head) :])
        del tail[:-TAIL_BYTES]

    with path.open("ab") as file:
        try:
            yield write
        finally:
            if (dropped := total - HEAD_BYTES - TAIL_BYTES) > 0:
                file.write(f"\n[bisectbot: {dropped:,} bytes left out]\n".encode())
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
