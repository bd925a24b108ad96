"""How far a search has got, worked out from its stored runs by another process."""

from dataclasses import dataclass

from ..bisect.conclude import Settled
from ..bisect.result import conclude
from ..config.settings import Config
from ..engine.space import Evidence
from ..model.results import Result
from ..stats.model import Conclusion, Ending
from ..store.store import StoredSearch
from ..system.home import Home
from ..text import duration, plural
from .parts import Context
from .reopening import reopen


@dataclass(frozen=True)
class SoFar:
    result: Result  # inconclusive, with the candidates
    seconds_to_go: float


def is_unfinished(search: StoredSearch) -> bool:
    """A search that has named a commit keeps showing that until it has a new result."""
    result = search.result
    ended = result is not None and (result.found or not (search.running or result.ending == Ending.BUDGET))
    return search.started_by == "run" and not ended


def so_far(search: StoredSearch) -> SoFar:
    with reopen(search.id, Context(Home.default(), Config()), will_run=False) as (_, parts, space):
        journal = parts.journal(search.id)
        evidence = Evidence(space, journal.entries)
        belief = evidence.search.belief
        nodes = sorted(set(belief.still_possible.tolist()) - space.problem.bases, key=lambda n: -belief.culprit[n])
        result = parts.described(conclude(journal, Settled(space, evidence, Conclusion(Ending.BUDGET, tuple(nodes)))))
        seconds = space.prices.estimate(evidence).seconds
    left = f"{plural(len(result.candidates), 'candidate')} left, and about {duration(seconds)} to go"
    unfinished = result.but(
        summary=f"Search {search.id} {'is running' if search.running else 'has stopped'}, with {left}.",
        advice=() if search.running else (f"This goes on with it: `{search.command}`",),
        ending="unfinished",
        command=search.command,
    )
    return SoFar(unfinished, seconds)
