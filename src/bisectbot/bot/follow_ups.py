"""What may follow a search that named a commit: its explanation, and then a pull request with the revert.

Each is a job of its own in the queue, so the name is posted first, and a restart goes on where the bot was.
"""

import time
from collections.abc import Iterable
from dataclasses import replace

from ..commands.explain import explain
from ..errors import Mistake
from ..github.client import Client
from ..github.models import marked
from ..model.ci import CiResult
from ..model.request import Request
from ..model.results import Result
from ..reports.ci_table import ci_markdown
from ..reports.markdown import analysis_markdown
from ..store.analyses import analysis_of
from ..store.store import Store
from .bot import Bot
from .draft_revert import open_draft
from .progress_comment import JobCancel, ProgressComment
from .queue import Action, BotJob

_NAMED = "named:"
_SEARCHED = "searched:"


def explainable(body: str, result: Result) -> str:
    """A result's comment, with the hidden keys by which `/bisect explain` and `/bisect test` find its search."""
    if result.culprit:
        return marked(body, _NAMED + result.id)
    return marked(body, _SEARCHED + result.id) if result.failure or result.metric else body


def ci_comment(result: CiResult, client: Client, *last_words: str) -> str:
    """`/bisect explain` takes its first culprit, and `/bisect test` all of its searches."""
    body = "\n\n".join([ci_markdown(result, client.links).strip(), *last_words])
    return marked(explainable(body, result.groups[0].result), _SEARCHED + result.id) if result.groups else body


def latest_named(keys: Iterable[str]) -> str | None:
    """The search's id, from the hidden keys of the bot's comments, oldest first."""
    return next((key.removeprefix(_NAMED) for key in reversed(list(keys)) if key.startswith(_NAMED)), None)


def latest_search(keys: Iterable[str]) -> str | None:
    """The same, whether or not it named a commit."""
    ours = [key for key in keys if key.startswith((_NAMED, _SEARCHED))]
    return ours[-1].partition(":")[2] if ours else None


def queue_follow_up(bot: Bot, job: BotJob, action: Action, search_id: str) -> None:
    """Call this before the job ends, so that no kill falls between the two."""
    if (now := bot.jobs.get(job.key)) and now.state == "queued" and not bot.jobs.get(job.follow_up_key):
        asked = job.model_dump(include={"issue", "user", "polled"})
        bot.jobs.add(
            BotJob(key=job.follow_up_key, received=time.time(), action=action, state="queued", about=search_id, **asked)
        )


def run_follow_up(bot: Bot, job: BotJob) -> str:
    """Returns the reply."""
    assert job.about
    settings = bot.context.config.bot
    if job.action == "revert":
        store = Store(bot.context.home)
        result = store.search(job.about).result
        if not (result and (analysis := analysis_of(store, result)) and analysis.revert):
            raise Mistake("The search has gone on since, and has no tested revert now.")
        return open_draft(bot, job.issue, result, analysis)
    progress = ProgressComment(bot, job)
    with progress.shown():
        bot.repository.give_git_the_token()
        context = replace(bot.context, listener=progress, cancel=JobCancel(bot, job.key))
        time_left = max(0.001, settings.max_time - job.seconds)
        result, analysis = explain(job.about, context, Request.max_runs, time_left, settings.jobs)
    if analysis.revert and settings.draft_reverts:
        queue_follow_up(bot, job, "revert", job.about)
    reply = analysis_markdown(result, analysis)
    return reply if analysis.complete else f"{reply}\n`/bisect explain` goes on from here."
