"""Run a queued `/bisect ci`, `/bisect test` or `/bisect shrink`, and give its reply."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any

from ..commands import forks
from ..commands.check import CheckRequest, revisions_of
from ..commands.check_search import check_against, searches_in
from ..commands.ci import CiRequest, find_culprits
from ..commands.ci_sources import SourceReader
from ..commands.parts import Context, choose_repository
from ..commands.shrink_search import shrink_search
from ..errors import Mistake
from ..github.client import thread_texts
from ..history.pull_requests import Revision, as_on_origin, is_own
from ..history.repository import Repository
from ..model.checked import CheckTable
from ..model.results import Result
from ..reports.check_table import check_markdown
from ..reports.markdown import within_the_limit
from ..reports.shrinking import shrunk_markdown
from ..store.store import Store
from . import replies
from .bot import Bot
from .follow_ups import ci_comment
from .progress_comment import JobCancel, ProgressComment
from .questions import CheckCommand, check_links, is_our_ci
from .queue import BotJob
from .served_repository import require_own

_MOST_SEARCHES = 5  # of one `ci`, whose failures `/bisect test` looks for


def answer_ci(bot: Bot, job: BotJob) -> str:
    assert job.ci
    command, settings, name = job.ci, bot.context.config.bot, bot.client.repository
    check_links(command, settings, name)  # the configuration may have changed while it waited
    with _working(bot, job) as context:
        reader = SourceReader(
            context.folder,
            bot.log,
            look_back="good" not in command.settings,
            may_follow=lambda link: is_our_ci(link, settings, name),
        )
        sources = command.links
        if sources:
            red = reader.read(sources)
        else:
            issue = bot.client.issue(job.issue)
            sources = (issue.html_url,)
            red = reader.report("\n\n".join(thread_texts(issue, bot.client.comments(job.issue))), "The issue")
        options: dict[str, Any] = {
            "repo": bot.repository.location(),
            "config": bot.config_file,
            "jobs": settings.jobs,
            "builds": command.settings.get("builds", "auto"),
            "fresh": "fresh" in command.settings and not job.search_id,
        }
        request = CiRequest(sources, command.settings.get("good"), command.settings.get("bad"), options)
        bounded = replace(request, options=options | {"max_time": _time_left(bot, job)})
        result = find_culprits(bounded, red, context, vet=require_own)
    after = []
    if not result.complete:
        after.append(replies.how_to_resume(job))
    elif result.found:
        after.append("`/bisect test main`, `/bisect test #123` or `/bisect test releases` shows where they still fail.")
    return ci_comment(result.but(command=request.command_line()), bot.client, *after)


def answer_check(bot: Bot, job: BotJob) -> str:
    assert job.check and job.about
    results = searches_in(Store(bot.context.home), job.about)
    with _working(bot, job) as context:
        tables = [_check(bot, job, job.check, result, context) for result in results[:_MOST_SEARCHES]]
    parts = [check_markdown(table) for table in tables]
    if len(results) > _MOST_SEARCHES:
        parts.append(f"Only the first {_MOST_SEARCHES} of the {len(results)} failures were looked for.")
    if not all(table.complete for table in tables):
        parts.append(replies.how_to_resume(job))
    return within_the_limit(part.strip() for part in parts)


def answer_shrink(bot: Bot, job: BotJob) -> str:
    assert job.about
    with _working(bot, job) as context:
        jobs = context.config.bot.jobs
        shrunk = shrink_search(job.about, context, max_time=_time_left(bot, job), jobs=jobs)
    reply = shrunk_markdown(shrunk)
    if shrunk.outcome == "unfinished":
        return f"{reply}\n{replies.how_to_resume(job)}"
    return reply


def _check(bot: Bot, job: BotJob, command: CheckCommand, result: Result, context: Context) -> CheckTable:
    """Each revision is settled here, once, so that what runs is what was allowed."""
    repository = choose_repository(result.repository, False, context)
    repository.sync()
    repository.fetch_upstream()
    texts = tuple(as_on_origin(repository, text) for text in command.revisions)
    request = CheckRequest(texts, command.releases, max_time=_time_left(bot, job))
    revisions = revisions_of(request, repository)
    foreign = [one for one in revisions if _is_from_a_fork(one, command, repository, context)]
    tables = []
    for group in filter(None, [[one for one in revisions if one not in foreign], *([one] for one in foreign)]):
        with forks.isolated(context, result.id) if group[0] in foreign else nullcontext(context) as own:
            tables.append(check_against(result.id, request, own, revisions=group, jobs=context.config.bot.jobs))
    rows = {row.rev: row for table in tables for row in table.rows}
    in_order = tuple(rows[text] for text in dict.fromkeys(one.text for one in revisions))
    return tables[0].but(rows=in_order, complete=all(table.complete for table in tables))


def _is_from_a_fork(revision: Revision, command: CheckCommand, repository: Repository, context: Context) -> bool:
    """Raises if it may not run."""
    named = command.heads.get(revision.text)
    if not revision.base:
        require_own(repository, revision.commit, revision.text)
        return False
    if not is_own(repository, revision.commit):
        forks.require_leave(revision, named, context)
        return True
    if named not in (None, revision.commit):
        raise Mistake(f"The head of `{revision.text}` is {revision.commit[:9]} now.")
    return False


@contextmanager
def _working(bot: Bot, job: BotJob) -> Iterator[Context]:
    progress = ProgressComment(bot, job)
    with progress.shown():
        bot.repository.give_git_the_token()
        yield replace(bot.context, listener=progress, cancel=JobCancel(bot, job.key))


def _time_left(bot: Bot, job: BotJob) -> float:
    """By the stored job, which counts the time while this one runs."""
    return max(0.001, bot.context.config.bot.max_time - (bot.jobs.get(job.key) or job).seconds)
