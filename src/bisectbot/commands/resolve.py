"""`plan --resolve`: settle the versions of every environment in a range, and install nothing."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

from ..bisect.space import CommitSpace
from ..builds.environments import records
from ..engine.progress import Progress
from ..executors.executor import Executor, Submission
from ..model.observations import Observation
from ..model.repairs import Repair
from ..model.variants import Job, Purpose
from ..text import plural
from .parts import Parts

_AT_ONCE = 4  # uv mostly waits for the index
_REPORTS = 20  # of its progress, each a line in a log


@dataclass(frozen=True)
class Resolved:
    """Counts of commits, the ends among them."""

    unresolved: Counter[str]  # by the reason
    repaired: int
    repairs: Counter[Repair]


def resolve_environments(parts: Parts, space: CommitSpace) -> Resolved:
    """What resolved before keeps its versions, unless the request is for a fresh start. What failed is tried again."""
    context, executor = parts.context, parts.executor
    needed = parts.builds.recipe.keys(space.parents)
    keys = {sha: own.environment for sha, own in needed.items() if own.environment}
    examples = {key: sha for sha, key in reversed(keys.items())}  # the oldest, which brought these requirements

    def submission(key: str) -> Submission:
        if space.request.fresh:
            records.forget(key)
        job = Job(parts.variant(examples[key]), Purpose(kind="prepare"), resolve_only=True)
        made = Submission(job, space.experiment, "plan", context.home.logs("plan") / key)
        made.log("build").unlink(missing_ok=True)
        return made

    sizes = Counter(keys.values())
    unresolved, repairs, repaired = Counter[str](), Counter[Repair](), 0
    progress = Progress("plan", f"resolving {plural(len(sizes), 'environment')}")
    context.listener.progress(progress)
    ended = _run_all(executor, map(submission, sizes), max(_AT_ONCE, executor.jobs))
    for done, seen in enumerate(ended, 1):
        key = keys[seen.commit]
        records.record_failure(key, seen.untestable if seen.surely_broken else None)
        if seen.untestable:
            unresolved[seen.untestable] += sizes[key]
        if seen.repairs:
            repairs.update(dict.fromkeys(seen.repairs, sizes[key]))
            repaired += sizes[key]
        if done % math.ceil(len(sizes) / _REPORTS) == 0:
            context.listener.progress(replace(progress, stage=f"{progress.stage}: {done:,} done"))
    return Resolved(unresolved, repaired, repairs)


def _run_all(executor: Executor, submissions: Iterator[Submission], at_once: int) -> Iterator[Observation]:
    """These jobs run no probe and belong to no search, so they need no loop."""
    tickets: list[str] = []
    try:
        while tickets := tickets + [executor.submit(one) for one in islice(submissions, at_once - len(tickets))]:
            executor.wait(0.2)
            for ticket in list(tickets):
                if seen := executor.poll(ticket).observation:
                    tickets.remove(ticket)
                    yield seen
    finally:
        for ticket in tickets:
            executor.cancel(ticket)
