"""Which build to start while a probe runs."""

from collections.abc import Sequence

import numpy as np

from .belief import Belief
from .decide import Search
from .model import Costs, Problem, Sample, Step, Verdict

# A wrong guess is cancelled, so it costs only processor time that was idle. One side of an even split qualifies.
_LIKELY = 0.4
_LIKELY_FOR_THE_PROOF = 0.8  # higher, since this build has time to finish whether it is needed or not
_WORTH_FETCHING = 0.04  # of the belief


def likely_next_build(problem: Problem, samples: Sequence[Sample], costs: Costs, running: Step) -> int | None:
    """A node that isn't prepared, and that the search will probably want soon."""
    unprepared = costs.preparation(problem.graph.size) > 0
    if unprepared[problem.bad] or not unprepared.any():
        return problem.bad if unprepared[problem.bad] else None
    belief = Search(problem, samples).belief
    leader = int(belief.culprit.argmax())
    sharing = np.all([layer.groups == layer.groups[leader] for layer in costs.layers], axis=0)
    if unprepared[leader] and belief.culprit[sharing].sum() >= _LIKELY_FOR_THE_PROOF:
        return leader
    changed = float(belief.culprit[problem.graph.ancestors(running.node)].sum())
    fails = (1 - changed if problem.fix else changed) * belief.average(belief.broken_rate)
    for chance, verdict in sorted([(fails, Verdict.FAIL), (1 - fails, Verdict.PASS)], reverse=True):
        then = Search(problem, [*samples, Sample(running, verdict)]).decide(costs) if chance >= _LIKELY else None
        if isinstance(then, Step) and not then.borrowed_build and unprepared[then.node]:
            return then.node
    return None


def likely_next_download(belief: Belief, costs: Costs, tried: set[int]) -> int | None:
    """The likeliest node that needs only a download. The next wave will probably want it."""
    dear = costs.in_a_wave(()).preparation(belief.problem.graph.size) > 0
    for layer in costs.layers:
        wanted = (layer.seconds[layer.groups] > 0) & ~dear & ~belief.tally.given_up
        wanted &= ~np.isin(layer.groups, layer.groups[list(tried)])
        held = np.bincount(layer.groups, belief.culprit * wanted)
        if held.max() >= _WORTH_FETCHING * belief.culprit.sum() and held.max() > 0:
            return int((belief.culprit * wanted * (layer.groups == held.argmax())).argmax())
    return None
