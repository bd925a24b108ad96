"""The verdicts on some revisions: in the terminal, as JSON and as a comment."""

from collections.abc import Iterator
from typing import Any

from rich.console import Console

from ..model.checked import Checked, CheckTable
from ..model.results import Result
from ..text import figure
from . import phrases
from .escaping import cell, code, prose
from .markdown import within_the_limit
from .public import Public, masker_of, with_texts_changed
from .terminal import plain, print_rows, table

_STYLES = {"good": "green", "bad": "red", "untestable": "yellow"}


def check_json(found: CheckTable) -> dict[str, Any]:
    """With one revision, its keys also stand at the top."""
    masker = masker_of(found.search.id if found.search else found.id)
    results = [_row_json(with_texts_changed(row, masker.only_secrets)) for row in found.rows]
    whole = {"id": found.id, "results": results, "logs": found.logs, "complete": found.complete}
    return (results[0] if len(results) == 1 else {}) | whole | {"search": found.search and found.search.id}


def _row_json(row: Checked) -> dict[str, Any]:
    return {
        "rev": row.rev,
        "commit": row.commit.sha,
        "verdict": row.verdict,
        "runs": len(row.runs),
        "passes": row.count("pass"),
        "failures": row.count("fail"),
        "failure": row.failure,
        "values": _values(row),
        "summary": row.summary,
        "machine": row.machine,
        "repairs": [repair.model_dump() for repair in row.repairs],
        "patches": row.patches,
        "base": row.base and _row_json(row.base),
        "at_bad_end": row.at_bad_end and _row_json(row.at_bad_end),
    }


def print_check(console: Console, found: CheckTable) -> None:
    first = found.rows[0]
    facts: dict[str, str | None] = {}
    if len(found.rows) == 1 and not (found.search or first.base or first.patches):
        console.print(plain(first.summary, "bold"), soft_wrap=True)
        facts = {"Failure": first.failure, "Values": ", ".join(map(figure, _values(first)))}
    else:
        rows = table("Revision", "Commit", "Verdict", "")
        for name, row in _lines(found):
            verdict = plain(_verdict(row, found.search), _STYLES[row.verdict])
            rows.add_row(plain(name), plain(row.commit.sha[:9], "cyan"), verdict, plain(_detail(row, found.search)))
        console.print()
        console.print(rows)
        console.print()
        for line in _conclusions(found):
            console.print(plain(line, "bold"), soft_wrap=True)
        facts = {"Looked for": _looked_for(found.search) if found.search else None}
    facts["Repairs"] = "; ".join(dict.fromkeys(str(repair) for row in found.rows for repair in row.repairs))
    facts |= {"Machine": phrases.hardware(first.machine), "Logs": found.logs}
    print_rows(console, [(label, plain(text)) for label, text in facts.items() if text])


def check_markdown(found: CheckTable) -> str:
    public = Public(found.search or Result(id=found.id, outcome="inconclusive"))
    found = found.but(rows=public.masked(found.rows), search=found.search and public.result)
    rows = ["| Revision | Commit | Verdict | |", "|---|---|---|---|"]
    for name, row in _lines(found):
        verdict, detail = _verdict(row, found.search), code(_detail(row, found.search), 300)
        rows.append(f"| {cell(code(name, 100))} | {row.commit.sha[:9]} | **{verdict}** | {cell(detail)} |")
    parts = [f"**{prose(line)}**" for line in _conclusions(found)]
    if search := found.search:
        since = f", which came with {search.culprit[:9]}" if search.culprit and search.kind != "fix" else ""
        parts.append(f"Looked for {code(_looked_for(search), 300)}{since}.")
    return within_the_limit([*parts, "\n".join(rows)])


def _values(row: Checked) -> list[float]:
    return [run.value for run in row.runs if run.value is not None]


def _lines(found: CheckTable) -> Iterator[tuple[str, Checked]]:
    for row in found.rows:
        yield " + ".join([row.rev, *(_short(patch) for patch in row.patches)]), row
        if row.base:
            yield f"the base of {row.rev}", row.base
        if row.at_bad_end:
            yield f"the bad end + {row.rev}", row.at_bad_end


def _short(name: str) -> str:
    return name[:9] if len(name) == 40 and name.isalnum() else name


def _verdict(row: Checked, search: Result | None) -> str:
    if search and row.verdict == "untestable" and row.count("other"):
        return "fails in another way"
    return row.verdict


def _detail(row: Checked, search: Result | None) -> str:
    values = "" if search or not _values(row) else "; " + ", ".join(map(figure, _values(row)))
    is_news = row.verdict == "bad" and row.failure and not (search and row.failure == search.failure)
    return row.tally + values + (f": {row.failure}" if is_news else "")


def _looked_for(search: Result) -> str:
    return phrases.change(search.metric) if search.metric else search.failure or search.probe


def _conclusions(found: CheckTable) -> Iterator[str]:
    """About each open pull request."""
    for row in found.rows:
        if not row.base:
            continue
        judged = row.at_bad_end or row
        has_the_bug = row.at_bad_end is not None or row.base.verdict == "bad"
        if judged.verdict == "untestable":
            yield f"{row.rev} can't be judged: {'it fails in another way' if judged.count('other') else judged.tally}."
        elif has_the_bug:
            yield f"{row.rev} fixes it." if judged.verdict == "good" else f"{row.rev} doesn't fix it."
        elif row.base.verdict == "good":
            good = "passes, but so does its base, so that shows no fix"
            yield f"{row.rev} {good if row.verdict == 'good' else 'fails, and its base passes'}."
        else:
            yield f"{row.rev} is {row.verdict}, but its base can't be tested."
    if not found.complete:
        yield "The budget ran out. The same command goes on."
