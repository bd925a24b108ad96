"""What a search would take, with nothing built or run."""

from dataclasses import dataclass

from ..builds.cache import Kind
from ..builds.recipe import layers_for
from ..errors import MachineFault
from ..probing import needs
from ..system.gpus import visible_gpus
from .bisect import open_case
from .case import Evidence
from .costs import Estimate, Prices
from .request import Request
from .workbench import Context


@dataclass(frozen=True)
class Plan:
    good: str
    bad: str
    fix: bool
    commits: int
    recipe: str
    distinct: dict[Kind, int]
    cached: dict[Kind, int]
    runs_so_far: int
    estimate: Estimate
    obstacles: list[str]  # what `run` would stop for


def plan(request: Request, context: Context) -> Plan:
    case = open_case(request, context, will_run=False)
    bench, span = case.bench, case.span
    obstacles = []
    try:
        if not request.ray:
            needs.fitting_gpus(bench.probe, needs.gpus_needed(bench.probe, bench.params), visible_gpus())
    except MachineFault as error:
        obstacles.append(str(error))
    try:
        bench.check([span.good, span.bad], case.parents)
    except MachineFault as error:
        obstacles.append(str(error))
    earlier = None if request.fresh else bench.store.latest_id(case.key)
    evidence = Evidence(case, bench.store.entries(earlier) if earlier else [])
    ready, keys = bench.runner.ready(), set(bench.recipe.keys(case.parents).values())
    entries = {entry for own in keys for mode in (request.builds, "source") for entry in layers_for(own, mode, ready)}
    distinct = {kind: {key for own, key in entries if own is kind} for kind in ready}
    return Plan(
        span.good,
        span.bad,
        span.fix,
        span.size,
        bench.recipe.name,
        {kind: len(found) for kind, found in distinct.items()},
        {kind: len(found & ready[kind]) for kind, found in distinct.items()},
        len(evidence.entries),
        Prices(case).estimate(evidence),
        obstacles,
    )
