"""`bot handle`: answer one event of GitHub Actions."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ..errors import MachineFault
from ..github.api import Unavailable, Value
from ..model.results import Result
from ..reports.public import copy_logs
from ..store.store import Store
from .bot import Bot
from .events import Trigger
from .intake import receive
from .queue import BotJob
from .worker import run_job


@dataclass(frozen=True)
class Handled:
    action: str
    result: Result | None = None
    reply: str = ""


def handle(
    bot: Bot, trigger: Trigger, gate: bool = False, logs: Path | None = None, retry_seconds: float = 0
) -> Handled:
    job = _retrying(bot, retry_seconds, lambda: receive(bot, trigger, gate=gate))
    _append("GITHUB_OUTPUT", f"search={str(job.state != 'done').lower()}")
    handled = _run(bot, job, gate, logs, retry_seconds)
    while not gate and (follow_up := bot.jobs.get(job.follow_up_key)):
        job = follow_up
        _run(bot, job, gate, logs, retry_seconds)
    return handled


def _run(bot: Bot, job: BotJob, gate: bool, logs: Path | None, retry_seconds: float) -> Handled:
    repeated, result = job.state == "done" and not job.letter, None
    try:
        if job.state != "done" and not gate:
            bot.jobs.update(job.key, "stalled", state="queued")
            result = run_job(bot, job.key)
    except MachineFault:
        _finish(bot, job.key, logs, retry_seconds)
        raise
    except KeyboardInterrupt:
        _copy_logs(bot, job.key, logs)
        raise
    reply = _finish(bot, job.key, logs, retry_seconds)
    return Handled("repeat" if repeated else (bot.jobs.get(job.key) or job).action, result, reply)


def _finish(bot: Bot, key: str, logs: Path | None, retry_seconds: float) -> str:
    job = bot.jobs.get(key)
    reply = job.letter.body if job and job.letter else ""
    try:
        _append("GITHUB_STEP_SUMMARY", reply)
        _copy_logs(bot, key, logs)
    finally:
        _post_reply(bot, key, retry_seconds)
    for fault in bot.jobs.post_replies({}):  # those that earlier events on this machine couldn't post
        bot.log(str(fault))
    bot.jobs.forget_old(time.time())
    return reply


def _post_reply(bot: Bot, key: str, retry_seconds: float) -> None:
    try:
        _retrying(bot, retry_seconds, lambda: bot.jobs.post_reply(key))
    except MachineFault as error:
        raise MachineFault(f"The reply is stored, but not posted: {error} The same command posts it.") from error


def _retrying(bot: Bot, seconds: float, attempt: Callable[[], Value]) -> Value:
    deadline = time.monotonic() + seconds
    while True:
        try:
            return attempt()
        except Unavailable as error:
            if time.monotonic() > deadline:
                raise
            bot.log(f"{error} Trying again.")
            time.sleep(bot.context.config.bot.interval)


def _append(variable: str, text: str) -> None:
    if text and (name := os.environ.get(variable)):
        with Path(name).open("a", encoding="utf-8") as file:
            file.write(text + "\n")


def _copy_logs(bot: Bot, key: str, folder: Path | None) -> None:
    """Anyone who can see a repository can download its artifacts."""
    job = bot.jobs.get(key)
    if folder and job and job.search_id:
        search = Store(bot.context.home).search(job.search_id)
        unfinished = Result(id=search.id, outcome="inconclusive", command=search.command)
        copy_logs(search.result or unfinished, bot.context.home.logs(search.id), folder)
