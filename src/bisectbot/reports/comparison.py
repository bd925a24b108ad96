"""A comparison's table: its cells, and the same for a terminal, a comment, a plot and JSON."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ..model.comparisons import Comparison, Row
from ..text import figure, listed, relative_change, shorten
from .escaping import block, code, folded, prose

HEADINGS = ("", "What", "Good", "Bad", "Change")
MARKS = {"worse": "✗", "unclear": "?", "same": "·"}
_MOST_LINES = 5  # in a comment


@dataclass(frozen=True)
class Strip:
    """One figure's plot: a dot for each start, on an axis that starts at zero. Places are percentages."""

    good: list[float]
    bad: list[float]
    low: str
    high: str


def cells(row: Row) -> tuple[str, str, str, str, str]:
    return MARKS[row.state], row.name, _value(row.good), _value(row.bad), _change(row)


def left_out(comparison: Comparison) -> str:
    return listed(comparison.left_out, most=30)


def searches(comparison: Comparison) -> list[Row]:
    """The rows that get a line: every difference, and what may be one."""
    return [row for row in comparison.rows if row.command]


def options_for(row: Row) -> str:
    """A row's own line has this machine's paths, so what is published gives only the options that differ."""
    if row.name == "start":
        return "--serve alone, with no probe"
    return f"--probe battery --set part={row.part}" + (f" --metric {row.name}" if row.is_figure else "")


def strip(row: Row) -> Strip:
    values = (0.0, *row.good_values, *row.bad_values)
    low, high = min(values), max(values)

    def places(own: tuple[float, ...]) -> list[float]:
        return [round(2 + 96 * (value - low) / ((high - low) or 1), 1) for value in own]

    return Strip(places(row.good_values), places(row.bad_values), _value(low), _value(high))


def comparison_json(comparison: Comparison) -> dict[str, Any]:
    def entries(rows: list[Row]) -> list[dict[str, Any]]:
        return [row.model_dump(mode="json", exclude={"state", "severity"}) for row in rows]

    return {
        "differences": entries(comparison.differences),
        "same": [row.name for row in comparison.rows if row.state != "worse"],
        "unclear": entries(comparison.unclear),
        "figures": {row.name: {"good": row.good, "bad": row.bad} for row in comparison.rows if row.is_figure},
        "left_out": comparison.left_out,
    }


def comparison_markdown(comparison: Comparison, is_the_answer: bool) -> Iterator[str]:
    """After a search it is only the background, and is folded."""
    if not comparison.rows:
        return
    lines = [f"| {' | '.join(HEADINGS)} |", "|---" * len(HEADINGS) + "|"]
    for row in comparison.rows:
        mark, name, good, bad, change = cells(row)
        texts = [mark, f"{code(name)} {prose(row.title)}", prose(good), prose(bad), change]
        # In a table, a bar ends the cell even inside code.
        lines.append("| " + " | ".join(text.replace("\\|", "|").replace("|", "¦") for text in texts) + " |")
    parts = ["\n".join(lines)]
    if comparison.left_out:
        parts.append(f"Left out: {prose(left_out(comparison))}.")
    if rows := searches(comparison)[:_MOST_LINES]:
        commands = "\n".join(f"{row.name}: {options_for(row)}" for row in rows)
        parts.append(f"To search for one of them, give `bisectbot run` these options:\n\n{block(commands, 2000)}")
    text = "\n\n".join(parts)
    yield text if is_the_answer else folded("What differs between the ends", text)


def _value(value: float | str) -> str:
    return shorten(value, 160) if isinstance(value, str) else figure(value, 4)


def _change(row: Row) -> str:
    if isinstance(row.good, str) or isinstance(row.bad, str) or row.good == row.bad:
        return ""
    if row.name.endswith("_percent"):
        return f"{row.bad - row.good:+.0f} points"
    return relative_change(row.good, row.bad)
