"""A result for a terminal. Everything is `Text`, so no subject or log is ever read as markup."""

import os
from collections.abc import Iterator

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from ..model.comparisons import Comparison
from ..model.results import Check, Result
from ..text import printable
from . import comparison as comparing
from . import phrases
from .masking import Masker

_MOST_LISTED = 20
_MARKS = {"confirmed": ("✓", "green"), "contradicted": ("✗", "red"), "skipped": ("-", "dim"), "noted": ("·", "")}


def plain(text: str, style: str = "") -> Text:
    if os.environ.get("GITHUB_ACTIONS") == "true":  # the job's log and its summary are published
        text = Masker().text(text)
    return Text(printable(text), style)


def sentence(text: str, style: str = "") -> Text:
    """With what stands in `backticks` set off."""
    styled = plain(text, style)
    styled.highlight_regex(r"`[^`]+`", "cyan")
    return styled


def check_line(check: Check) -> Text:
    return Text.assemble(_MARKS[check.state], " ", plain(f"{check.name}: {check.detail}"))


def print_rows(console: Console, rows: list[tuple[str, Text]]) -> None:
    """Labelled lines. They are left to the terminal to wrap, so that a path or a command can be copied whole."""
    width, previous = max((len(label) for label, _ in rows), default=0), None
    for label, text in rows:
        shown = label if label != previous else ""
        console.print(Text.assemble((f"  {shown:<{width}}  ", "dim"), text), soft_wrap=True)
        previous = label


def table(*headings: str) -> Table:
    return Table(*(Column(text, overflow="fold") for text in headings), box=None, pad_edge=False, header_style="dim")


def print_result(console: Console, result: Result) -> None:
    console.print()
    console.print(sentence(result.summary, "bold green" if result.found else "bold yellow"), soft_wrap=True)
    for block in _commits(result):
        console.print(Padding(block, (0, 0, 0, 2), expand=False))
    console.print()
    if result.comparison and result.comparison.rows:
        _print_comparison(console, result.comparison, is_the_answer=not result.size)
    print_rows(console, list(_rows(result)))
    if result.advice:
        console.print()
    for line in result.advice:
        console.print(sentence(line), soft_wrap=True)


def _print_comparison(console: Console, comparison: Comparison, is_the_answer: bool) -> None:
    """After a search, only what differs, and lines for all but the difference that was searched for."""
    shown = table(*comparing.HEADINGS, "")
    for row in comparison.rows if is_the_answer else comparing.searches(comparison):
        style = {"worse": "red", "unclear": "yellow", "same": ""}[row.state]
        shown.add_row(*(plain(cell, style) for cell in comparing.cells(row)), plain(row.title, "dim"))
    console.print(Padding(shown, (0, 0, 1, 2), expand=False))
    lines = [("Left out", plain(comparing.left_out(comparison)))] if comparison.left_out else []
    wanted = comparing.searches(comparison)[0 if is_the_answer else 1 :]
    lines += [(row.name, plain(row.command, "cyan")) for row in wanted]
    if lines:
        print_rows(console, lines)
        console.print()


def _commits(result: Result) -> Iterator[RenderableType]:
    if result.culprit:
        commit = result.commits[result.culprit]
        yield plain(commit.subject, "bold")
        yield plain(phrases.byline(commit), "dim")
        return
    for sha in result.candidates[:_MOST_LISTED]:
        yield Text.assemble((sha[:9], "cyan"), " ", plain(result.commits[sha].subject))
    if (rest := len(result.candidates) - _MOST_LISTED) > 0:
        yield Text(f"and {rest:,} more, which --json lists", "dim")


def _rows(result: Result) -> Iterator[tuple[str, Text]]:
    if result.culprit:
        yield "Commit", Text(result.culprit)
    for cause in result.causes:
        yield "Cause", plain(phrases.cause(cause), "bold")
    for change in result.earlier[:_MOST_LISTED]:
        yield "Earlier", plain(phrases.earlier(result, change))
    for patch in result.patches:
        yield "Patch", plain(patch)
    for pin in result.pins:
        yield "Pin", plain(f"{pin.name} moved from {pin.old} to {pin.new}" + (f": {pin.link}" if pin.link else ""))
    if result.failure:
        yield "Failure", plain(result.failure)
    for failure in result.other_failures[:_MOST_LISTED]:
        yield "Also fails", plain(failure)
    if result.metric:
        yield "Metric", plain(phrases.change(result.metric))
    if result.found or result.outcome == "range":
        yield "Confidence", Text(phrases.percent(result.confidence))
    for check in result.checks:
        yield "Checks", check_line(check)
    for stretch in phrases.hiding(result)[:_MOST_LISTED]:
        yield "Untestable", plain(phrases.stretch(stretch))
    for repair in result.repairs:
        yield "Repairs", plain(f"{repair}: {repair.reason}")
    yield "Machine", plain(phrases.hardware(result.machine))
    yield "Took", Text(phrases.effort(result))
    yield "Logs", plain(result.logs)
    yield "Share", Text(f"bisectbot report {result.id} --html result.html", "cyan")
