"""Receive a command: answer it, or queue its search. Receiving it again changes nothing."""

import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cached_property

from ..commands.parts import clone_at_hand
from ..errors import MachineFault, Mistake
from ..github.client import thread_texts
from ..github.models import Comment, marked
from ..reports.escaping import link
from ..system import locks
from . import replies, suggestions
from .bot import Bot
from .commands import SearchCommand, missing_from, parse_command, probe_headers, validate
from .events import Trigger
from .follow_ups import latest_named, latest_search
from .questions import CheckCommand, CiCommand, check_links, ci_proposal
from .queue import Action, BotJob, PendingReply

_PROGRESS = "progress:"


def receive(bot: Bot, trigger: Trigger, polled: bool = False, gate: bool = False) -> BotJob:
    """With `gate`, another machine runs the search. This one has no clone, so it can't check the revisions."""
    with locks.exclusive(bot.jobs.lock("intake")):
        if not (job := bot.jobs.get(trigger.key)):
            bot.jobs.add(job := _Intake(bot, trigger, polled, gate).job())
            bot.log(f"{trigger.user} on issue {trigger.issue}: {job.line if job.state == 'queued' else job.action}")
            if job.state == "queued" and job.issue:
                with suppress(MachineFault):  # the search posts it later if this fails
                    bot.client.comment_once(job.issue, job.progress_key, replies.progress_text(job))
    return job


