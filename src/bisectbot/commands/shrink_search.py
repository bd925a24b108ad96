"""`shrink --search ID`: shrink the workload of a stored search."""

from dataclasses import replace
from typing import Any

from ..model.request import SearchSetup
from ..model.shrinking import Shrunk
from .parts import Context
from .reopening import reopen
from .shrink import shrink
from .shrinking_first import shrink_request


def shrink_search(search_id: str, context: Context, **changes: Any) -> Shrunk:
    """`changes` are fields of the request, such as the budgets."""
    with reopen(search_id, context) as (search, parts, space):
        request, context, good, bad = space.request, parts.context, space.span.good, space.span.bad
    result = search.result
    # The nearer the good end is, the fewer other bugs lie between the two.
    if result and result.culprit and not result.patches:
        good = result.culprit if result.kind == "fix" else result.parents[0]
    # The search's budget was its own, and its hints have been read already.
    changes = {"max_runs": SearchSetup.max_runs, "max_time": None, "hint": (), **changes}
    return shrink(replace(shrink_request(request, good), **changes), bad, context)
