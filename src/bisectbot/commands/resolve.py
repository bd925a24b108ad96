"""`plan --resolve`: settle the versions of every environment in a range, and install nothing."""

import math
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from ..bisect.space import CommitSpace
from ..builds.environments import records
from ..engine.progress import Progress
from ..executors.executor import Job, JobHandle
from ..model.observations import Observation
from ..model.repairs import Repair
from ..model.variants import Purpose
from ..system.cancelling import Cancel
from ..text import plural

_AT_ONCE = 4  # uv mostly waits for the index
_REPORTS = 20  # of its progress, each a line in a log


@dataclass(frozen=True)
class Resolved:
    """Counts of commits, the ends among them."""

    unresolved: Counter[str]  # by the reason
    repaired: int
    repairs: Counter[Repair]


def resolve_environments(space: CommitSpace) -> Resolved:
    """What resolved before keeps its versions, unless the request is for a fresh start. What failed is tried again."""
    bench, context = space.bench, space.bench.context
    keys = {sha: own.environment for sha, own in bench.recipe.keys(space.parents).items() if own.environment}
    examples = {key: sha for sha, key in reversed(keys.items())}  # the oldest, which brought these requirements
    cancel, unresolved, repairs = Cancel(context.cancel), Counter[str](), Counter[Repair]()

    def resolve(key: str) -> Observation:
        if space.request.fresh:
            records.forget(key)
        handle = JobHandle("plan", context.home.logs("plan") / key, cancel, lambda _: None)
        handle.log("build").unlink(missing_ok=True)
        seen = bench.runner.run(Job(bench.plain(examples[key]), Purpose(kind="prepare"), resolve_only=True), handle)
        records.record_failure(key, seen.untestable if seen.surely_broken else None)
        return seen

    sizes, repaired = Counter(keys.values()), 0
    context.listener.progress(progress := Progress("plan", f"resolving {plural(len(sizes), 'environment')}"))
    with ThreadPoolExecutor(max(_AT_ONCE, space.request.jobs)) as pool:
        try:
            for done, (key, seen) in enumerate(zip(sizes, pool.map(resolve, sizes), strict=True), 1):
                unresolved.update({seen.untestable: sizes[key]} if seen.untestable else {})
                repairs.update(dict.fromkeys(seen.repairs, sizes[key]))
                repaired += sizes[key] * bool(seen.repairs)
                if done % math.ceil(len(sizes) / _REPORTS) == 0:
                    context.listener.progress(replace(progress, stage=f"{progress.stage}: {done:,} done"))
        finally:
            cancel.set()
            pool.shutdown(cancel_futures=True)
    return Resolved(unresolved, repaired, repairs)