class _Intake:
    def __init__(self, bot: Bot, trigger: Trigger, polled: bool, gate: bool) -> None:
        self._bot, self._trigger, self._gate = bot, trigger, gate
        self._client, self._config = bot.client, bot.context.config
        self._job = BotJob(key=trigger.key, issue=trigger.issue, user=trigger.user, received=time.time(), polled=polled)

    def job(self) -> BotJob:
        trigger = self._trigger
        listed = {name.lower().removeprefix("@") for name in self._config.bot.users}
        if not (trigger.comment is None or trigger.user.lower() in listed or self._client.can_write(trigger.user)):
            # Once for each issue, so that nobody can make the bot flood one.
            return self._reply("refusal", replies.refusal(trigger.user), key=f"refusal:{trigger.user}")
        if self._job.reply_key in self._posted:
            return self._job.but(action="repeat")
        if trigger.comment is not None:
            self._client.react(trigger.comment, "eyes")
        try:
            match parse_command(trigger.lines):
                case "help":
                    return self._reply("help", replies.help_text(probe_headers(self._config)))
                case "status":
                    return self._status()
                case "explain":
                    return self._explain()
                case "shrink":
                    return self._shrink()
                case SearchCommand() as command:
                    return self._search(command)
                case CiCommand() as red_run:
                    return self._ci(red_run)
                case CheckCommand() as check:
                    return self._check(check)
            return self._cancel()
        except Mistake as error:
            return self._reply("mistake", replies.mistake(str(error)), ends=(trigger.key,))

    @cached_property
    def _comments(self) -> list[Comment]:
        return self._client.comments(self._job.issue) if self._job.issue else []

    @cached_property
    def _posted(self) -> dict[str, Comment]:
        return self._client.by_key(self._comments)

    def _reply(self, action: Action, body: str, key: str | None = None, ends: tuple[str, ...] = ()) -> BotJob:
        letter = PendingReply(key=key or self._job.reply_key, body=body, ends=ends)
        return self._job.but(action=action, letter=letter)

    def _searches_here(self) -> dict[str, str]:
        """A status line for each search on this issue. One on another machine is known by its progress comment."""
        lines = {
            key.removeprefix(_PROGRESS): f"{comment.body.splitlines()[0]} ({link('progress', comment.html_url)})"
            for key, comment in self._posted.items()
            if key.startswith(_PROGRESS) and key.replace(_PROGRESS, "reply:") not in self._posted
        }
        pending = (job for job in self._bot.jobs.pending() if job.issue == self._job.issue)
        return lines | {job.key: replies.first_line(job) for job in pending}

    def _status(self) -> BotJob:
        elsewhere = sum(job.issue != self._job.issue for job in self._bot.jobs.pending())
        return self._reply("status", replies.status(list(self._searches_here().values()), elsewhere))

    def _cancel(self) -> BotJob:
        """The reply carries each search's reply key. A search on another machine stops when it sees its key."""
        keys = tuple(self._searches_here())
        for key in keys:
            self._bot.jobs.update(key, "queued", state="done")
        body = marked(replies.cancelled(self._job.user, len(keys)), *(f"reply:{key}" for key in keys))
        return self._reply("cancel", body, ends=keys)

    def _search(self, command: SearchCommand) -> BotJob:
        is_bare = not (command.settings or command.params)
        if is_bare and (proposal := ci_proposal(self._thread, self._config.bot, self._client.repository)):
            return self._reply("proposal", proposal)
        command, note = validate(command, self._config), ""
        if missing_from(command, self._config):
            clone = clone_at_hand(self._bot.repository.location(), self._bot.context)
            suggestion = suggestions.suggest(command, self._thread, self._config, not self._gate, clone)
            if is_bare or suggestion.placeholders:
                return self._reply("proposal", suggestion.as_reply())
            command, note = validate(suggestion.command, self._config), suggestion.note
        command.request()  # raises for what `run` would refuse
        if not self._gate:
            with suppress(MachineFault):  # the search tries again, and reports it
                command = self._bot.repository.pin(command, self._bot.context)
        return self._queued(order=command, note=note)

    def _ci(self, command: CiCommand) -> BotJob:
        check_links(command, self._config.bot, self._client.repository)
        if not command.links and not self._job.issue:
            raise Mistake("Give the link of a red build or job.")
        return self._queued(action="ci", ci=command)

    def _check(self, command: CheckCommand) -> BotJob:
        if not (search_id := latest_search(self._our_keys())):
            raise Mistake("No search on this issue has seen a failure yet, so there is none to look for.")
        return self._queued(action="test", check=command, about=search_id)

    def _shrink(self) -> BotJob:
        if not (search_id := latest_search(self._our_keys())):
            raise Mistake("No search on this issue has seen a failure, so there is none to shrink.")
        return self._queued(action="shrink", about=search_id)

    def _our_keys(self) -> list[str]:
        issue = [self._trigger.report or self._client.issue(self._job.issue)] if self._job.issue else []  # the watch's
        return [key for post in (*issue, *self._comments) if self._client.is_ours(post) for key in post.keys]

    def _explain(self) -> BotJob:
        if not (search_id := latest_named(self._our_keys())):
            raise Mistake("No search on this issue has named a commit yet, so there is nothing to explain.")
        return self._queued(action="explain", about=search_id)

    def _queued(self, **what: object) -> BotJob:
        new, pending = self._job.but(state="queued", **what), self._bot.jobs.pending()
        if any((job.issue, job.line, job.about) == (new.issue, new.line, new.about) for job in pending):
            raise Mistake("The same search is already running or waiting on this issue.")
        if (count := max(len(pending), self._waiting_elsewhere())) >= self._config.bot.max_queue:
            raise Mistake(f"The queue is full: it holds {count}. Post the line again when a search has ended.")
        return new

    @cached_property
    def _thread(self) -> list[str]:
        number = self._job.issue
        return thread_texts(self._trigger.report or self._client.issue(number), self._comments) if number else []

    def _waiting_elsewhere(self) -> int:
        """Actions drops a job that has waited for a day, so older progress comments aren't counted."""
        if not self._gate:
            return 0
        try:
            recent = self._client.by_key(self._client.comments_since(datetime.now(UTC) - timedelta(days=1)))
        except MachineFault:
            recent = self._posted
        return sum(key.startswith(_PROGRESS) and key != self._job.progress_key for key in recent)
