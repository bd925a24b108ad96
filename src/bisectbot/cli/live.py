"""Progress on standard error: a live view in a terminal, and plain lines anywhere else."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from ..commands.forks import guarded
from ..commands.parts import Context
from ..config.settings import load_config
from ..engine.progress import Listener, Progress
from ..model.request import Setup
from ..model.results import CommitInfo, Run
from ..reports import phrases
from ..reports.terminal import plain, sentence
from ..system.home import Home
from ..text import duration, plural, shorten
from .output import console

_MARKS = {"pass": ("✓", "green"), "fail": ("✗", "red"), "other": ("?", "yellow"), "untestable": ("?", "yellow")}
_PLAIN = ("·", "")
_QUICK = ("checking out", "probing")
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_WIDEST_BAR = 60


class Lines(Listener):
    def __init__(self, out: Console) -> None:
        self._out = out
        self._progress: Progress | None = None
        self._named_suspects: set[tuple[str, ...]] = set()

    def notice(self, text: str) -> None:
        self._out.print(sentence(text), soft_wrap=True)

    def progress(self, progress: Progress) -> None:
        before, self._progress = self._progress, progress
        if not before or before.stage != progress.stage:
            self._out.print(_headline(progress))
        if progress.learnt and progress.learnt != (before and before.learnt):
            self.notice(progress.learnt)
        # Only when the clues change, which the leader's reasons show. The chances move with every run.
        if progress.suspects and not self._named_suspects.issuperset(one.reasons for one in progress.suspects[:1]):
            self._named_suspects.update(one.reasons for one in progress.suspects)
            self._out.print(*_suspects(progress), sep="\n", soft_wrap=True)
        told = before.likely.sha if before and before.likely else None
        if progress.likely and progress.likely.sha != told:
            self._out.print(plain(progress.likely.as_unconfirmed, "yellow"), soft_wrap=True)
        for activity in progress.activities:
            if activity.doing not in _QUICK and not (before and activity in before.activities):
                self._out.print(plain(f"  · {activity.commit.sha[:9]} {activity.doing}"))

    def finished(self, commit: CommitInfo, run: Run) -> None:
        # Until the bad end has shown its failure there is nothing to differ from, and a number needs both ends.
        early = run.phase == "ends" and run.verdict == "other"
        mark = _PLAIN if run.value is not None else _MARKS.get("fail" if early else run.verdict, _PLAIN)
        made = ", ".join(f"{kind} {duration(seconds)}" for kind, seconds in run.made.items())
        what = f" {'fails' if early else phrases.outcome_of(run):<7}"
        line = Text.assemble("  ", mark, " ", (commit.sha[:9], "cyan"), what, (f"{duration(run.seconds):>7}  ", "dim"))
        if hint := phrases.as_a_hint(run):
            line.append(f"({hint}) ")
            line.stylize("dim")
        line.append_text(plain(f"({made}) " if made else "", "dim"))
        line.append_text(plain(shorten(run.detail or commit.subject, 200)))
        self._out.print(line, no_wrap=True, overflow="ellipsis")


class LiveView(Lines):
    def progress(self, progress: Progress) -> None:
        self._progress = progress

    def __rich__(self) -> Group:
        if not (progress := self._progress):
            return Group()
        lines = [Text(), _headline(progress)]
        if progress.size:
            lines.append(_bar(progress, min(_WIDEST_BAR, self._out.width - 12)))
        if progress.likely:
            likely = plain(f"  {progress.likely.as_unconfirmed}", "yellow")
            lines.append(Text.assemble(likely, no_wrap=True, overflow="ellipsis"))
        lines += [plain(f"  {progress.learnt}", "dim")] if progress.learnt else []
        lines += [Text.assemble(line, no_wrap=True, overflow="ellipsis") for line in _suspects(progress)]
        frame = _SPINNER[int(time.monotonic() * 4) % len(_SPINNER)]
        for activity in progress.activities:
            doing = f"{activity.doing}, {duration(time.monotonic() - activity.since)}  "
            parts = (
                f"  {frame} ",
                (activity.commit.sha[:9], "cyan"),
                " ",
                plain(doing),
                plain(activity.commit.subject, "dim"),
            )
            lines.append(Text.assemble(*parts, no_wrap=True, overflow="ellipsis"))
        return Group(*lines)


def plain_context(config: Path | None) -> Context:
    """With progress as plain lines, also in a terminal."""
    return Context(Home.default(), load_config(config), Lines(console(stderr=True)))


@contextmanager
def watching(config: Path | None) -> Iterator[Context]:
    """The context of a command that someone is waiting for."""
    context, out = plain_context(config), console(stderr=True)
    if not out.is_interactive:
        yield context
        return
    with Live(view := LiveView(out), console=out, transient=True, redirect_stdout=False):
        yield replace(context, listener=view)


@contextmanager
def watching_run(config: Path | None, subject: Setup | str, revisions: Iterable[str | None] = ()) -> Iterator[Context]:
    """For a command that runs tested code. The other arguments are those of `guarded`."""
    with watching(config) as given, guarded(given, subject, revisions) as context:
        yield context


def _headline(progress: Progress) -> Text:
    facts = [
        plural(progress.builds, "build"),
        phrases.runs(progress.runs, progress.borrowed),
        f"{duration(time.monotonic() - progress.started)} so far",
    ]
    if progress.seconds_to_go is not None:
        facts.append(f"about {duration(progress.seconds_to_go)} to go")
    return Text.assemble(
        plain(progress.stage[:1].upper() + progress.stage[1:], "bold"), (f"  ({', '.join(facts)})", "dim")
    )


def _suspects(progress: Progress) -> list[Text]:
    return [plain(f"  suspect {suspect}", "dim") for suspect in progress.suspects]


def _bar(progress: Progress, width: int) -> Text:
    """The range from its older end to its newer, with what is left of it filled in."""
    first, last = progress.cells(width)
    return Text.assemble(
        ("  old " + "─" * first, "dim"), ("█" * (last - first + 1), "cyan"), ("─" * (width - last - 1) + " new", "dim")
    )
