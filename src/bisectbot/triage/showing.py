"""A proposal as JSON, or for a terminal with the words that each finding came from."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import get_args

from rich.console import Console
from rich.text import Text

from ..reports.terminal import plain, print_rows, sentence
from .findings import Kind
from .proposal import Proposal
from .searches import ProposedSearch

_MOST_QUOTES = 2  # for each value; --json has them all
_MOST_VALUES = 20
_LABELS = {"bad": "Fails", "good": "Works", "unsure": "Unsure", "gpu": "GPU"}
_KINDS = ("bad", *(kind for kind in get_args(Kind) if kind != "bad"))


def proposal_json(proposal: Proposal, flags: Sequence[str], script: Path | None) -> dict[str, object]:
    """`flags` are added to each line, and `script` is where the report's was saved."""

    def line(search: ProposedSearch) -> str | None:
        return proposal.line(search, flags) if proposal.is_complete(search) else None

    first, others = proposal.search, proposal.searches[1:]
    return {
        **{name: getattr(proposal, name) for name in ("good", "bad", "suspects", "probes")},
        "params": first.params,
        "serve": first.server.shell_text() if first.server else None,
        "command": line(first),
        "warnings": [*proposal.warnings, *first.warnings],
        "alternatives": [{"command": line(one), "warnings": one.warnings} for one in others if line(one)],
        "script": {"path": str(script), "command": line(proposal.search_with_script(script))} if script else None,
        "findings": [asdict(finding) for finding in proposal.findings],
    }


def print_proposal(out: Console, proposal: Proposal, flags: Sequence[str], script: Path | None) -> None:
    """The likeliest line comes last, where the eye and `tail -1` find it."""
    if rows := list(_rows(proposal)):
        print_rows(out, rows)
        out.print()
    offers = [("Another way", search) for search in proposal.searches[1:]]
    if script:
        lead = f"The report's script is a stranger's code. Read {script}, see that it fails on the bug, and then"
        offers.append((lead, proposal.search_with_script(script)))
    if proposal.searches or not script:
        offers.append(("To search", proposal.search))
    _print_warnings(out, proposal.warnings)
    for number, (lead, search) in enumerate(offers):
        if number or proposal.warnings:
            out.print()
        _print_warnings(out, search.warnings)
        missing = [] if search.for_ci or all(proposal.ends(search)) else ["REV"]
        if not search.complete:
            missing.append("MODEL" if search.server else "FILE")
        out.print(plain(f"{lead}, fill in {' and '.join(missing)}:" if missing else f"{lead}:"), soft_wrap=True)
        out.print(plain(proposal.line(search, flags), "bold cyan"), soft_wrap=True)


def _print_warnings(out: Console, warnings: Sequence[str]) -> None:
    for warning in warnings:
        out.print(sentence(f"Warning: {warning}", "yellow"), soft_wrap=True)


def _rows(proposal: Proposal) -> Iterator[tuple[str, Text]]:
    quotes: dict[str, dict[str, list[str]]] = {kind: {} for kind in _KINDS}
    quotes |= {"good": {value: [] for value in proposal.good}, "bad": {value: [] for value in proposal.bad}}
    taken = {*proposal.good, *proposal.bad}
    for found in proposal.findings:
        overruled = found.kind in ("good", "bad") and found.value not in quotes[found.kind]
        if found.kind != "unsure" or found.value not in taken:
            words = f"“{found.words}”" + (f" (comment {found.post})" if found.post else "")
            quotes["unsure" if overruled else found.kind].setdefault(found.value, []).append(words)
    shown = ""  # a command gives many findings, and is quoted once
    for kind, values in quotes.items():
        label = _LABELS.get(kind, kind.capitalize())
        for value, said in list(values.items())[:_MOST_VALUES]:
            yield label, plain(value, "bold")
            for words in said[:_MOST_QUOTES]:
                if words != f"“{value}”" and (kind != "setting" or words != shown):
                    yield label, plain(f"  {(shown := words)}", "dim")
        if len(values) > _MOST_VALUES:
            yield label, Text(f"and {len(values) - _MOST_VALUES:,} more, which --json lists", "dim")
