"""`bot serve`: one thread polls GitHub for commands, while the other runs the queue's searches in turn."""

import threading
import traceback
from datetime import UTC, datetime, timedelta

from ..errors import MachineFault, Mistake
from ..github.api import Refused, Unavailable
from ..github.models import Comment
from ..model.stored import Stored
from ..store.store import Records, Store
from ..system import locks
from .bot import Bot
from .events import trigger_in
from .intake import receive
from .worker import run_job

_FIRST_LOOK_BACK = timedelta(days=1)
_OVERLAP = timedelta(minutes=5)  # a comment can show up in the list after a later one


class _Cursor(Stored):
    newest: datetime  # every comment up to this time, by GitHub's clock, has been received


def serve(bot: Bot, once: bool = False) -> None:
    """With `once`, return when the queue is empty."""
    with locks.if_unused(bot.jobs.lock("serve")) as alone:
        if not alone:
            raise Mistake(f"Another `bisectbot bot serve` is serving {bot.client.repository} on this machine.")
        _Poller(bot).run(once)


class _Poller:
    def __init__(self, bot: Bot) -> None:
        self._bot, self._interval = bot, bot.context.config.bot.interval
        self._cursors = Records(Store(bot.context.home), "bot-places", _Cursor)
        self._stopping, self._new_command = threading.Event(), threading.Event()
        self._logged: set[str] = set()
        self._handled: set[Comment] = set()  # polls overlap, and an ignored command is logged only once
        self._retry_at: dict[str, float] = {}

    def run(self, once: bool) -> None:
        bot = self._bot
        try:
            faults = self._poll()
        except Unavailable as error:
            faults = [error]
        except Refused as error:
            if not error.gone:
                raise
            raise Mistake(f"There is no repository {bot.client.repository}, or the token may not see it.") from error
        bot.log(f"Serving {bot.client.repository}.")
        self._log_faults(faults + self._post_replies())
        poller = threading.Thread(target=self._keep_polling, daemon=True)
        poller.start()
        tried: set[str] = set()
        try:
            faults += self._run_queue(tried)
            while not once:
                self._new_command.wait(self._interval)
                self._new_command.clear()
                self._run_queue(set())
        finally:
            self._stopping.set()
        poller.join()
        faults += self._run_queue(tried)  # what the last poll queued
        if faults := faults + bot.jobs.post_replies({}):
            raise faults[0]

    def _run_queue(self, tried: set[str]) -> list[MachineFault]:
        """Gives each search in the queue one try."""
        bot, faults = self._bot, []
        while job := next((job for job in bot.jobs.all() if job.state == "queued" and job.key not in tried), None):
            tried.add(job.key)
            try:
                run_job(bot, job.key)
            except MachineFault as error:
                faults.append(error)
                bot.log(f"The search on issue {job.issue} stopped: {error}")
            self._log_faults(self._post_replies())
        return faults

    def _keep_polling(self) -> None:
        while not self._stopping.wait(self._interval):
            try:
                self._log_faults(self._poll() + self._post_replies())
            except MachineFault as error:
                self._log_faults([error])
            except Exception:  # if this thread died, the bot would ignore commands without any sign
                traceback.print_exc()

    def _poll(self) -> list[MachineFault]:
        """Receive each new command. After a fault the cursor stays, so the next poll tries again."""
        bot, faults, topic = self._bot, list[MachineFault](), self._bot.jobs.topic
        if not (cursor := self._cursors.get(topic)):
            self._cursors.put(topic, cursor := _Cursor(newest=datetime.now(UTC) - _FIRST_LOOK_BACK))
        comments = bot.client.comments_since(cursor.newest - _OVERLAP)
        seen, self._handled = self._handled, set()
        for comment in comments:
            if comment in seen or bot.jobs.get(str(comment.id)) or not (trigger := trigger_in(comment, bot.log)):
                self._handled.add(comment)
                continue
            try:
                receive(bot, trigger, polled=True)
                self._new_command.set()
            except Refused as error:
                if error.gone:
                    bot.log(f"Ignored the command in comment {comment.id}: issue {trigger.issue} is gone. {error}")
                    self._handled.add(comment)
                else:
                    faults.append(error)
        times = [one.updated_at for one in comments if one.updated_at]
        if not faults and times and max(times) != cursor.newest:
            self._cursors.put(topic, _Cursor(newest=max(times)))
            bot.jobs.forget_old(max(times).timestamp())  # by the cursor, so no job that a poll can see is forgotten
        return faults

    def _post_replies(self) -> list[MachineFault]:
        return self._bot.jobs.post_replies(self._retry_at)

    def _log_faults(self, faults: list[MachineFault]) -> None:
        """Log a fault only when it is new, not at every poll."""
        said, self._logged = self._logged, set(map(str, faults))
        for message in self._logged - said:
            self._bot.log(f"{message} Trying again.")
