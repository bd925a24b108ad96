"""`bot serve`: one thread polls GitHub for commands, while the other runs the queue's searches in turn."""

import threading
import traceback
from datetime import UTC, datetime, timedelta

from ..errors import MachineFault, Mistake
from ..github.api import Refused, Unavailable
from ..store.store import Records, Store
from ..stored import Stored
from ..system import locks
from . import outbox
from .bot import Bot
from .events import polled_mention
from .intake import receive
from .worker import work

_FIRST_LOOK_BACK = timedelta(days=1)
_OVERLAP = timedelta(minutes=5)  # a comment can show up in the list after a later one


class _Place(Stored):
    newest: datetime  # of the comments that were all taken in, by GitHub's clock


def serve(bot: Bot, once: bool = False) -> None:
    """With `once`, until the queue is empty."""
    with locks.if_unused(bot.jobs.lock("serve")) as alone:
        if not alone:
            raise Mistake(f"Another `bisectbot bot serve` is serving {bot.client.repository} on this machine.")
        _Server(bot).run(once)


class _Server:
    def __init__(self, bot: Bot) -> None:
        self._bot, self._interval = bot, bot.context.config.bot.interval
        self._places = Records(Store(bot.context.home), "bot-places", _Place)
        self._over, self._news = threading.Event(), threading.Event()
        self._complaints: set[str] = set()
        self._resting: dict[str, float] = {}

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
        self._complain(faults + self._deliver())
        poller = threading.Thread(target=self._keep_polling, daemon=True)
        poller.start()
        tried: set[str] = set()
        try:
            faults += self._drain(tried)
            while not once:
                self._news.wait(self._interval)
                self._news.clear()
                self._drain(set())
        finally:
            self._over.set()
        poller.join()
        faults += self._drain(tried)  # what the poller took in last
        if faults := faults + outbox.deliver_all(bot, {}):
            raise faults[0]

    def _drain(self, tried: set[str]) -> list[MachineFault]:
        """Gives each search in the queue one try."""
        bot, faults = self._bot, []
        while job := next((job for job in bot.jobs.all() if job.state == "queued" and job.key not in tried), None):
            tried.add(job.key)
            try:
                work(bot, job.key)
            except MachineFault as error:
                faults.append(error)
                bot.log(f"The search on issue {job.issue} stopped: {error}")
            self._complain(self._deliver())
        return faults

    def _keep_polling(self) -> None:
        while not self._over.wait(self._interval):
            try:
                self._complain(self._poll() + self._deliver())
            except MachineFault as error:
                self._complain([error])
            except Exception:  # a dead poller would leave the bot deaf, and looking well
                traceback.print_exc()

    def _poll(self) -> list[MachineFault]:
        """Takes in each new command. One that can't be taken in yet is seen again next time."""
        bot, faults, topic = self._bot, list[MachineFault](), self._bot.jobs.topic
        if not (place := self._places.get(topic)):
            self._places.put(topic, place := _Place(newest=datetime.now(UTC) - _FIRST_LOOK_BACK))
        comments = bot.client.comments_since(place.newest - _OVERLAP)
        for mention in filter(None, map(polled_mention, comments)):
            if bot.jobs.get(mention.key):
                continue
            try:
                receive(bot, mention, polled=True)
                self._news.set()
            except Refused as error:
                faults += [] if error.gone else [error]
        if (
            not faults
            and (times := [one.updated_at for one in comments if one.updated_at])
            and max(times) != place.newest
        ):
            self._places.put(topic, _Place(newest=max(times)))
            bot.jobs.forget_old(max(times).timestamp())  # not by the clock: a quiet repository's last stay in view
        return faults

    def _deliver(self) -> list[MachineFault]:
        return outbox.deliver_all(self._bot, self._resting)

    def _complain(self, faults: list[MachineFault]) -> None:
        """Of each fault once, for as long as it lasts."""
        said, self._complaints = self._complaints, set(map(str, faults))
        for message in self._complaints - said:
            self._bot.log(f"{message} Trying again.")
