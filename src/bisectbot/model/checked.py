"""The verdicts on some revisions."""

from typing import Literal

from .repairs import Repair
from .results import CommitInfo, Result, Run
from .stored import Stored


class Checked(Stored):
    rev: str  # as it was given
    commit: CommitInfo
    verdict: Literal["good", "bad", "untestable"]
    tally: str  # such as "fails 2 of 3", or why it can't be tested
    runs: tuple[Run, ...] = ()
    failure: str | None = None
    patches: tuple[str, ...] = ()
    machine: dict[str, str] = {}
    repairs: tuple[Repair, ...] = ()
    base: "Checked | None" = None  # of an open pull request
    at_bad_end: "Checked | None" = None  # its change laid over the bad end, where its base lacks the bug

    def count(self, verdict: str) -> int:
        return sum(run.verdict == verdict for run in self.runs)

    @property
    def summary(self) -> str:
        if self.verdict == "untestable":
            return f"{self.commit.label} is untestable: {self.tally}"
        return f"{self.commit.label} is {self.verdict}: it {self.tally}."


class CheckTable(Stored):
    id: str
    rows: tuple[Checked, ...]
    logs: str
    search: Result | None = None  # whose failure `bad` stands for
    complete: bool = True  # False: the budget ran out
