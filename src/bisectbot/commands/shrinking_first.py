"""`run --shrink`: the small workload stands in for the original, or replaces one too large."""

from dataclasses import asdict, fields, replace
from time import monotonic

from ..bisect.older_commits import AUTO
from ..bisect.space import CommitSpace
from ..engine.loop import Loop
from ..errors import MachineFault, Mistake
from ..model.request import Request, ShrinkRequest
from ..model.results import Check, Result
from ..model.shrinking import Shrunk
from ..model.variants import SHRUNK, Variant
from ..serving.line import ServeLine
from ..shrink.runs import shortcuts_to_pack
from .parts import Context
from .shrink import shrink, workload_of

_SHARE_OF_THE_BUDGET = 0.5  # the rest is for the search


def shrink_request(request: Request, good: str | None) -> ShrinkRequest:
    named = {option.name: getattr(request, option.name) for option in fields(ShrinkRequest)}
    return replace(ShrinkRequest(**named), good=good)


def shrink_first(request: Request, context: Context) -> tuple[Request, Shrunk]:
    """With the request that is left to search for."""
    if request.good == AUTO:
        raise Mistake("--shrink needs a good end, at which each small workload must pass. Give --good REV.")
    max_runs = max(1, int(request.max_runs * _SHARE_OF_THE_BUDGET))
    max_time = request.max_time and request.max_time * _SHARE_OF_THE_BUDGET
    own = replace(shrink_request(request, request.good), max_runs=max_runs, max_time=max_time)
    started = monotonic()
    shrunk = shrink(own, request.bad, context, with_cures=False)
    if not (shrunk.original_ran or shrunk.has_a_workload):
        raise MachineFault(shrunk.summary)
    context.listener.notice(shrunk.summary)
    time_left = request.max_time and max(request.max_time - (monotonic() - started), 0.001)
    request = replace(request, max_runs=max(1, request.max_runs - shrunk.runs), max_time=time_left)
    if not shrunk.original_ran:
        request = replace(request, shrink=False, **asdict(workload_of(shrunk, request)))
    return request, shrunk


def shrunk_stand_ins(shrunk: Shrunk | None, space: CommitSpace, loop: Loop) -> list[Variant]:
    if not (shrunk and shrunk.original_ran and (shrunk.removed or shrunk.changed)):
        return []
    alone = space.base.but(workload=workload_of(shrunk, space.request), shortcuts=(SHRUNK,))
    packed = alone.but(shortcuts=(SHRUNK, *shortcuts_to_pack(ServeLine(shrunk.serve))))
    can_pack = not space.request.no_pack and loop.executor.capacity(packed) > loop.executor.capacity(alone)
    return [packed, alone] if can_pack else [alone]


def with_what_was_shrunk(result: Result, shrunk: Shrunk | None) -> Result:
    if not (shrunk and shrunk.has_a_workload):
        return result
    check = Check(name="shrunk", state="noted", detail=f"the small workload is `{shrunk.check}`")
    result = result.but(checks=(*result.checks, check))
    if shrunk.original_ran:
        return result
    never_ran = "The original was never run, since it doesn't fit here. Only a small model ran."
    return result.but(summary=f"{result.summary} {never_ran}")
