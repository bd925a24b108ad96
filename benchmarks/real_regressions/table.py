"""Saved results as a Markdown table."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from regressions import HALVES

Record = dict[str, Any]

PURPOSES = ("ends", "trace", "search", "proof", "checks")
HEADINGS = (
    *("Case", "Kind", "Commits", "Result"),
    *(purpose.capitalize() for purpose in PURPOSES),
    *("All runs", "git bisect", "Undoing tested", "Seconds"),
)


def purpose_of(phase: str) -> str:
    if phase == "borrowed":
        return "search"
    return phase if phase in PURPOSES else "checks"


def verdict(record: Record) -> str:
    result = record["result"]
    if result.get("outcome") != "culprit":
        return f"no name ({result.get('outcome', 'error')})"
    return "right" if result["culprit"] == record["culprit"] else "wrong"


def undoing_was_tested(record: Record) -> bool:
    """The culprit was right, and the failure went when it was undone."""
    return verdict(record) == "right" and any(
        check["name"].startswith("revert") and check["state"] == "confirmed"
        for check in record["result"]["checks"]
    )


def run_counts(record: Record) -> list[int]:
    """For each purpose, then in all, then git's."""
    purposes = [purpose_of(run["phase"]) for run in record["runs"]]
    return [*map(purposes.count, PURPOSES), len(purposes), record["git_runs"]]


def case_row(record: Record) -> list[object]:
    return [
        *(record["name"], record["kind"], record["commits"], verdict(record)),
        *run_counts(record),
        "yes" if undoing_was_tested(record) else "no",
        round(record["seconds"]),
    ]


def mean_row(label: str, records: Sequence[Record]) -> list[object]:
    right = sum(verdict(record) == "right" for record in records)
    columns = zip(*map(run_counts, records), strict=True)
    return [
        f"**Mean, {label}**",
        "",
        round(fmean(record["commits"] for record in records)),
        f"{right} of {len(records)} right",
        *(f"{fmean(column):.1f}" for column in columns),
        f"{sum(map(undoing_was_tested, records))} of {len(records)}",
        round(fmean(record["seconds"] for record in records)),
    ]


def markdown(records: Sequence[Record]) -> str:
    rows: list[Sequence[object]] = [HEADINGS, ["---"] * len(HEADINGS)]
    for half in HALVES:
        of_this_half = [record for record in records if record["half"] == half]
        if of_this_half:
            rows += map(case_row, of_this_half)
            rows.append(mean_row(half, of_this_half))
    rows.append(mean_row("all", records))
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in rows)
