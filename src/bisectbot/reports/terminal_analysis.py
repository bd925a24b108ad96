"""What `explain` found, for a terminal."""

from collections.abc import Iterator
from pathlib import Path

from rich.console import Console
from rich.text import Text

from ..model.analyses import Analysis
from ..model.results import Result
from . import analysis_phrases as phrases
from . import diffs
from .terminal import check_line, plain, print_rows, sentence

_STYLES = {"added": "green", "removed": "red", "place": "cyan", "same": "", "header": "dim"}


def print_analysis(console: Console, result: Result, analysis: Analysis, saved: Path | None = None) -> None:
    console.print()
    console.print(sentence(analysis.summary, "bold green" if analysis.complete and analysis.hunks else "bold yellow"))
    for hunk in analysis.hunks[: diffs.MOST_HUNKS]:
        console.print()
        console.print(Text.assemble("  ", plain(hunk.path, "bold"), (f"  {diffs.TIED}" * hunk.tied, "dim")))
        for kind, line in diffs.lines_of(hunk.diff):
            console.print(plain(f"  {line}", _STYLES[kind]), soft_wrap=True)
    if (rest := len(analysis.hunks) - diffs.MOST_HUNKS) > 0:
        console.print(Text(f"\n  and {rest:,} more, which --json lists", "dim"))
    console.print()
    print_rows(console, list(_rows(result, analysis, saved)))
    if not analysis.complete:
        console.print(
            sentence(f"\n`bisectbot explain {result.id}` goes on, given a larger `--max-runs` or `--max-time`.")
        )


def _rows(result: Result, analysis: Analysis, saved: Path | None) -> Iterator[tuple[str, Text]]:
    if inside := analysis.inside:
        yield "Inside", plain(f"{analysis.pin}: {inside.summary}", "bold")
        for sha in inside.candidates[: diffs.MOST_HUNKS]:
            yield "Inside", plain(f"{sha} {inside.commits[sha].subject}")
    if result.kind != "fix":
        yield "Revert", plain(phrases.revert(result, analysis))
    if analysis.revert:
        command = f"git apply {saved}" if saved else f"bisectbot explain {result.id} --save-revert revert.patch"
        yield "Revert", plain(command, "cyan")
    yield "Releases", plain(phrases.affected(analysis))
    for check in analysis.checks:
        yield "Checks", check_line(check)
    yield "Took", Text(phrases.effort(analysis))
    if analysis.runs:
        yield "Logs", plain(analysis.logs)
    yield "Share", Text(f"bisectbot report {result.id} --html result.html", "cyan")
