"""`triage`."""

import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument

from . import options

_LIMIT = 10_000_000
_SHORT_ADDRESS = re.compile(r"[\w.-]{1,99}/[\w.-]{1,99}(?:#\d{1,9}|/[\w.-]{1,99}/issues/\d{1,9})")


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
    from ..commands.parts import Context, clone_at_hand
    from ..config.settings import load_config
    from ..probe.catalog import usable_probes
    from ..system.gpus import visible_gpus
    from ..system.home import Home
    from ..triage.proposal import propose
    from ..triage.showing import print_proposal, proposal_json
    from .output import console, print_json, warn

    context = Context(Home.default(), load_config(config))
    probes = {name: probe.declared for name, probe in usable_probes(context.config.probe_dirs, warn).items()}
    proposal = propose(_read(report), probes, visible_gpus(), clone_at_hand(repo, context))
    if report != "-":
        proposal = replace(proposal, source=report)
    passed_on = [
        word for flag, value in (("--repo", repo), ("--config", config)) if value for word in (flag, str(value))
    ]
    script = _save(proposal.script.source) if proposal.script else None
    if as_json:
        print_json(proposal_json(proposal, passed_on, script))
    else:
        print_proposal(console(), proposal, passed_on, script)


def _save(source: str) -> Path:
    """Outside the current folder, where nothing imports or runs it by accident."""
    from ..system.home import Home
    from ..text import digest

    path = Home.default().state / "reported" / f"script_{digest(source)[:8]}.py"
    if not path.exists():  # the maintainer may have edited it
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(source, encoding="utf-8")
    return path


def _read(report: str) -> list[str]:
    from ..errors import Mistake
    from ..text import decode, read_text, size

    if re.match(r"https?://", report, re.I) or (_SHORT_ADDRESS.fullmatch(report) and not Path(report).exists()):
        from ..github.client import read_thread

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
