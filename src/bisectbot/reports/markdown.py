"""A result as a comment on GitHub: the answer first, and the steps and logs folded below it."""

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ..model.analyses import Analysis
from ..model.results import Result, Run
from ..text import duration, plural, shorten
from . import phrases
from .comparison import comparison_markdown
from .escaping import block, code, folded, link, prose, whole_block
from .markdown_analysis import analysis_parts
from .public import Public
from .scrubbing import scrub

# A comment holds 65,536 characters. Counting bytes is the stricter, and this leaves room for a caller's own lines.
MAX_BYTES = 56_000
_MOST_LISTED = 20
_LOG_LINES = 60
_ROOM_FOR_FILES = 20_000  # bytes
_LANGUAGES = {".py": "python", ".sh": "sh", ".bash": "sh", ".yaml": "yaml", ".patch": "diff"}


@dataclass(frozen=True)
class Links:
    """What only GitHub knows of the culprit."""

    repository: str | None = None  # its page
    pull: int | None = None
    author: str | None = None  # of the pull request


def result_markdown(
    result: Result,
    links: Links | None = None,
    analysis: Analysis | None = None,
    embed_files: bool = False,
) -> str:
    public = Public(result, embed_files)
    result, analysis = public.result, public.masked(analysis)
    links = links or Links(phrases.github_page(result))
    parts = [
        f"### {prose(result.summary)}" if result.culprit else f"**{_title(result)}.** {prose(result.summary)}",
        *_commits(result, links),
        "\n".join(f"- {line}" for line in _facts(result)),
        *map(prose, result.advice),
        *(comparison_markdown(result.comparison, is_the_answer=not result.size) if result.comparison else ()),
        *(analysis_parts(result, analysis) if analysis else ()),
        *_to_repeat(result),
        folded(f"Steps: {phrases.effort(result)}", block(_steps(result), 12_000)) if result.runs else "",
        _log(public),
    ]
    return within_the_limit(parts)


def analysis_markdown(result: Result, analysis: Analysis) -> str:
    """A comment to follow the result's."""
    public = Public(result)
    return within_the_limit(analysis_parts(public.result, public.masked(analysis)))


def within_the_limit(parts: Iterable[str]) -> str:
    kept, room = [], MAX_BYTES
    for part in filter(None, parts):  # whole parts only: a cut could leave a code block open
        size = len(part.encode()) + 2
        if size <= room:
            kept.append(part)
            room -= size
    return "\n\n".join(kept) + "\n"


def _title(result: Result) -> str:
    titles = {"range": "Narrowed down", "environment": "It is the set-up", "not_reproduced": "Not reproduced"}
    return titles.get(result.outcome, "No commit is named")


def _commits(result: Result, links: Links) -> Iterator[str]:
    def named(sha: str, label: str) -> str:
        return link(label, links.repository and f"{links.repository}/commit/{sha}")

    if result.culprit:
        commit = result.commits[result.culprit]
        facts = [named(commit.sha, commit.sha), *pull_link(commit.subject, links), code(phrases.byline(commit))]
        yield f"{code(commit.subject)}\n\n{' · '.join(facts)}"
        return
    lines = [
        f"- {named(sha, sha[:9])} {code(result.commits[sha].subject, 120) if sha in result.commits else ''}"
        for sha in result.candidates[:_MOST_LISTED]
    ]
    if (rest := len(result.candidates) - _MOST_LISTED) > 0:
        lines.append(f"- and {rest:,} more, which {code(f'bisectbot report {result.id} --json')} lists")
    if lines:
        yield "\n".join(lines) + "\n\nWhat was seen:"


def pull_link(subject: str, links: Links) -> Iterator[str]:
    if not links.repository:
        return
    if links.pull:
        yield link(f"pull request {links.pull}", f"{links.repository}/pull/{links.pull}")
    elif claimed := re.search(r"\(#(\d{1,9})\)$", subject):
        # Only the subject says so, and a link through this host leaves no trace on the pull request.
        quiet = links.repository.replace("://github.com/", "://redirect.github.com/")
        yield link(f"pull request {claimed[1]}", f"{quiet}/pull/{claimed[1]}")


