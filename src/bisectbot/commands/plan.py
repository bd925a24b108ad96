"""What a search would take, with nothing built or run."""

from dataclasses import dataclass

from ..bisect.costs import Estimate
from ..bisect.older_commits import AUTO, OlderCommits
from ..bisect.space import CommitSpace
from ..builds.cache import Kind
from ..builds.environments import records
from ..builds.recipe import layers_for
from ..engine.progress import LeadingSuspect
from ..engine.space import Evidence
from ..errors import MachineFault, Mistake
from ..executors.choosing import spec_for
from ..executors.machine import gpus_in_sight
from ..executors.slurm.executor import SlurmExecutor
from ..history.ranges import Range
from ..model.request import Request
from ..probe import needs
from ..shrink.fitting import PROPOSAL
from ..text import listed
from .cluster_plan import ImagePlan, SlurmPlan, image_plan, slurm_plan
from .parts import Context, Parts
from .resolve import Resolved, resolve_environments
from .run import key_of, open_space
from .shrink import why_too_large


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
    slurm: SlurmPlan | None
    images: ImagePlan | None


def plan(request: Request, context: Context, resolve: bool = False) -> Plan:
    with open_space(request, context, will_run=False) as (parts, space):
        space.guidance.check_suspects(context.listener.notice)
        return _plan(parts, space, resolve_environments(parts, space) if resolve else None)


def _plan(parts: Parts, space: CommitSpace, resolved: Resolved | None) -> Plan:
    span, request, context, builds = space.span, space.request, parts.context, parts.builds
    if request.good == AUTO:
        context.listener.notice(_about_the_walk(space))
    obstacles = []
    too_large = why_too_large(request, context)
    if too_large and not request.shrink:
        obstacles.append(f"The server can't run here: {too_large}. {PROPOSAL}")
    try:
        if not too_large:
            _check_where_it_runs(parts)
    except (MachineFault, Mistake) as error:
        obstacles.append(str(error))
    try:
        builds.check(space.base, [span.good, span.bad], space.parents)
    except MachineFault as error:
        obstacles.append(str(error))
    keys, unresolved = builds.recipe.keys(space.parents), records.known_failures()
    for end, sha in (("good", span.good), ("bad", span.bad)):
        if reason := unresolved.get(keys[sha].environment or ""):
            obstacles.append(f"The {end} end can't be tested: {reason}")
    earlier = None if request.fresh else parts.store.latest_id(key_of(parts, space))
    evidence = Evidence(space, parts.store.runs.entries(earlier) if earlier else [])
    ready, needed = builds.ready(), set(keys.values())
    # A commit with a wheel counts among the builds too, in case the wheel is missing.
    layers = [dict(layers_for(own, "source", ready) + layers_for(own, request.builds, ready)) for own in needed]
    distinct = {kind: {own[kind] for own in layers if kind in own} for kind in ready}
    estimate = space.prices.estimate(evidence)
    return Plan(
        span,
        builds.recipe.name,
        {kind: len(found) for kind, found in distinct.items()},
        {kind: len(found & ready[kind]) for kind, found in distinct.items()},
        len(evidence.steps) + len(evidence.hints),
        estimate,
        obstacles,
        resolved,
        space.guidance.leading_suspects(evidence),
        slurm_plan(parts, estimate, evidence.probe_seconds),
        image_plan(parts, space, estimate),
    )


def _check_where_it_runs(parts: Parts) -> None:
    context, experiment = parts.context, parts.workloads.own
    if isinstance(parts.executor, SlurmExecutor):
        parts.executor.cluster.try_out()
    elif not parts.setup.ray:
        spec = spec_for(parts.setup, experiment, context.config, context.sandbox, will_run=False)
        needs.fitting_gpus(experiment.probe, spec.gpus_needed(experiment), gpus_in_sight(context.config))


def _about_the_walk(space: CommitSpace) -> str:
    repository = space.repository
    stops = repository.commits(OlderCommits(repository, space.span.bad).stops()).values()
    names = [commit.tags[0] if commit.tags else commit.sha[:9] for commit in stops]
    rest = f" If it isn't, `run` goes on to {listed(names[1:], 10)}." if names[1:] else ""
    return f"This is the plan if {names[0]} is good.{rest}"
