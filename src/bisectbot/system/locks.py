"""File locks between threads and processes. The kernel frees them when their holder dies."""

import fcntl
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ..errors import Cancelled


@contextmanager
def exclusive(
    path: Path, cancel: threading.Event | None = None, waiting: Callable[[], None] | None = None
) -> Iterator[None]:
    """Wait for the lock, calling `waiting` once if someone else has it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path, thread_local=False)
    while True:
        try:
            lock.acquire(timeout=0.2, poll_interval=0.02)
            break
        except Timeout:
            if cancel and cancel.is_set():
                raise Cancelled("Cancelled.") from None
            if waiting:
                waiting()
                waiting = None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def in_use(path: Path) -> Iterator[None]:
    """Many can hold this at once. It keeps `if_unused` out."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        yield


@contextmanager
def if_unused(path: Path) -> Iterator[bool]:
    """Take the lock alone if nobody holds it, and say whether that worked."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            taken = False
        else:
            taken = True
        yield taken
