"""What the watch knows of one probe on one branch. A track is stored, so a new field needs a default."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from ..errors import BisectbotError
from .observations import Observation
from .results import Result
from .stored import Stored

Status = Literal["good", "regressed", "still_bad", "fixed", "bad_from_start", "untestable"]


class Point(Stored):
    """One head that could be tested."""

    number: int
    commit: str
    time: float
    fails: int = 0
    passes: int = 0
    values: tuple[float, ...] = ()
    clean: bool = True  # no failure was known here, so its failures are the probe's own


class Level(Stored):
    commit: str
    value: float


class Recovery(Stored):
    head: str
    result: Result | None = None  # of the search for the fix
    note: str = ""


class Finding(BaseModel):
    """One thing that is wrong, from the tick that confirmed it until it has been reported as over."""

    kind: Literal["failure", "step", "drift", "worse", "untestable"]
    head: str  # where it was confirmed
    what: str  # the failure's line, how the metric moved, or why there is no verdict
    note: str = ""
    result: Result | None = None
    from_start: bool = False  # nothing was seen to change, so it gets no issue

    names: tuple[str, ...] = ()  # of the failure, or of the rows of a comparison that got worse
    tolerated: tuple[str, ...] = ()  # the failures that were there before it, which count as passes
    fails: int = 0
    passes: int = 0
    seen: list[str] = []  # the first and the latest heads that showed it

    was: Level | None = None
    now: Level | None = None
    baseline: Level | None = None  # for a drift, while this step lasts

    recovery: Recovery | None = None
    issue_number: int | None = None
    issue: str | None = None  # its URL

    @property
    def posted(self) -> bool:
        return self.issue_number is not None


class Track(BaseModel):
    repository: str = ""
    branch: str = ""
    probe: str = ""
    metric: str | None = None

    status: Status | None = None
    head: str | None = None
    checked: float = 0.0
    logs: str = ""  # the folder, for runs outside a search
    setting: str = ""  # a digest of the probe, its environment and the hardware
    unfinished: str | None = None  # a head whose check was interrupted
    why_untestable: str = ""
    untestable_ticks: int = 0

    history: list[Point] = []
    passing: Observation | None = None  # a run that passed: it sets the time limit, and its errors are harmless
    last_recovery: str | None = None
    setting_since: int = 0  # the number of the first point with this setting
    level_since: int = 0  # and of the first since then, or since the metric's last step
    baseline: Level | None = None

    findings: list[Finding] = []
    recalled: bool = False  # the findings that only GitHub remembered have been taken over

    @property
    def next_number(self) -> int:
        return self.history[-1].number + 1 if self.history else 0

    def unresolved(self, *kinds: str) -> list[Finding]:
        return [found for found in self.findings if not found.recovery and (not kinds or found.kind in kinds)]


@dataclass(frozen=True)
class Outcome:
    """What one tick found out about one probe."""

    status: Status
    found: tuple[Finding, ...] = ()
    ended: tuple[Finding, ...] = ()
    result: Result | None = None


@dataclass(kw_only=True)
class ProbeTick:
    label: str
    track: Track
    outcome: Outcome = Outcome("untestable")
    error: BisectbotError | None = None  # what kept the probe from being run


@dataclass(frozen=True)
class Tick:
    branch: str
    head: str
    checks: Sequence[ProbeTick]
    errors: list[BisectbotError]

    @property
    def exit_status(self) -> int:
        return min((error.exit_status for error in self.errors), default=0)
