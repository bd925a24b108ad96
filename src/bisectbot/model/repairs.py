"""A requirement that couldn't be met as written, and what was used in its place."""

from .stored import Stored


class Repair(Stored):
    name: str  # a package, or "python"
    wanted: str  # a specifier such as ==0.1.16, or a URL
    used: str | None  # None if the package was left out
    reason: str = ""

    def __str__(self) -> str:
        return f"{self.name} {self.used or 'left out'} (wanted {self.wanted})"
