"""What one start of the server showed, read from the lines that the battery printed."""

import re
from contextlib import suppress
from dataclasses import dataclass, field

from pydantic import BaseModel, FiniteFloat, ValidationError

from ..text import shorten
from .figures import FIGURES, PART_TITLES, START

_LINE = re.compile(r"^battery (\{.*\})$", re.M)


@dataclass(frozen=True)
class PartRun:
    figures: dict[str, list[float]] = field(default_factory=dict)  # a value for each round
    failure: str | None = None
    is_fatal: bool = False  # the server didn't live through it


@dataclass(frozen=True)
class Start:
    plan: list[str]  # the parts that the battery set out to run; none if the server didn't start
    parts: dict[str, PartRun]  # those that it came to


class _Record(BaseModel):
    plan: list[str] = []
    begins: str = ""
    ends: str = ""
    failure: str | None = None
    figures: dict[str, list[FiniteFloat]] = {}


def read_start(log: str, why_it_ended: str) -> Start:
    """`why_it_ended` is the run's root cause, for the part that was cut short."""
    death = PartRun(failure=shorten(why_it_ended or "the server stopped working", 300), is_fatal=True)
    plan: list[str] = []
    parts: dict[str, PartRun] = {}
    for record in _records(log):
        if record.plan and not plan:
            plan = [part for part in record.plan if part in PART_TITLES]
        elif record.begins in plan:
            parts.setdefault(record.begins, death)
        elif parts.get(record.ends) is death:
            figures = {name: values for name, values in record.figures.items() if name in FIGURES and values}
            parts[record.ends] = PartRun(figures, record.failure)
    parts.setdefault(START, PartRun() if plan else death)
    return Start(plan, parts)


def _records(log: str) -> list[_Record]:
    found = []
    for line in _LINE.findall(log):
        with suppress(ValidationError):  # a run that was killed may end in half a line
            found.append(_Record.model_validate_json(line))
    return found
