"""What one check of a culprit adds to the result."""

from dataclasses import dataclass
from typing import Any

from ..results import Cause, Check, CheckState


@dataclass(frozen=True)
class Checked:
    check: Check
    acquits: bool = False  # the commit must not be named
    causes: tuple[Cause, ...] = ()
    advice: tuple[str, ...] = ()
    summary: str = ""  # a sentence to follow the culprit's name


def checked(name: str, state: CheckState, detail: str, **more: Any) -> Checked:
    return Checked(Check(name=name, state=state, detail=detail), **more)
