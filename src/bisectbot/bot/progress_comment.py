"""The comment that shows a running search's progress. A thread updates it, so GitHub never delays the search."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..engine.progress import Listener, Progress
from ..errors import MachineFault
from ..github.models import marked, unmarked
from ..model.results import CommitInfo, Run
from ..system.cancelling import Cancel
from . import replies
from .bot import Bot
from .queue import BotJob

_STORE_SECONDS = 0.5


class JobCancel(Cancel):
    """Set once the job is no longer queued, even if another process cancelled it."""

    def __init__(self, bot: Bot, key: str) -> None:
        super().__init__(bot.context.cancel)
        self._jobs, self._key, self._next_look = bot.jobs, key, 0.0

    def is_set(self) -> bool:
        if time.monotonic() > self._next_look:
            self._next_look = time.monotonic() + _STORE_SECONDS
            if not (job := self._jobs.get(self._key)) or job.state != "queued":
                self.set()
        return super().is_set()


class ProgressComment(Listener):
    def __init__(self, bot: Bot, job: BotJob) -> None:
        self._bot, self._job, self._log = bot, job, bot.context.listener
        self._progress: Progress | None = None
        self._started = time.monotonic()

    def notice(self, text: str) -> None:
        self._log.notice(text)

    def finished(self, commit: CommitInfo, run: Run) -> None:
        self._log.finished(commit, run)

    def progress(self, progress: Progress) -> None:
        if not self._progress:  # stored at once: from now on a restart resumes, even if the command says `fresh`
            self._bot.jobs.update(self._job.key, search_id=progress.search_id)
        self._progress = progress
        self._log.progress(progress)

    @contextmanager
    def shown(self) -> Iterator[None]:
        over = threading.Event()
        thread = threading.Thread(target=self._keep_updating, args=[over], daemon=True)
        thread.start()
        try:
            yield
        except KeyboardInterrupt:
            # Don't wait long for GitHub: Actions kills a cancelled job after ten seconds.
            over.set()
            thread = threading.Thread(target=self._show_interrupted, args=[thread], daemon=True)
            thread.start()
            thread.join(5)
            raise
        finally:
            if not over.is_set():
                over.set()
                thread.join()

    def _keep_updating(self, over: threading.Event) -> None:
        interval = self._bot.context.config.bot.interval
        pause, complaint = min(1.0, interval), ""
        while not over.wait(pause):
            pause = min(2 * pause, interval)
            try:
                self._show(replies.headline(self._progress) if self._progress else "Starting", self._progress)
            except MachineFault as error:
                if str(error) != complaint:
                    complaint = str(error)
                    self._bot.log(f"The search goes on, but its progress can't be shown: {error}")

    def _show_interrupted(self, updater: threading.Thread) -> None:
        updater.join()
        when = "the bot is back" if self._job.polled else "its job is run again"
        with suppress(MachineFault):
            self._show(f"Interrupted; it resumes when {when}", None)

    def _show(self, headline: str, progress: Progress | None) -> None:
        client, job = self._bot.client, self._job.but(headline=headline)
        self._bot.jobs.update(job.key, headline=headline, seconds=job.seconds + time.monotonic() - self._started)
        if not job.issue:
            return
        posted, text = client.own_comments(job.issue), replies.progress_text(job, progress)
        if job.reply_key in posted:  # cancelled from another machine
            self._bot.jobs.update(job.key, "queued", state="done")
        elif not (comment := posted.get(job.progress_key)):
            client.comment_once(job.issue, job.progress_key, text)
        elif unmarked(comment.body) != text:
            client.edit_comment(comment.id, marked(text, job.progress_key))
