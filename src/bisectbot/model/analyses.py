"""What `explain` found out about a search's culprit. These are stored, so a new field needs a default."""

from typing import Literal

from .results import Check, Result
from .stored import Stored


class GuiltyHunk(Stored):
    path: str
    diff: str  # applies to the culprit's parent
    tied: bool = False  # the others can't be tested without it, so it may be innocent itself


class Analysis(Stored):
    id: str  # the search's
    culprit: str
    summary: str = ""
    complete: bool = True  # False: the budget ran out
    checks: tuple[Check, ...] = ()  # how each part was shown, or why it is missing

    hunks: tuple[GuiltyHunk, ...] = ()
    hunks_in_all: int = 0
    revert: str | None = None  # a patch that was seen to cure the bad end
    revert_of: Literal["commit", "hunks"] | None = None
    first_release: str | None = None
    pin: str | None = None  # the name of the project that `inside` searched
    inside: Result | None = None

    runs: int = 0
    builds: int = 0
    seconds: float = 0.0
    logs: str = ""  # the folder
