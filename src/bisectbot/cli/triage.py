"""`triage`."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from . import options

if TYPE_CHECKING:
    from rich.text import Text

    from ..probing.header import Header
    from ..triage.proposal import Proposal

_LIMIT = 10_000_000
_SHORT_ADDRESS = re.compile(r"[\w.-]{1,99}/[\w.-]{1,99}(?:#\d{1,9}|/[\w.-]{1,99}/issues/\d{1,9})")
_MOST_QUOTES = 2  # for each value; --json has them all
_MOST_VALUES = 20
_LABELS = {"bad": "Fails", "good": "Works", "unsure": "Unsure", "gpu": "GPU"}
_KINDS = ("bad", "good", "unsure", "gpu", "model", "setting", "build", "error", "probe")


def triage(
    report: Annotated[
        str, Argument(metavar="FILE|ISSUE-URL|-", help="A saved report, a GitHub issue, or - for standard input.")
    ],
    repo: options.Repo = None,
    config: options.Config = None,
    as_json: options.Json = False,
) -> None:
    """Read a bug report and its comments, and propose a search. Nothing from the report is run.

    \b
    Example:
      bisectbot triage https://github.com/vllm-project/vllm/issues/NUMBER
    """
    from dataclasses import asdict

    from ..system.gpus import visible_gpus
    from ..triage.proposal import propose
    from .output import print_json

    probes = _headers(config)
    proposal = propose(_read(report), probes, visible_gpus())
    passed_on = [
        word for flag, value in (("--repo", repo), ("--config", config)) if value for word in (flag, str(value))
    ]
    command = proposal.command_line(passed_on)
    if as_json:
        print_json({**asdict(proposal), "command": command if proposal.complete else None})
    else:
        _show(proposal, command)


def _read(report: str) -> list[str]:
    from ..errors import Mistake
    from ..text import decode, read_text, size

    if re.match(r"https?://", report, re.I) or (_SHORT_ADDRESS.fullmatch(report) and not Path(report).exists()):
        from ..github.threads import read_thread

        return read_thread(report)
    if report != "-":
        text = read_text(Path(report), "report", _LIMIT)
    elif len(data := sys.stdin.buffer.read(_LIMIT + 1) if sys.stdin else b"") > _LIMIT:
        raise Mistake(f"The report on standard input is larger than the limit of {size(_LIMIT)}.")
    else:
        text = decode(data)
    name = "on standard input" if report == "-" else report
    if not text.strip():
        raise Mistake(f"The report {name} is empty.")
    if text.startswith(("%PDF", "PK\x03")) or "\0" in text[:200]:
        raise Mistake(f"The report {name} isn't text. Save it as plain text or Markdown, or give the issue's address.")
    return [text]


def _headers(config: Path | None) -> dict[str, "Header"]:
    from ..config.settings import load_config
    from ..errors import Mistake
    from ..probing.catalog import named_probes
    from ..probing.header import read_header
    from ..reports.terminal import plain
    from ..text import read_text
    from .output import console

    headers = {}
    for name, path in named_probes(load_config(config).probe_dirs).items():
        try:
            if header := read_header(read_text(path, "probe", _LIMIT), path):
                headers[name] = header
        except Mistake as error:
            console(stderr=True).print(plain(str(error), "yellow"), soft_wrap=True)
    return headers


def _show(proposal: "Proposal", command: str) -> None:
    from ..reports.terminal import plain, print_rows, sentence
    from .output import console

    out = console()
    if rows := list(_rows(proposal)):
        print_rows(out, rows)
        out.print()
    for warning in proposal.warnings:
        out.print(sentence(f"Warning: {warning}", "yellow"), soft_wrap=True)
    if proposal.warnings:
        out.print()
    missing = [word for word, found in (("REV", proposal.bad), ("FILE", proposal.probes)) if not found]
    out.print(f"To search, fill in {' and '.join(missing)}:" if missing else "To search:")
    out.print(plain(command, "bold cyan"), soft_wrap=True)


def _rows(proposal: "Proposal") -> Iterator[tuple[str, "Text"]]:
    from rich.text import Text

    from ..reports.terminal import plain

    quotes: dict[str, dict[str, list[str]]] = {kind: {} for kind in _KINDS}
    quotes |= {"good": {value: [] for value in proposal.good}, "bad": {value: [] for value in proposal.bad}}
    taken = {*proposal.good, *proposal.bad}
    for found in proposal.findings:
        overruled = found.kind in ("good", "bad") and found.value not in quotes[found.kind]
        if found.kind != "unsure" or found.value not in taken:
            words = f"“{found.words}”" + (f" (comment {found.post})" if found.post else "")
            quotes["unsure" if overruled else found.kind].setdefault(found.value, []).append(words)
    for kind, values in quotes.items():
        label = _LABELS.get(kind, kind.capitalize())
        for value, said in list(values.items())[:_MOST_VALUES]:
            yield label, plain(value, "bold")
            yield from ((label, plain(f"  {words}", "dim")) for words in said[:_MOST_QUOTES] if words != f"“{value}”")
        if len(values) > _MOST_VALUES:
            yield label, Text(f"and {len(values) - _MOST_VALUES:,} more, which --json lists", "dim")
