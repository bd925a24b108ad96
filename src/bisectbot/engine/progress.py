"""What a running search tells whoever is watching."""

import time
from dataclasses import dataclass, field

from ..model.results import CommitInfo, Run


@dataclass(frozen=True)
class Activity:
    commit: CommitInfo
    doing: str
    since: float = field(default_factory=time.monotonic)


@dataclass(frozen=True)
class LeadingSuspect:
    sha: str
    subject: str
    chance: float
    reasons: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.sha[:9]} {min(self.chance, 0.99):.0%}: {'; '.join(self.reasons)}"

    @property
    def as_unconfirmed(self) -> str:
        return f"Likely, but not confirmed yet: {self.sha[:9]} {self.subject[:100]}"


@dataclass(frozen=True)
class Pace:
    """How fast runs go, beyond the time of the probe itself."""

    width: int = 1  # runs side by side
    overhead: float = 0.0  # seconds for each run: its checkout, say, but not its builds


@dataclass(frozen=True)
class Progress:
    search_id: str
    stage: str = "testing the ends"
    size: int = 0  # commits in the range; 0 where there is none
    left: int = 0  # those that the runs so far leave in doubt
    span: tuple[int, int] = (0, 0)  # the first and last of them, by position
    seconds_to_go: float | None = None
    suspects: tuple[LeadingSuspect, ...] = ()
    likely: LeadingSuspect | None = None  # it leads, but has yet to be confirmed
    learnt: str = ""  # what borrowed runs have shown, in a sentence
    runs: int = 0
    borrowed: int = 0  # of the runs
    builds: int = 0
    activities: tuple[Activity, ...] = ()
    started: float = field(default_factory=time.monotonic)

    def cells(self, width: int) -> tuple[int, int]:
        """The first and the last cell of what is left, in a bar of this width."""
        first, last = (min(width - 1, max(0, position - 1) * width // self.size) for position in self.span)
        return first, width - 1 if self.span[1] >= self.size else last


class Listener:
    """Hears nothing. Its methods are called from the jobs' threads, and must be quick."""

    def notice(self, text: str) -> None:
        pass

    def progress(self, progress: Progress) -> None:
        pass

    def finished(self, commit: CommitInfo, run: Run) -> None:
        pass
