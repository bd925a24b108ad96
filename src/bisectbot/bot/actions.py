"""`bot handle`: one event of GitHub Actions, from start to end."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ..errors import MachineFault
from ..github.api import Unavailable, Value
from ..reports.scrubbing import scrub
from ..results import Result
from . import outbox
from .bot import Bot
from .events import Mention
from .intake import receive
from .worker import work


@dataclass(frozen=True)
class Handled:
    action: str
    result: Result | None = None
    reply: str = ""


def handle(bot: Bot, mention: Mention, gate: bool = False, logs: Path | None = None, patience: float = 0) -> Handled:
    job, result = _keep_trying(bot, patience, lambda: receive(bot, mention, gate=gate)), None
    repeated = job.state == "done" and not job.letter
    _append("GITHUB_OUTPUT", f"search={str(job.state != 'done').lower()}")
    try:
        if job.state != "done" and not gate:
            bot.jobs.update(job.key, "stalled", state="queued")
            result = work(bot, job.key)
    except MachineFault:
        _finish(bot, job.key, logs, patience)
        raise
    except KeyboardInterrupt:
        _copy_logs(bot, job.key, logs)
        raise
    reply = _finish(bot, job.key, logs, patience)
    return Handled("repeat" if repeated else (bot.jobs.get(job.key) or job).action, result, reply)


def _finish(bot: Bot, key: str, logs: Path | None, patience: float) -> str:
    job = bot.jobs.get(key)
    reply = job.letter.body if job and job.letter else ""
    try:
        _append("GITHUB_STEP_SUMMARY", reply)
        _copy_logs(bot, key, logs)
    finally:
        _deliver(bot, key, patience)
    for fault in outbox.deliver_all(bot, {}):  # what earlier events on this machine had to leave
        bot.log(str(fault))
    bot.jobs.forget_old(time.time())
    return reply


def _deliver(bot: Bot, key: str, patience: float) -> None:
    try:
        _keep_trying(bot, patience, lambda: outbox.deliver(bot, key))
    except MachineFault as error:
        raise MachineFault(f"The reply is stored, but not posted: {error} The same command posts it.") from error


def _keep_trying(bot: Bot, seconds: float, attempt: Callable[[], Value]) -> Value:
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
    """Scrubbed, since anyone who can see a repository can download its artifacts."""
    if folder and (job := bot.jobs.get(key)) and job.search_id:
        folder.mkdir(parents=True, exist_ok=True)
        for log in bot.context.home.logs(job.search_id).glob("*.log"):
            (folder / log.name).write_text(scrub(log.read_text("utf-8", "replace")), "utf-8")
