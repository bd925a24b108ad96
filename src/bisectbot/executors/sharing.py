"""How jobs share one machine: each gets GPUs of its own, and nothing else runs beside a timing probe."""

import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Protocol

from ..errors import Cancelled
from ..system import locks
from ..system.gpus import Gpu
from .executor import JobHandle

_POLL_SECONDS = 0.05
# Given a count and a commit, it lends one probe its GPUs, which nothing else gets meanwhile.
TakeGpus = Callable[[int, str, JobHandle], AbstractContextManager[list[Gpu]]]


class GpuScheduler(Protocol):
    """Something other than bisectbot that gives out this machine's GPUs."""

    count: int

    def lender(self, each: int) -> TakeGpus:
        """Raises unless it can lend this many at once."""


class GpuPool:
    """Locks are files, so two searches don't share a GPU either."""

    def __init__(self, gpus: Sequence[Gpu], folder: Path) -> None:
        self._gpus, self._folder = gpus, folder
        self._uses: Counter[tuple[str, str]] = Counter()

    @contextmanager
    def take(self, count: int, commit: str, handle: JobHandle) -> Iterator[list[Gpu]]:
        for attempt in itertools.count():
            with ExitStack() as held:
                # A commit's runs move from GPU to GPU, or one bad card could pass for a bad commit.
                order = sorted(self._gpus, key=lambda gpu: self._uses[commit, gpu.uuid])
                free = (gpu for gpu in order if held.enter_context(locks.if_unused(self._folder / f"{gpu.uuid}.lock")))
                taken = list(itertools.islice(free, count))
                if len(taken) == count:
                    self._uses.update((commit, gpu.uuid) for gpu in taken)
                    yield taken
                    return
            _wait(handle, attempt, "waiting for a GPU")


@contextmanager
def busy(folder: Path, handle: JobHandle) -> Iterator[None]:
    """Held by every build. It starts only when no timing probe is running or waiting."""
    with ExitStack() as held:
        waiting = partial(handle.activity, "waiting for a timing probe")
        with locks.exclusive(folder / "turn.lock", handle.cancel, waiting):
            held.enter_context(locks.in_use(folder / "busy.lock"))
        yield


@contextmanager
def quiet(folder: Path, handle: JobHandle) -> Iterator[None]:
    """Held by a timing probe: nothing else of ours runs beside it."""
    with locks.exclusive(folder / "turn.lock", handle.cancel, lambda: handle.activity("waiting for a quiet machine")):
        for attempt in itertools.count():
            with locks.if_unused(folder / "busy.lock") as alone:
                if alone:
                    break
            _wait(handle, attempt, "waiting for a quiet machine")
        yield


def _wait(handle: JobHandle, attempt: int, why: str) -> None:
    if handle.cancel.is_set():
        raise Cancelled("Cancelled.")
    if attempt == 4:
        handle.activity(why)
    time.sleep(_POLL_SECONDS)
