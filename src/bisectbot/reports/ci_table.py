"""A `ci` result as one table: in the terminal, as JSON, as a comment and as a page."""

from collections.abc import Callable, Iterator
from typing import Any

from rich.console import Console
from rich.text import Text

from ..model.ci import CiResult, Group
from ..text import plural
from . import ci_phrases, phrases
from .as_json import result_json
from .ci_phrases import by_reason, public_ci, some
from .escaping import block, cell, code, folded, link, prose
from .html import template
from .markdown import Links, pull_link, within_the_limit
from .public import masker_of, with_texts_changed
from .terminal import check_line, plain, print_rows, sentence

_MOST_TESTS = 12  # of one row
_MOST_ROWS = 25  # of a comment's table


def ci_json(result: CiResult) -> dict[str, Any]:
    masker, groups = masker_of(result.id), []
    for group in result.groups:
        masker.secrets |= masker_of(group.result.id).secrets
        words = {
            name: with_texts_changed(getattr(group, name), masker.only_secrets) for name in ("tests", "jobs", "notes")
        }
        groups.append(words | result_json(group.result))
    return {
        "id": result.id or None,
        "summary": result.summary,
        "groups": groups,
        "set_aside": [with_texts_changed(one, masker.only_secrets).model_dump() for one in result.set_aside],
        "runs": result.runs,
        "complete": result.complete,
        "command": result.command,
    }


def print_ci(console: Console, result: CiResult) -> None:
    console.print()
    console.print(sentence(result.summary, "bold green" if result.found else "bold yellow"), soft_wrap=True)
    for group in result.groups:
        found = group.result
        console.print()
        if found.culprit:
            commit = found.commits[found.culprit]
            console.print(Text.assemble((commit.sha[:9], "cyan"), " ", plain(commit.subject, "bold")), soft_wrap=True)
        else:
            console.print(sentence(found.summary, "bold"), soft_wrap=True)
        print_rows(console, list(_rows(group)))
    if result.set_aside:
        console.print()
        console.print(plain("Set aside", "bold"))
    for reason, tests in by_reason(result.set_aside).items():
        console.print(Text.assemble("  ", sentence(reason)), soft_wrap=True)
        for test in some(tests, _MOST_TESTS):
            console.print(plain(f"    {test}", "dim"), soft_wrap=True)
    if result.id:
        console.print()
        share = Text(f"bisectbot report {result.id} --html result.html", "cyan")
        print_rows(console, [("Took", Text(plural(result.runs, "run"))), ("Share", share)])


def _rows(group: Group) -> Iterator[tuple[str, Text]]:
    found = group.result
    if found.culprit:
        yield "By", plain(phrases.byline(found.commits[found.culprit]))
    for test in some(group.tests, _MOST_TESTS):
        yield "Tests", plain(test)
    if found.failure:
        yield "Failure", plain(found.failure)
    for check in found.checks:
        yield "Checks", check_line(check)
    for note in (*group.notes, *found.advice):
        yield "Notes", sentence(note)
    yield "Next", Text(f"bisectbot {'explain' if found.culprit else 'status'} {found.id}", "cyan")
    yield "Next", Text(f"bisectbot check main --search {found.id}", "cyan")


def ci_markdown(result: CiResult, links_of: Callable[[str | None], Links | None] = lambda _: None) -> str:
    result = public_ci(result)
    parts = [f"### {prose(result.summary)}"]
    shown = result.groups[:_MOST_ROWS]
    if shown:
        rows = [_table_row(group, links_of(group.result.culprit)) for group in shown]
        parts.append("\n".join(["| Commit | Tests | Failure |", "|---|---|---|", *_fitting(rows, 30_000)]))
    if result.set_aside:
        rows = [
            f"| {_tests(tests, 5)} | {cell(prose(why, 400))} |" for why, tests in by_reason(result.set_aside).items()
        ]
        parts.append("\n".join(["| Set aside | Why |", "|---|---|", *_fitting(rows, 15_000)]))
    if len(shown) < len(result.groups):
        parts.append(f"{code(f'bisectbot report {result.id}')} shows {len(result.groups) - len(shown):,} more.")
    return within_the_limit([*parts, *map(_details, shown)])


def _fitting(rows: list[str], room: int) -> Iterator[str]:
    for number, row in enumerate(rows):
        room -= len(row.encode())
        if room < 0:
            yield f"| and {plural(len(rows) - number, 'more row')} | |"
            return
        yield row


def _table_row(group: Group, links: Links | None) -> str:
    found = group.result
    links = links or Links(phrases.github_page(found))
    what = prose(found.summary, 300)
    if found.culprit:
        commit = found.commits[found.culprit]
        named = link(commit.sha[:9], links.repository and f"{links.repository}/commit/{commit.sha}")
        what = " ".join([named, code(commit.subject, 120), *pull_link(commit.subject, links)])
    failure = code(found.failure.removeprefix(f"{group.tests[0]}: "), 200) if found.failure else ""
    return f"| {cell(what)} | {_tests(group.tests, 5)} | {cell(failure)} |"


def _tests(tests: tuple[str, ...] | list[str], most: int) -> str:
    return "<br>".join(cell(code(test, 160)) for test in some(tests, most))


def _details(group: Group) -> str:
    found = group.result
    lines = [f"{phrases.MARKS[check.state]} {prose(f'{check.name}: {check.detail}', 400)}" for check in found.checks]
    lines += [prose(note, 500) for note in (*group.notes, *found.advice)]
    if not found.culprit and found.candidates:
        lines.append(f"Candidates: {', '.join(some([sha[:9] for sha in found.candidates], 20))}")
    parts = ["\n".join(f"- {line}" for line in lines[:20]), block("\n".join(some(group.tests, 50)), 3000)]
    repeat = phrases.lines_to_repeat(found.reproduction) if found.reproduction else found.command
    if len(repeat) < 6000:
        parts.append(f"To repeat it:\n\n{block(repeat, 6000, 'sh')}")
    name = found.culprit[:9] if found.culprit else f"search {found.id}"
    return folded(f"The evidence for {name}", "\n\n".join(filter(None, parts)))


def ci_html(result: CiResult) -> str:
    return template("ci.html").render(result=public_ci(result), phrases=phrases, ci_phrases=ci_phrases)
