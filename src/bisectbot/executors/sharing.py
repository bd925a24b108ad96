"""How jobs share one machine: each gets GPUs of its own, and nothing else runs beside a timing probe."""

import itertools
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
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


class SharedGpus:
    """Packed runs take a GPU together: the first takes it from the pool, and the last gives it back."""

    def __init__(self, take: TakeGpus) -> None:
        self._take = take
        self._admitting = threading.Lock()  # one run at a time waits for the pool
        self._counting = threading.Lock()
        self._held: list[_SharedGpu] = []

    @contextmanager
    def join(self, width: int, commit: str, handle: JobHandle) -> Iterator[list[Gpu]]:
        with self._admitting:
            shared = self._with_room(width)
            if not shared:
                release = ExitStack()
                shared = _SharedGpu(release.enter_context(self._take(1, commit, handle)), release)
                self._held.append(shared)
        try:
            yield shared.gpus
        finally:
            with self._counting:
                shared.users -= 1
                if not shared.users:
                    self._held.remove(shared)
                    shared.release.close()

    def _with_room(self, width: int) -> "_SharedGpu | None":
        with self._counting:
            shared = next((one for one in self._held if one.users < width), None)
            if shared:
                shared.users += 1
            return shared


@dataclass(eq=False)
class _SharedGpu:
    gpus: list[Gpu]
    release: ExitStack
    users: int = 1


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