def _facts(result: Result) -> Iterator[str]:
    for cause in result.causes[:_MOST_LISTED]:
        yield f"**Cause:** {code(phrases.cause(cause))}"
    for pin in result.pins[:_MOST_LISTED]:
        moved = f"{code(pin.name, 80)} moved from {code(pin.old, 80)} to {code(pin.new, 80)}"
        yield f"**Pin:** {moved}" + (f" ({link('compare', pin.link)})" if pin.link else "")
    if result.found or result.outcome == "range":
        yield f"**Confidence:** {phrases.percent(result.confidence)}"
    for check in result.checks[:_MOST_LISTED]:
        yield f"{phrases.MARKS[check.state]} {prose(f'{check.name}: {check.detail}', 400)}"
    for change in result.earlier[:_MOST_LISTED]:
        yield f"**Earlier:** {code(phrases.earlier(result, change))}"
    for patch in result.patches[:_MOST_LISTED]:
        yield f"**Patch:** {code(patch)}"
    for repair in result.repairs[:_MOST_LISTED]:
        yield f"**Repair:** {code(str(repair))}"
    if result.failure:
        yield f"**Failure:** {code(result.failure, 500)}"
    for failure in result.other_failures[:_MOST_LISTED]:
        yield f"**Also fails at the bad end:** {code(failure, 300)}"
    if result.metric:
        yield f"**Metric:** {prose(phrases.change(result.metric), 300)}"
    for stretch in phrases.hiding(result)[:5]:
        yield f"**Untestable:** {code(phrases.stretch(stretch))}"
    if result.size:
        ends = f"good {result.label(result.good)}, bad {result.label(result.bad)}"
        yield f"**Range:** {plural(result.size, 'commit')}, {prose(ends, 300)}; probe {code(result.probe, 100)}"
    if result.machine:
        yield f"**Machine:** {prose(phrases.hardware(result.machine), 400)}"


def _to_repeat(result: Result) -> Iterator[str]:
    if not (recipe := result.reproduction):
        yield f"To repeat it:\n\n{block(result.command, 4000, 'sh')}" if result.command else ""
        return
    shown, room = {}, _ROOM_FOR_FILES
    for name in sorted(recipe.files, key=lambda name: len(recipe.files[name])):
        language = _LANGUAGES.get(Path(name).suffix, "text")
        if text := whole_block(recipe.files[name], room, language):
            shown[name] = text
            room -= len(text.encode())
    files = {name: shown[name] for name in recipe.files if name in shown}
    missing = (*recipe.missing, *(name for name in recipe.files if name not in shown))
    how = phrases.how_to_repeat(recipe.but(files=files, missing=missing))
    yield f"**To repeat it.** {prose(how)}\n\n{block(phrases.lines_to_repeat(recipe), 8000, 'sh')}"
    if files:
        yield folded("The files", "\n\n".join(f"{code(name)}\n\n{text}" for name, text in files.items()))


def _steps(result: Result) -> str:
    lines, width = [], min(32, max((len(run.phase) for run in result.runs), default=0))
    for (sha, phase), group in itertools.groupby(result.runs, lambda run: (run.commit, run.phase)):
        for outcome, same in itertools.groupby(group, phrases.outcome_of):
            runs = list(same)
            seconds = sum(run.seconds + sum(run.made.values()) for run in runs)
            what = outcome + (f" ×{len(runs)}" if len(runs) > 1 else "")
            subject = result.commits[sha].subject if sha in result.commits else ""
            about = runs[0].detail or scrub(subject)
            about = shorten(" ".join(about.split()), 80)
            lines.append(f"{sha[:9]}  {phase:<{width}} {what:<12} {duration(seconds):>7}  {about}")
    return "\n".join(lines)


def _log(public: Public) -> str:
    run = _run_to_show(public.result)
    name = run and (run.probe_log or run.build_log)
    if not run or not name:
        return ""
    lines = public.log(name, 200_000).strip().split("\n")[-_LOG_LINES:]
    title = f"The end of the {'probe' if run.probe_log else 'build'}'s log at {run.commit[:9]}"
    return folded(title, block("\n".join(shorten(line, 400) for line in lines), 8000)) if any(lines) else ""


def _run_to_show(result: Result) -> Run | None:
    """Why a commit can't be tested, if that is what went wrong; else the failure, nearest to the culprit."""
    stuck = [run for run in result.own_runs if run.verdict in ("untestable", "other")]
    failed = [run for run in result.own_runs if run.verdict == "fail"]
    near = [run for run in failed if run.commit in (result.culprit, *result.parents)]
    hindered = result.outcome == "range" or result.ending == "end_untestable"
    return next((runs[-1] for runs in (stuck if hindered else [], near, failed, stuck) if runs), None)
