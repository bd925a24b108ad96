"""What the bot says, other than a result."""

from collections.abc import Mapping, Sequence

from ..engine.progress import Progress
from ..probe.header import Header
from ..reports.escaping import block, code, folded, prose
from ..text import duration, plural
from .commands import MAX_LINE
from .queue import BotJob

_MOST_LISTED = 30
_BAR = 40
_HELP = """\
**bisectbot** finds the commit behind a regression. Give it a line of its own, outside quotes and code:

| Line | What it does |
|---|---|
| `/bisect good=v0.6.1 bad=v0.6.4 probe=fp8_zero` | Starts a search. Whatever you leave out is taken from the issue. |
| `/bisect serve="MODEL --flag value"` | The same for a server. Add `probe=request body='{…}'` or `probe=latency`. |
| `/bisect` | Reads the issue, and proposes such a line. |
| `/bisect ci LINK` | Finds a culprit for each failing test of a red CI build or job. |
| `/bisect test main` | Looks for the last search's failure there. Also `#123`, or `releases`. |
| `/bisect explain` | Finds the named commit's guilty hunks, and tests a revert. |
| `/bisect shrink` | Cuts the last search's server and request down, and lists workarounds. |
| `/bisect status` | Shows this issue's searches. |
| `/bisect cancel` | Stops them. |
| `/bisect help` | Shows this. |

An end is a tag, branch, hash, version, pull request or date, and `good=auto` looks for one. You can add the probe's \
parameters (`batch=4`), `metric=NAME`, `suspect=#123`, `skip=A..B`, `builds=source`, `confidence=0.999`, \
and `fresh` to start over."""


def help_text(probes: Mapping[str, Header]) -> str:
    lines = [
        f"- {code(name, 80)} {prose(header.summary, 200)} {code(' '.join(header.params), 400) if header.params else ''}"
        for name, header in list(probes.items())[:_MOST_LISTED]
    ]
    if len(probes) > _MOST_LISTED:
        lines.append(f"- and {len(probes) - _MOST_LISTED:,} more, which `bisectbot probes list` shows")
    return _HELP + "\n\n" + folded("The probes and their parameters", "\n".join(map(str.rstrip, lines)))


def mistake(message: str) -> str:
    return f"**No search was started.** {prose(message)}\n\n`/bisect help` shows what the bot takes."


def refusal(user: str) -> str:
    return (
        f"**No search was started.** {code(user)} isn't allowed to use the bot: that takes write permission on this "
        "repository, or a place in the bot's list of users. A maintainer can post the same line."
    )


def fault(job: BotJob, message: str) -> str:
    return (
        f"**The search stopped, because the bot's machine or a service failed.** That says nothing about any commit."
        f"\n\n{block(message, 3000)}\n\n{how_to_resume(job)}"
    )


def how_to_resume(job: BotJob) -> str:
    line = job.line
    if job.order:
        settings = {name: value for name, value in job.order.settings.items() if name != "fresh"}
        line = job.order.but(settings=settings).line
    return f"What was tested is kept. To go on from there, post:\n\n{block(line, 2 * MAX_LINE)}"


def cancelled(user: str, count: int) -> str:
    if not count:
        return "There is nothing to cancel: no search is running or waiting on this issue."
    which = "The search is" if count == 1 else f"{count} searches are"
    return (
        f"**{which} cancelled**, as {code(user)} asked. What was tested is kept, and the same line goes on from there."
    )


def status(lines: Sequence[str], elsewhere: int) -> str:
    here = "\n".join(f"- {line}" for line in lines[:_MOST_LISTED]) or "No search is running or waiting on this issue."
    return here + (f"\n\nRunning or waiting on other issues: {elsewhere}." if elsewhere else "")


def first_line(job: BotJob) -> str:
    return f"**{prose(job.headline, 300)}.** {code(job.line, 1000)}"


def headline(progress: Progress) -> str:
    to_go = "" if progress.seconds_to_go is None else f", {_roughly(progress.seconds_to_go)} to go"
    return progress.stage[:1].upper() + progress.stage[1:] + to_go


def progress_text(job: BotJob, progress: Progress | None = None) -> str:
    parts = [first_line(job), job.note]
    if progress:
        lines = [f"{plural(progress.builds, 'build')} and {plural(progress.runs, 'run')} so far"]
        if progress.likely:
            lines.append(progress.likely.as_unconfirmed)
        lines += [f"{now.commit.sha[:9]} {now.doing}: {now.commit.subject[:100]}" for now in progress.activities]
        parts.append(block("\n".join([*_bar(progress), *lines]), 4000))
    parts.append("The result will come as a new comment. `/bisect cancel` stops the search.")
    return "\n\n".join(filter(None, parts))


def _bar(progress: Progress) -> list[str]:
    if not progress.size:
        return []
    first, last = progress.cells(_BAR)
    bar = "─" * first + "█" * (last - first + 1) + "─" * (_BAR - last - 1)
    return [f"old {bar} new   {progress.left:,} of {plural(progress.size, 'commit')} left"]


def _roughly(seconds: float) -> str:
    return "under 2 min" if seconds < 90 else f"about {duration(seconds)}"
