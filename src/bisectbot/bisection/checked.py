"""What one check of a culprit adds to the result."""

from dataclasses import dataclass

from ..results import Cause, Check


@dataclass(frozen=True)
class Checked:
    check: Check
    acquits: bool = False  # the commit must not be named
    causes: tuple[Cause, ...] = ()
    advice: tuple[str, ...] = ()
    summary: str = ""  # a sentence to follow the culprit's name
