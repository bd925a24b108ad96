"""Post what is stored to be posted, and take down the progress comments that it replaces."""

import time
from collections.abc import Sequence

from ..errors import MachineFault
from ..github.api import Refused
from ..github.markers import marked
from ..system import locks
from .bot import Bot
from .queue import Job

_REST_SECONDS = 3600


def deliver(bot: Bot, key: str) -> None:
    """If this raises, the letter stays for the next try."""
    with locks.exclusive(bot.jobs.lock("outbox")):
        if not (job := bot.jobs.get(key)) or not job.letter:
            return
        try:
            _post(bot, job)
        except Refused as error:
            if not error.gone:
                raise
            bot.log(f"Issue {job.issue} is gone, so the reply is dropped: {error}")
        bot.jobs.update(key, letter=None)


def deliver_all(bot: Bot, resting: dict[str, float]) -> list[MachineFault]:
    """A letter that is forbidden, as on a locked issue, holds up no other. It is put in `resting` for a while."""
    faults: list[MachineFault] = []
    for job in bot.jobs.all():
        try:
            if job.letter and time.monotonic() > resting.get(job.key, 0):
                deliver(bot, job.key)
        except MachineFault as error:
            faults.append(MachineFault(f"The reply on issue {job.issue} is stored, but not posted yet: {error}"))
            if not isinstance(error, Refused) or error.status == 401:
                break
            resting[job.key] = time.monotonic() + _REST_SECONDS
    return faults


def take_down(bot: Bot, issue: int, keys: Sequence[str]) -> None:
    """The progress comments of these jobs."""
    posted = bot.client.own_comments(issue) if keys and issue else {}
    for comment in filter(None, (posted.get(f"progress:{key}") for key in keys)):
        try:
            bot.client.delete_comment(comment.id)
        except MachineFault:
            try:
                bot.client.edit_comment(comment.id, marked("This search has ended: see below.", "ended"))
            except Refused as error:
                if not error.gone:
                    bot.log(f"The progress comment on issue {issue} has to stay: {error}")


def _post(bot: Bot, job: Job) -> None:
    assert job.letter
    if job.issue:
        comment = bot.client.comment_once(job.issue, job.letter.key, job.letter.body)
        bot.log(f"Replied on issue {job.issue}" + (f": {comment.html_url}" if comment.html_url else "."))
        take_down(bot, job.issue, job.letter.ends)
