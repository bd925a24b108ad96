"""What a search would take, with nothing built or run."""

from dataclasses import dataclass

from ..bisect.costs import Estimate
from ..bisect.older_commits import AUTO, OlderCommits
from ..bisect.space import CommitSpace
from ..builds.cache import Kind
from ..builds.environments import records
from ..builds.recipe import layers_for
from ..engine.progress import LeadingSuspect
from ..engine.request import Request
from ..engine.space import Evidence
from ..engine.workbench import Context
from ..errors import MachineFault
from ..executors.local import gpus_in_sight
from ..history.ranges import Range
from ..probe import needs
from ..text import listed
from .resolve import Resolved, resolve_environments
from .run import key_of, open_space


@dataclass(frozen=True)
class Plan:
    span: Range
    recipe: str
    distinct: dict[Kind, int]
    cached: dict[Kind, int]
    runs_so_far: int
    estimate: Estimate
    obstacles: list[str]  # what `run` would stop for
    resolved: Resolved | None
    suspects: tuple[LeadingSuspect, ...]


def plan(request: Request, context: Context, resolve: bool = False) -> Plan:
    with open_space(request, context, will_run=False) as space:
        space.guidance.check(whole_range=request.good != AUTO)
        return _plan(space, resolve_environments(space) if resolve else None)


def _plan(space: CommitSpace, resolved: Resolved | None) -> Plan:
    bench, span, request, context = space.bench, space.span, space.request, space.bench.context
    if request.good == AUTO:
        context.listener.notice(_about_the_walk(space))
    obstacles = []
    try:
        if not request.ray:
            needs.fitting_gpus(bench.probe, bench.assignment.gpus_needed, gpus_in_sight(context.config))
    except MachineFault as error:
        obstacles.append(str(error))
    try:
        bench.check([span.good, span.bad], space.parents)
    except MachineFault as error:
        obstacles.append(str(error))
    keys, unresolved = bench.recipe.keys(space.parents), records.known_failures()
    for end, sha in (("good", span.good), ("bad", span.bad)):
        if reason := unresolved.get(keys[sha].environment or ""):
            obstacles.append(f"The {end} end can't be tested: {reason}")
    earlier = None if request.fresh else bench.store.latest_id(key_of(space))
    evidence = Evidence(space, bench.store.entries(earlier) if earlier else [])
    ready, needed = bench.runner.ready(), set(keys.values())
    # A commit with a wheel counts among the builds too, in case the wheel is missing.
    layers = [dict(layers_for(own, "source", ready) + layers_for(own, request.builds, ready)) for own in needed]
    distinct = {kind: {own[kind] for own in layers if kind in own} for kind in ready}
    return Plan(
        span,
        bench.recipe.name,
        {kind: len(found) for kind, found in distinct.items()},
        {kind: len(found & ready[kind]) for kind, found in distinct.items()},
        len(evidence.steps) + len(evidence.hints),
        space.prices.estimate(evidence),
        obstacles,
        resolved,
        space.guidance.leading_suspects(evidence),
    )


def _about_the_walk(space: CommitSpace) -> str:
    repository = space.bench.repository
    stops = repository.commits(OlderCommits(repository, space.span.bad).stops()).values()
    names = [commit.tags[0] if commit.tags else commit.sha[:9] for commit in stops]
    rest = f" If it isn't, `run` goes on to {listed(names[1:], 10)}." if names[1:] else ""
    return f"This is the plan if {names[0]} is good.{rest}"
