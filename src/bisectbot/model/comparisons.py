"""What `compare` found. These are stored, so a new field needs a default."""

from typing import Literal

from .stored import Stored

WORSE = "worse"  # the ending of a comparison that found a difference

State = Literal["worse", "unclear", "same"]  # `same` is all that isn't worse, so it may be better


class Row(Stored):
    """A figure at both ends, or whether a part of the battery works at both."""

    name: str
    part: str
    title: str
    state: State
    good: float | str  # a figure's level, or else what happened
    bad: float | str
    good_values: tuple[float, ...] = ()  # one for each start of the server
    bad_values: tuple[float, ...] = ()
    severity: float = 0.0  # how much worse it got, in units of the least change that counts
    command: str = ""  # searches for it

    @property
    def is_figure(self) -> bool:
        return bool(self.good_values)


class Comparison(Stored):
    rows: tuple[Row, ...] = ()  # the worst first
    left_out: dict[str, str] = {}  # the reason, by part
    starts: int = 0

    @property
    def differences(self) -> list[Row]:
        return [row for row in self.rows if row.state == "worse"]

    @property
    def unclear(self) -> list[Row]:
        return [row for row in self.rows if row.state == "unclear"]
