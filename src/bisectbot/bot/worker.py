"""Run one queued job, and store the reply with its result."""

import traceback
from contextlib import suppress
from dataclasses import replace

from ..commands.run import bisect
from ..errors import Cancelled, MachineFault, Mistake
from ..github.api import Refused
from ..github.client import thread_texts
from ..model.results import Result
from ..reports.markdown import result_markdown
from ..stats.model import Ending
from ..system import locks
from . import replies
from .answers import answer_check, answer_ci, answer_shrink
from .bot import Bot
from .commands import validate
from .follow_ups import explainable, queue_follow_up, run_follow_up
from .progress_comment import JobCancel, ProgressComment
from .queue import BotJob, PendingReply, State

_POSTS_TAKEN_AS_HINTS = 20


def run_job(bot: Bot, key: str) -> Result | None:
    """The result of a search that ran to its end. A MachineFault is raised after it has been reported."""
    with locks.exclusive(bot.jobs.lock(key), bot.context.cancel):
        if not (job := bot.jobs.get(key)) or job.state != "queued":
            return None
        try:
            if not job.order:
                answers = {"ci": answer_ci, "test": answer_check, "shrink": answer_shrink}
                answer = answers.get(job.action, run_follow_up)
                _end(bot, job, "done", job.reply_key, answer(bot, job))
                return None
            result = _search(bot, job)
        except Cancelled:
            if bot.context.cancel.is_set():
                raise
            # A job that is still queued wasn't cancelled by anyone: its time ran out before there was any result.
            _end(bot, job, "done", job.reply_key, f"**The time ran out.** {replies.how_to_resume(job)}")
            bot.log(f"The search on issue {job.issue} was stopped.")
            with suppress(MachineFault):
                bot.jobs.remove_progress_comments(job.issue, [key])
        except Mistake as error:
            bot.jobs.update(key, action="mistake")
            _end(bot, job, "done", job.reply_key, replies.mistake(str(error)))
        except Exception as error:
            raise _report_fault(bot, job, error) from error
        else:
            if result.culprit and bot.context.config.bot.explain:
                queue_follow_up(bot, job, "explain", result.id)
            _end(bot, job, "done", job.reply_key, _comment(bot, job, result))
            return result
        return None


def _search(bot: Bot, job: BotJob) -> Result:
    assert job.order
    config, progress = bot.context.config, ProgressComment(bot, job)
    with progress.shown():
        # Validate again, since the configuration may have changed while it waited.
        command = bot.repository.pin(validate(job.order, config), bot.context)
        bot.jobs.update(job.key, order=command)
        request = replace(
            command.request(), repo=bot.repository.location(), config=bot.config_file, jobs=config.bot.jobs
        )
        time_left = max(0.001, config.bot.max_time - job.seconds)
        fresh = request.fresh and not job.search_id
        bounded = replace(request, fresh=fresh, max_time=time_left, hint_texts=_hints(bot, job))
        result = bisect(bounded, replace(bot.context, listener=progress, cancel=JobCancel(bot, job.key)))
    return result.but(command=request.command_line())


def _hints(bot: Bot, job: BotJob) -> tuple[str, ...]:
    """The issue's text. It only orders the runs, so a search does without it if that can't be read."""
    try:
        texts = thread_texts(bot.client.issue(job.issue), bot.client.comments(job.issue)) if job.issue else []
    except (MachineFault, Mistake):
        return ()
    return tuple(texts[:_POSTS_TAKEN_AS_HINTS])


def _comment(bot: Bot, job: BotJob, result: Result) -> str:
    out_of_time = result.ending == Ending.BUDGET
    shown = result.but(advice=()) if out_of_time else result
    settings, links = bot.context.config.bot, bot.client.links(result.culprit)
    parts = [result_markdown(shown, links)]
    if out_of_time:
        parts.append(replies.how_to_resume(job))
    parts.append(job.note)
    if settings.mention_author and links and links.author and result.kind != "fix":
        parts.append(f"@{links.author}, this commit came from your pull request.")
    if result.culprit and not settings.explain:
        revert = "" if result.kind == "fix" else ", and tests a revert"
        parts.append(f"`/bisect explain` looks for its guilty hunks{revert}.")
    return explainable("\n\n".join(part.strip() for part in parts if part), result)


def _end(bot: Bot, job: BotJob, state: State, key: str, body: str) -> None:
    bot.jobs.update(job.key, "queued", state=state, letter=PendingReply(key=key, body=body, ends=(job.key,)))


def _report_fault(bot: Bot, job: BotJob, error: Exception) -> MachineFault:
    """Store a reply about the fault. If GitHub is down too, that may be the cause, so the job stays queued."""
    if not isinstance(error, MachineFault | OSError):
        traceback.print_exception(error)
        error = MachineFault(f"bisectbot itself failed: {error!r}. Please report this.")
    if not job.issue or _github_is_up(bot, job.issue):
        _end(bot, job, "stalled", f"fault:{job.key}", replies.fault(job, str(error)))
    return MachineFault(str(error))


def _github_is_up(bot: Bot, issue: int) -> bool:
    try:
        bot.client.comments(issue)
    except MachineFault as error:  # a deleted or transferred issue must not keep its search in the queue
        return isinstance(error, Refused) and error.status != 401
    return True
