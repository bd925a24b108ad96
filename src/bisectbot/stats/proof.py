"""Proof before blame: fresh, interleaved runs on both sides of the suspected change."""

from collections.abc import Sequence

import numpy as np

from .belief import Belief
from .model import FLAKY_IF_UNKNOWN, Conclusion, Ending, Phase, Problem, Sample, Step, Verdict
from .rates import Counts, Rates, rates_for
from .two_sample import differ, next_arm

# Failures in a row at a good end that used to pass. At a background rate of 10%, chance gives four
# once in 10,000 times; a noisy measurement crosses the midpoint more often, so it needs more.
_STREAK = {False: 4, True: 8}
_LEAST_CONFIDENCE = 0.9  # which takes two runs on each side


def sides(belief: Belief) -> tuple[int, tuple[int, ...]]:
    """The first testable node that has the suspected change, and the last ones that lack it."""
    graph, blocked, leaders = belief.problem.graph, belief.tally.given_up, belief.leaders
    leading = np.bincount(leaders, minlength=graph.size).astype(float)
    after = int(np.flatnonzero((graph.sum_over_ancestors(leading) > 0.5) & ~blocked)[0])
    seen = set(leaders.tolist())
    frontier, before = list(seen), set()
    while frontier:
        for parent in set(graph.parents[frontier.pop()]) - seen:
            seen.add(parent)
            if blocked[parent]:
                frontier.append(parent)
            else:
                before.add(parent)
    return after, tuple(sorted(before)) or (belief.problem.old,)


def settle_range(belief: Belief) -> Step | None:
    """Before untestable nodes are said to hide the culprit: are they really untestable, and where do they end?"""
    tally, leaders = belief.tally, belief.leaders
    after, before = sides(belief)
    parents = belief.problem.graph.parents
    for node in leaders[tally.blocked[leaders]].tolist():
        # Deep in a stretch, the neighbours confirm that a failure to test was no accident.
        at_an_edge = node in parents[after] or not set(parents[node]).isdisjoint(before)
        if (at_an_edge or tally.flaky) and tally.deserves_retry(node):
            return Step(node, Phase.SEARCH)
    # A stretch that was given up on is long, and may reach much further: halve the distance to each edge.
    if (tally.given_up & ~tally.blocked & ~tally.excluded)[leaders].any():
        for node, direction in ((after, 1), (before[-1], -1)):
            if not tally.verdicts[node] and node not in belief.problem.marks:
                return Step(tally.towards_the_edge(node, direction), Phase.SEARCH)
    return None


def proof_counts(samples: Sequence[Sample], suspect: int, node: int) -> Counts:
    return Counts.of([one.verdict for one in samples if one.step.suspect == suspect and one.step.node == node])


def prove(belief: Belief, samples: Sequence[Sample], running: Sequence[Step]) -> Step | Conclusion:
    """The next run of the leaders' proof, or how it came out."""
    problem, leaders = belief.problem, tuple(belief.leaders.tolist())
    after, before = sides(belief)
    earlier = [sample for sample in samples if sample.step.suspect != after]
    # A tenth stays on the prior, so that a misjudged rate can't sink a true proof.
    rates = _rates_if(problem, leaders[0], earlier).hedged(share=0.1)
    counts = {node: proof_counts(samples, after, node) for node in (after, *before)}
    confidence = _confidence_for_the_proof(belief)
    differs = {}
    for parent in before:
        broken, healthy = (parent, after) if problem.fix else (after, parent)
        # A mark stands in for its side's runs. The other side is run until the belief is sure.
        marked = after in problem.marks or parent in problem.marks
        differs[parent] = marked or differ(counts[broken], counts[healthy], rates, confidence)

    if False in differs.values():
        return Conclusion(Ending.UNPROVEN, leaders, 0.0, after, before)
    undecided = [parent for parent in before if differs[parent] is None]
    if undecided:
        # The parents go first. Of an odd number of runs, the last is worth more there.
        arms = [Step(node, Phase.PROOF, after) for node in (*undecided, after)]
        return arms[next_arm([counts[arm.node].runs + running.count(arm) for arm in arms])]
    if problem.bases.issuperset(leaders):
        ending = Ending.BEFORE_RANGE
    elif leaders == (after,) and set(before) == set(problem.graph.parents[after]):
        ending = Ending.CULPRIT
    else:
        ending, leaders = Ending.RANGE, tuple(node for node in leaders if node not in problem.side_bases)
    return Conclusion(ending, leaders, belief.lead, after, before)


def _rates_if(problem: Problem, culprit: int, samples: Sequence[Sample]) -> Rates:
    """The failure rates that these runs suggest, if this is the culprit."""
    is_changed = problem.graph.sum_over_ancestors(np.arange(problem.graph.size) == culprit) > 0
    is_broken = (is_changed != problem.fix).tolist()
    broken = Counts.of([one.verdict for one in samples if is_broken[one.step.node]])
    healthy = Counts.of([one.verdict for one in samples if not is_broken[one.step.node]])
    counts = [broken.fails, broken.passes, healthy.fails, healthy.passes]
    return rates_for(problem).given(np.array(counts, dtype=float))


def _confidence_for_the_proof(belief: Belief) -> float:
    """A proof guards against two sides that fail alike, now and then. It is shorter where the kind of
    failure makes that unlikely, but only until a run contradicts another."""
    problem = belief.problem
    if not belief.steady_if(belief.leaders[0]):
        return problem.confidence
    doubt = (1 - problem.confidence) * FLAKY_IF_UNKNOWN / problem.flaky
    return min(problem.confidence, max(1 - doubt, _LEAST_CONFIDENCE))


def check_machine(problem: Problem, samples: Sequence[Sample]) -> Step | Conclusion | None:
    """When a proof's healthy side fails, see whether the good end still passes before building anything more."""
    passed_once, streak, doubted = False, 0, False
    for sample in samples:
        step, failed = sample.step, sample.verdict is Verdict.FAIL
        if step.node == problem.good:
            passed_once |= sample.verdict is Verdict.PASS
            streak, doubted = (streak + 1 if failed else 0), failed
        elif failed and step.suspect is not None and (step.node == step.suspect) == problem.fix:
            doubted = True
        elif sample.verdict is Verdict.PASS and not streak:
            doubted = False  # a run beside it shows as much as one at the good end would
    if passed_once and streak >= _STREAK[problem.metric]:
        return Conclusion(Ending.MACHINE_CHANGED, (problem.good,))
    return Step(problem.good, Phase.ENDS) if doubted and passed_once else None
