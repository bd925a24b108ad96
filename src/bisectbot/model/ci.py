"""What became of each failing test of a CI run. These are stored, so a new field needs a default."""

from .results import Result
from .stored import Stored


class SetAside(Stored):
    test: str  # or a job's name, if none of its tests failed
    reason: str
    job: str = ""


class Group(Stored):
    """Tests with one culprit, or with one search that named none."""

    tests: tuple[str, ...]
    result: Result  # of the search that followed the first of them
    jobs: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


class CiResult(Stored):
    id: str
    summary: str = ""
    sources: tuple[str, ...] = ()
    groups: tuple[Group, ...] = ()
    set_aside: tuple[SetAside, ...] = ()
    runs: int = 0  # of all its searches
    complete: bool = True  # False: the budget ran out
    command: str = ""

    @property
    def found(self) -> bool:
        return any(group.result.found for group in self.groups)
