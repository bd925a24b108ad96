"""The interface through which the policy runs a probe, bisects and reads the history. A simulation has its own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from ..model.comparisons import Row
from ..model.observations import Observation
from ..model.results import Result
from ..model.watch import Track
from ..stats.model import Ending

# First parents to go back beyond the oldest head that the watch has seen. Each may cost a build.
_STRIDES = (1, 4, 16, 64, 256)
_FEW = 3  # candidates that one unlucky skip can leave


@dataclass(frozen=True)
class Question:
    good: str
    bad: str
    metric: bool = False  # follow the number, and not a failure
    tolerated: tuple[str, ...] = ()


class Backend(Protocol):
    def run(self, commit: str) -> Observation: ...

    def search(self, question: Question, fresh: bool) -> Result: ...

    def compare(self, good: str, bad: str) -> Result:
        """Only for the probe `auto`, as is the next."""

    def search_for(self, row: Row, good: str, bad: str) -> Result: ...

    def merge_base(self, one: str, other: str) -> str | None: ...

    def ancestor(self, commit: str, steps: int) -> str:
        """Along first parents, as far as there are any."""

    def without(self, culprit: str, parent: str, at: str) -> str | None:
        """A commit that is `at` with the culprit reverted, if that can be done."""


def bisect(backend: Backend, question: Question) -> Result:
    """Nobody is there to start it again, so a search that bad luck may have spoilt gets a second go."""
    result = backend.search(question, fresh=False)
    return backend.search(question, fresh=True) if _may_be_bad_luck(result) else result


def _may_be_bad_luck(result: Result) -> bool:
    """A flaky probe can make one commit look untestable, though hardly a whole stretch."""
    refused = {run.commit for run in result.own_runs if run.verdict == "untestable"}
    if result.ending == Ending.RANGE:
        return len(result.candidates) <= _FEW and refused.isdisjoint(result.candidates)
    if result.ending == Ending.END_UNTESTABLE:
        return not refused
    return result.ending in (Ending.UNPROVEN, Ending.MACHINE_CHANGED)


def leads_to(backend: Backend, commit: str, head: str) -> bool:
    return commit != head and backend.merge_base(commit, head) == commit


def where_it_left(backend: Backend, commit: str, head: str) -> str | None:
    """The commit itself or, after a force-push, the last of its ancestors that the head still has."""
    base = backend.merge_base(commit, head)
    return None if base == head else base


def further_and_further_back(backend: Backend, track: Track, head: str) -> Iterator[str]:
    """Good ends to try, the nearest first. Earlier heads come first: they are built, and have passed."""
    heads = [point.commit for point in track.history]
    if track.last_recovery in heads:  # beyond it lies an earlier regression, which could take the blame
        heads = heads[heads.index(track.last_recovery) :]
    tried, oldest = {head}, head
    for earlier in _thinned(heads[::-1]):
        commit = where_it_left(backend, earlier, head)
        if commit and commit not in tried:
            tried.add(commit)
            oldest = commit
            yield commit
    if oldest == track.last_recovery:
        return
    for steps in _STRIDES:
        commit = backend.ancestor(oldest, steps)
        if commit not in tried:
            tried.add(commit)
            yield commit


def _thinned(commits: Sequence[str]) -> list[str]:
    """The 1st, 2nd, 4th, 8th and so on, and the last."""
    return [commit for n, commit in enumerate(commits, 1) if n.bit_count() == 1 or n == len(commits)]
