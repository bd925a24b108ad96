"""Run one queued search, and store the comment that ends it."""

import traceback
from contextlib import suppress
from dataclasses import replace

from ..commits.run import bisect
from ..errors import Cancelled, MachineFault, Mistake
from ..reports.markdown import result_markdown
from ..results import Result
from ..search.model import Ending
from ..system import locks
from . import outbox, replies
from .bot import Bot
from .orders import vet
from .progress_comment import Presence, Recall
from .queue import Job, Letter, State


def work(bot: Bot, key: str) -> Result | None:
    """None if it was cancelled, refused or done already. A MachineFault is raised after it has been reported."""
    with locks.exclusive(bot.jobs.lock(key), bot.context.cancel):
        if not (job := bot.jobs.get(key)) or job.state != "queued":
            return None
        try:
            result = _search(bot, job)
        except Cancelled:
            if bot.context.cancel.is_set():
                raise
            # If it is still queued then nobody cancelled it: the time ran out where there is no result to give.
            _end(bot, job, "done", job.reply_key, f"**The time ran out.** {replies.going_on(job)}")
            bot.log(f"The search on issue {job.issue} was stopped.")
            with suppress(MachineFault):
                outbox.take_down(bot, job.issue, [key])
        except Mistake as error:
            bot.jobs.update(key, action="mistake")
            _end(bot, job, "done", job.reply_key, replies.mistake(str(error)))
        except Exception as error:
            raise _stall(bot, job, error) from error
        else:
            _end(bot, job, "done", job.reply_key, _comment(bot, job, result))
            return result
        return None


def _search(bot: Bot, job: Job) -> Result:
    assert job.order
    config, presence = bot.context.config, Presence(bot, job)
    with presence.shown():
        # Again, since the configuration may have changed while it waited.
        order = bot.source.pin(vet(job.order, config), bot.context)
        bot.jobs.update(job.key, order=order)
        request = replace(order.request(), repo=bot.source.repo(), config=bot.config_file, jobs=config.bot.jobs)
        time_left = max(0.001, config.bot.max_time - job.seconds)
        bounded = replace(request, fresh=request.fresh and not job.search_id, max_time=time_left)
        result = bisect(bounded, replace(bot.context, listener=presence, cancel=Recall(bot, job.key)))
    return result.model_copy(update={"command": request.command_line()})


def _comment(bot: Bot, job: Job, result: Result) -> str:
    out_of_time = result.ending == Ending.BUDGET
    shown = result.model_copy(update={"advice": ()}) if out_of_time else result
    parts = [result_markdown(shown, bot.client.links(result.culprit)), replies.going_on(job) * out_of_time, job.note]
    return "\n\n".join(part.strip() for part in parts if part)


def _end(bot: Bot, job: Job, state: State, key: str, body: str) -> None:
    bot.jobs.update(job.key, "queued", state=state, letter=Letter(key=key, body=body, ends=(job.key,)))


def _stall(bot: Bot, job: Job, error: Exception) -> MachineFault:
    """While GitHub is down, that may be the very fault, so the job stays in the queue."""
    if not isinstance(error, MachineFault | OSError):
        traceback.print_exception(error)
        error = MachineFault(f"bisectbot itself failed: {error!r}. Please report this.")
    with suppress(MachineFault):
        if job.issue:
            bot.client.comments(job.issue)
        _end(bot, job, "stalled", f"fault:{job.key}", replies.fault(job, str(error)))
    return MachineFault(str(error))
