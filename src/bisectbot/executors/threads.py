"""An executor for anything that can run one job in a blocking call, as this machine and Ray's nodes do."""

import threading
import uuid
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

from ..errors import Cancelled
from ..model.observations import Observation
from .executor import Executor, JobHandle, JobState, Machines, Submission

RunJob = Callable[[Submission, JobHandle], Observation]
_MOST_THREADS = 256  # the loop limits the jobs, and a thread starts only when one is needed


@dataclass
class _Task:
    future: Future[Observation] = field(init=False)
    cancel: threading.Event = field(default_factory=threading.Event)
    doing: str = "checking out"


class ThreadExecutor(Executor):
    """Its jobs end with this process, so a later one finds their tickets unknown."""

    def __init__(self, machines: Machines, jobs: int, run: RunJob, close: Callable[[], None] = lambda: None) -> None:
        super().__init__(machines, jobs)
        self._run = run
        self._close = close
        self._pool = ThreadPoolExecutor(_MOST_THREADS)
        self._tasks: dict[str, _Task] = {}
        self._news = threading.Event()

    def submit(self, submission: Submission) -> str:
        ticket = uuid.uuid4().hex
        task = self._tasks[ticket] = _Task()

        def activity(doing: str) -> None:
            task.doing = doing
            self._news.set()

        task.future = self._pool.submit(self._run, submission, JobHandle(task.cancel, activity))
        task.future.add_done_callback(lambda _: self._news.set())
        return ticket

    def poll(self, ticket: str) -> JobState:
        task = self._tasks.get(ticket)
        if task is None:
            raise Cancelled("The process that ran the job has ended.")
        if not task.future.done():
            return JobState(task.doing)
        del self._tasks[ticket]
        return JobState(observation=task.future.result())

    def cancel(self, ticket: str) -> None:
        if ticket in self._tasks:
            self._tasks[ticket].cancel.set()

    def wait(self, seconds: float) -> None:
        self._news.wait(seconds)
        self._news.clear()

    def close(self) -> None:
        for task in self._tasks.values():
            task.cancel.set()
        self._pool.shutdown()
        self._close()
