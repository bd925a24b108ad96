"""A proposal for a terminal, with the words that each finding came from."""

from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from ..reports.terminal import plain, print_rows, sentence
from .proposal import Proposal

_MOST_QUOTES = 2  # for each value; --json has them all
_MOST_VALUES = 20
_LABELS = {"bad": "Fails", "good": "Works", "unsure": "Unsure", "gpu": "GPU"}
_KINDS = ("bad", "good", "unsure", "gpu", "model", "setting", "build", "error", "probe")


def print_proposal(out: Console, proposal: Proposal, command: str) -> None:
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


def _rows(proposal: Proposal) -> Iterator[tuple[str, Text]]:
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
