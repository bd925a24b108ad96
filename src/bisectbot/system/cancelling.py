"""An event that also counts as set when its parent is, or once its time is up."""

import math
import threading
import time


class Cancel(threading.Event):
    """Poll it with `is_set`: `wait` sees only its own flag."""

    def __init__(self, parent: threading.Event | None = None, seconds: float | None = None) -> None:
        super().__init__()
        self._parent = parent
        self._deadline = math.inf if seconds is None else time.monotonic() + seconds

    def is_set(self) -> bool:
        return super().is_set() or time.monotonic() > self._deadline or bool(self._parent and self._parent.is_set())
