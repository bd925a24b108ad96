"""What the bot has been asked, and how far it has got with each. It is all in the store, so a restart loses nothing."""

from pathlib import Path
from typing import Any, Literal

from ..home import Home
from ..store.store import Records, Store
from ..stored import Stored
from ..system import locks
from ..text import digest
from .orders import Order

# After this, the hidden keys on GitHub still keep a repeated event from running.
_KEPT_SECONDS = 7 * 24 * 3600
State = Literal["queued", "stalled", "done"]  # stalled: the machine failed, and the same event goes on
Action = Literal["search", "help", "status", "cancel", "proposal", "mistake", "refusal", "repeat"]


class Letter(Stored):
    """A comment that is yet to be posted."""

    key: str
    body: str
    ends: tuple[str, ...] = ()  # the jobs whose progress comments it replaces


class Job(Stored):
    key: str  # the comment's id
    issue: int  # 0 for a manual run that names none
    user: str
    received: float
    action: Action = "search"
    state: State = "done"
    polled: bool = False  # `serve` will get to it; otherwise only its own event's process does
    order: Order | None = None
    note: str = ""  # what was taken from the issue, as Markdown
    letter: Letter | None = None
    search_id: str | None = None
    seconds: float = 0.0  # spent on it, over all starts
    headline: str = "Waiting for its turn"

    @property
    def reply_key(self) -> str:
        return f"reply:{self.key}"

    @property
    def progress_key(self) -> str:
        return f"progress:{self.key}"


class Jobs:
    def __init__(self, home: Home, repository: str) -> None:
        self._home, self.topic = home, f"bot-{digest(repository.lower())}"
        self._records = Records(Store(home), self.topic, Job)

    def get(self, key: str) -> Job | None:
        return self._records.get(key)

    def all(self) -> list[Job]:
        """In the order in which they came."""
        return list(self._records.all().values())

    def add(self, job: Job) -> None:
        self._records.put(job.key, job)

    def update(self, key: str, only_if: State | None = None, **changes: Any) -> None:
        self._records.change(
            key, lambda job: job.model_copy(update=changes) if job and only_if in (None, job.state) else job
        )

    def pending(self) -> list[Job]:
        """The searches that are running, or will."""
        return [job for job in self.all() if job.state == "queued" and (job.polled or self._is_attended(job))]

    def forget_old(self, now: float) -> None:
        for job in self.all():
            if now - job.received > _KEPT_SECONDS and job.state != "queued":
                self._records.change(job.key, lambda _: None)

    def lock(self, name: str) -> Path:
        return self._home.search_lock(f"{self.topic}-{name}")

    def _is_attended(self, job: Job) -> bool:
        with locks.if_unused(self.lock(job.key)) as idle:
            return not idle
