"""The bot's commands, their state, and the replies yet to be posted. All are stored, so a restart loses nothing."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal

from ..errors import MachineFault
from ..github.api import Locked, Refused
from ..github.client import Client
from ..github.models import marked
from ..model.stored import Stored
from ..store.store import Records, Store
from ..system import locks
from ..system.home import Home
from ..text import digest
from .commands import SearchCommand
from .questions import CheckCommand, CiCommand

# A repeated event that is older than this is still caught, by the hidden keys on GitHub.
_KEPT_SECONDS = 7 * 24 * 3600
_REFUSED_RETRY_SECONDS = 3600
State = Literal["queued", "stalled", "done"]  # stalled: the machine failed; the same event resumes it
Action = Literal[
    "search",
    "ci",
    "test",
    "explain",
    "shrink",
    "revert",
    "help",
    "status",
    "cancel",
    "proposal",
    "mistake",
    "refusal",
    "repeat",
]


class PendingReply(Stored):
    key: str
    body: str
    ends: tuple[str, ...] = ()  # the jobs whose progress comments it replaces


class BotJob(Stored):
    key: str  # the comment's id
    issue: int  # 0 for a manual run that names none
    user: str
    received: float
    action: Action = "search"
    state: State = "done"
    polled: bool = False  # found by `bot serve`; otherwise only the `bot handle` of its own event runs it
    order: SearchCommand | None = None  # the search to run
    ci: CiCommand | None = None  # or else the red run to search
    about: str | None = None  # or else the id of the search that it follows up
    check: CheckCommand | None = None  # where to look for that search's failure
    note: str = ""  # what was taken from the issue, as Markdown
    letter: PendingReply | None = None  # the reply, until it is posted
    search_id: str | None = None
    seconds: float = 0.0  # spent on the search, across restarts
    headline: str = "Waiting for its turn"

    @property
    def reply_key(self) -> str:
        return f"reply:{self.key}"

    @property
    def progress_key(self) -> str:
        return f"progress:{self.key}"

    @property
    def follow_up_key(self) -> str:
        return f"{self.key}-next"

    @property
    def line(self) -> str:
        """The `/bisect` line that asks for it."""
        command = self.order or self.ci or self.check
        if command:
            return command.line
        return "/bisect shrink" if self.action == "shrink" else "/bisect explain"


class JobQueue:
    def __init__(self, home: Home, client: Client, log: Callable[[str], None]) -> None:
        self._home, self._client, self._log = home, client, log
        self.topic = "bot-" + digest(f"{client.api.url}/{client.repository}".lower())
        self._records = Records(Store(home), self.topic, BotJob)

    def get(self, key: str) -> BotJob | None:
        return self._records.get(key)

    def all(self) -> list[BotJob]:
        """Oldest first."""
        return list(self._records.all().values())

    def add(self, job: BotJob) -> None:
        self._records.put(job.key, job)

    def update(self, key: str, only_if: State | None = None, **changes: Any) -> None:
        self._records.change(key, lambda job: job.but(**changes) if job and only_if in (None, job.state) else job)

    def pending(self) -> list[BotJob]:
        """The searches that are running or waiting."""
        return [job for job in self.all() if job.state == "queued" and (job.polled or self._is_running(job))]

    def forget_old(self, now: float) -> None:
        for job in self.all():
            if now - job.received > _KEPT_SECONDS and job.state != "queued":
                self._records.change(job.key, lambda _: None)

    def lock(self, name: str) -> Path:
        return self._home.search_lock(f"{self.topic}-{name}")

    def post_reply(self, key: str) -> None:
        """If this raises, the reply stays stored for the next try."""
        with locks.exclusive(self.lock("replies")):
            if not (job := self.get(key)) or not job.letter:
                return
            try:
                if job.issue:
                    comment = self._client.comment_once(job.issue, job.letter.key, job.letter.body)
                    self._log(f"Replied on issue {job.issue}" + (f": {comment.html_url}" if comment.html_url else "."))
                    self.remove_progress_comments(job.issue, job.letter.ends)
            except Refused as error:
                if not error.gone:
                    raise
                self._log(f"Issue {job.issue} is gone, so the reply is dropped: {error}")
            self.update(key, letter=None)

    def post_replies(self, retry_at: dict[str, float]) -> list[MachineFault]:
        """A reply that is refused, as on a locked issue, gets a time in `retry_at`, and the others go ahead."""
        faults: list[MachineFault] = []
        for job in self.all():
            try:
                if job.letter and time.monotonic() > retry_at.get(job.key, 0):
                    self.post_reply(job.key)
            except MachineFault as error:
                fault = MachineFault(f"The reply on issue {job.issue} is stored, but not posted yet: {error}")
                if isinstance(error, Locked):  # nothing is wrong with the bot
                    self._log(str(fault))
                else:
                    faults.append(fault)
                if not isinstance(error, Refused) or error.status == 401:
                    break
                retry_at[job.key] = time.monotonic() + _REFUSED_RETRY_SECONDS
        return faults

    def remove_progress_comments(self, issue: int, keys: Sequence[str]) -> None:
        posted = self._client.own_comments(issue) if keys and issue else {}
        for comment in filter(None, (posted.get(f"progress:{key}") for key in keys)):
            try:
                self._client.delete_comment(comment.id)
            except MachineFault:
                try:
                    self._client.edit_comment(comment.id, marked("This search has ended: see below.", "ended"))
                except Refused as error:
                    if not error.gone:
                        self._log(f"The progress comment on issue {issue} can't be removed: {error}")

    def _is_running(self, job: BotJob) -> bool:
        with locks.if_unused(self.lock(job.key)) as idle:
            return not idle
