"""What one examination found."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    name: str
    state: Literal["ok", "limited", "broken"]  # limited: some searches need it; broken: these ones do
    detail: str
    fix: str = ""
