"""Take in a command: answer it, or put its search in the queue. Taking one in again changes nothing."""

import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cached_property

from ..errors import MachineFault, Mistake
from ..github.markers import marked
from ..github.models import Comment
from ..github.threads import texts_of
from ..reports.escaping import link
from ..system import locks
from . import replies, suggesting
from .bot import Bot
from .commands import Command, parse_command
from .events import Mention
from .orders import NEEDED, Order, headers, vet
from .queue import Action, Job, Letter

_PROGRESS = "progress:"


def receive(bot: Bot, mention: Mention, polled: bool = False, gate: bool = False) -> Job:
    """A `gate` is a machine that only lets searches through to another: it has no history to look revisions up in."""
    with locks.exclusive(bot.jobs.lock("desk")):
        if not (job := bot.jobs.get(mention.key)):
            bot.jobs.add(job := _Visit(bot, mention, polled, gate).job())
            bot.log(f"{mention.user} on issue {mention.issue}: {job.order.line if job.order else job.action}")
            if job.order and job.issue:
                with suppress(MachineFault):  # the search posts it, if this can't
                    bot.client.comment_once(job.issue, job.progress_key, replies.progress_text(job))
    return job


class _Visit:
    def __init__(self, bot: Bot, mention: Mention, polled: bool, gate: bool) -> None:
        self._bot, self._mention, self._gate = bot, mention, gate
        self._client, self._config = bot.client, bot.context.config
        self._job = Job(key=mention.key, issue=mention.issue, user=mention.user, received=time.time(), polled=polled)

    def job(self) -> Job:
        mention = self._mention
        listed = {name.lower().removeprefix("@") for name in self._config.bot.users}
        if not (mention.comment is None or mention.user.lower() in listed or self._client.can_write(mention.user)):
            # Once for each issue, so that nobody can make the bot flood one.
            return self._reply("refusal", replies.refusal(mention.user), key=f"refusal:{mention.user}")
        if self._job.reply_key in self._posted:
            return self._job.model_copy(update={"action": "repeat"})
        if mention.comment is not None:
            self._client.react(mention.comment, "eyes")
        try:
            command = parse_command(mention.lines)
            match command.verb:
                case "help":
                    return self._reply("help", replies.help_text(headers(self._config)))
                case "status":
                    return self._status()
                case "cancel":
                    return self._cancel()
            return self._search(command)
        except Mistake as error:
            return self._reply("mistake", replies.mistake(str(error)), ends=(mention.key,))

    @cached_property
    def _comments(self) -> list[Comment]:
        return self._client.comments(self._job.issue) if self._job.issue else []

    @cached_property
    def _posted(self) -> dict[str, Comment]:
        return self._client.by_key(self._comments)

    def _reply(self, action: Action, body: str, key: str | None = None, ends: tuple[str, ...] = ()) -> Job:
        letter = Letter(key=key or self._job.reply_key, body=body, ends=ends)
        return self._job.model_copy(update={"action": action, "letter": letter})

    def _searches_here(self) -> dict[str, str]:
        """A line on each. In Actions a search runs on another machine, and shows only by its progress comment."""
        lines = {
            key.removeprefix(_PROGRESS): f"{comment.body.splitlines()[0]} ({link('progress', comment.html_url)})"
            for key, comment in self._posted.items()
            if key.startswith(_PROGRESS) and key.replace(_PROGRESS, "reply:") not in self._posted
        }
        pending = (job for job in self._bot.jobs.pending() if job.issue == self._job.issue)
        return lines | {job.key: replies.first_line(job) for job in pending}

    def _status(self) -> Job:
        elsewhere = sum(job.issue != self._job.issue for job in self._bot.jobs.pending())
        return self._reply("status", replies.status(list(self._searches_here().values()), elsewhere))

    def _cancel(self) -> Job:
        """The reply stands as each search's own. A search stops when it finds that in the store, or on GitHub."""
        keys = tuple(self._searches_here())
        for key in keys:
            self._bot.jobs.update(key, "queued", state="done")
        body = marked(replies.cancelled(self._job.user, len(keys)), *(f"reply:{key}" for key in keys))
        return self._reply("cancel", body, ends=keys)

    def _search(self, command: Command) -> Job:
        order, note = vet(Order(settings=command.settings, params=command.params), self._config), ""
        if not order.settings.keys() >= set(NEEDED):
            suggestion = suggesting.suggest(order, self._thread(), self._config, on_the_machine=not self._gate)
            if command == Command() or suggestion.missing:
                return self._reply("proposal", suggestion.as_reply())
            order, note = vet(suggestion.order, self._config), suggestion.note
        order.request()  # raises for what `run` would refuse
        if not self._gate:
            with suppress(MachineFault):  # the search tries again, and reports it
                order = self._bot.source.pin(order, self._bot.context)
        pending = self._bot.jobs.pending()
        if any((job.issue, job.order) == (self._job.issue, order) for job in pending):
            raise Mistake("The same search is already running or waiting on this issue.")
        if (count := max(len(pending), self._waiting_elsewhere())) >= self._config.bot.max_queue:
            raise Mistake(f"The queue is full: it holds {count}. Post the line again when a search has ended.")
        return self._job.model_copy(update={"state": "queued", "order": order, "note": note})

    def _thread(self) -> list[str]:
        number = self._job.issue
        return texts_of(self._mention.report or self._client.issue(number), self._comments) if number else []

    def _waiting_elsewhere(self) -> int:
        """Actions drops a job that has waited for a day, so an older progress comment stands for none."""
        if not self._gate:
            return 0
        try:
            recent = self._client.by_key(self._client.comments_since(datetime.now(UTC) - timedelta(days=1)))
        except MachineFault:
            recent = self._posted
        return sum(key.startswith(_PROGRESS) and key != self._job.progress_key for key in recent)
