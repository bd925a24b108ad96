"""The result of one of `doctor`'s checks."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Diagnosis:
    name: str
    state: Literal["ok", "limited", "broken"]  # limited: some searches won't work; broken: exit status 3
    detail: str
    fix: str = ""
