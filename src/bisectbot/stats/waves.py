"""Choosing runs when several go side by side. Time is then the number of waves, and not of runs.

While no run has contradicted another, the planner supposes that the running ones will go as expected, and asks the
search what it would want after them. So the ends, the first splits and a whole proof start together. Supposed results
only choose runs: every conclusion comes from real ones.
"""

from collections.abc import Sequence
from statistics import median

import numpy as np

from .belief import Belief
from .decide import Search
from .ends import check_ends
from .graph import Floats
from .levels import has_two_levels
from .metric import values_at
from .model import Conclusion, Costs, Phase, Sample, Step, Verdict

_MOST_PROOFS_AT_ONCE = 3
_WORTH_A_PROOF = 0.1  # of the belief, for a proof in slots that would be idle
_MOST_PARTS = 32


def next_step(search: Search, costs: Costs, running: Sequence[Step], free: int) -> Step | Conclusion | None:
    """The first of `free` more runs to go beside the running ones. None means: wait."""
    costs = costs.in_a_wave(running)
    decision = search.decide(costs, running)
    if isinstance(decision, Conclusion) or not _goes_as_expected(search):
        return decision
    ends_are_open = bool(check_ends(search.problem, search.samples, search.tally, ()))
    # Later on, a run at the good end checks the machine. One is enough, and the others go on beside it.
    at_the_ends = [step for step in running if step.phase is Phase.ENDS]
    if not ends_are_open and not at_the_ends:
        return _after_the_ends(search, decision, costs, running, free)
    if _only_an_end_can_judge(search):
        return None if at_the_ends else decision

    others = [step for step in running if step.phase is not Phase.ENDS]
    hoped = _supposing(search, at_the_ends, search.problem.new)
    decision = hoped.decide(costs, others)
    if isinstance(decision, Conclusion):
        return None
    step = _after_the_ends(hoped, decision, costs, others, free)
    if step and step.phase is not Phase.ENDS and not step.borrowed_build and _is_dear(step, costs, search):
        return None  # no build is worth making until the ends are seen to differ
    return step


def foreseen(search: Search, running: Sequence[Step]) -> Conclusion | None:
    """How the search will end, if the leader's proof is under way and nothing else is missing."""
    if not _goes_as_expected(search) or not any(step.phase is Phase.PROOF for step in running):
        return None
    if search.problem.metric and not search.scale:
        return None  # no check can be planned while every number counts as a pass
    traces = [step for step in running if step.phase is Phase.TRACE]
    decision = _supposing(search, running, int(search.belief.leaders[0])).decide(Costs(), traces)
    return decision if isinstance(decision, Conclusion) else None


def overtaken(search: Search, running: Sequence[Step]) -> list[Step]:
    """The running steps whose slots would be better spent anew."""
    if search.problem.metric and not search.scale:
        return []
    pointless = search.pointless(running)
    if not _goes_as_expected(search) or search.tally.given_up.any():
        return pointless
    possible = set(search.belief.still_possible.tolist())
    parents = {parent for node in possible for parent in search.problem.graph.parents[node]}
    for step in running:
        ruled_out = step.phase is Phase.SEARCH and step.node not in possible | parents
        acquitted = step.phase is Phase.PROOF and step.suspect not in possible
        if not step.borrowed_build and (ruled_out or acquitted):
            pointless.append(step)
    return pointless


def even_split(belief: Belief, running: Sequence[int], free: int) -> int | None:
    """One of `free` nodes that, with the running ones, cut the belief in a steady bug into equal parts."""
    graph = belief.problem.graph
    chances = np.zeros(graph.size)
    chances[belief.still_possible] = belief.culprit[belief.still_possible]
    _, part_of = graph.told_apart_by(np.isin(np.arange(graph.size), running))
    masses = np.bincount(part_of, chances).astype(float)
    sizes = np.bincount(part_of, chances > 0).astype(float)
    parts = [part for part in np.argsort(-masses)[:_MOST_PARTS] if sizes[part] > 1]
    if not parts:
        return None

    cuts = _share_out(free, masses[parts], sizes[parts] - 1)
    fullest = int(cuts.argmax())
    part, pieces = parts[fullest], cuts[fullest] + 1
    within = part_of == part
    share = graph.sum_over_ancestors(chances * within) / masses[part]
    count = graph.sum_over_ancestors((chances > 0) * within * 1.0)
    divides = (count > 0.5) & (count < sizes[part] - 0.5) & belief.problem.unmarked
    miss = np.where(divides, np.abs(share - (pieces // 2) / pieces), np.inf)
    return int(miss.argmin()) if divides.any() else None


def _share_out(cuts: int, masses: Floats, most: Floats) -> Floats:
    """How many cuts each part gets. Each goes where it adds the most bits."""
    given = np.zeros(len(masses))
    for _ in range(max(1, cuts)):
        gain = np.where(given < most, masses * np.log((given + 2) / (given + 1)), 0)
        if gain.any():
            given[gain.argmax()] += 1
    return given


def _after_the_ends(
    search: Search, decision: Step | None, costs: Costs, running: Sequence[Step], free: int
) -> Step | None:
    """`decision` is what the search would run if it had no more slots to think of."""
    belief = search.belief
    if decision and (decision.borrowed_build or decision.phase in (Phase.ENDS, Phase.TRACE)):
        return decision
    if any(step.borrowed_build for step in running) or search.tally.given_up[belief.still_possible].any():
        return decision
    leader = int(belief.leaders[0])
    if search.is_ready_to_prove and (step := _to_prove(search, leader, costs, running)):
        return step

    tested = [step.node for step in running if step.is_evidence]
    node = even_split(belief, tested, free)
    if node is not None:
        split = Step(node, Phase.SEARCH)
        if not _is_dear(split, costs, search):
            return split
        return None if search.is_ready_to_prove else decision  # which weighs the builds
    # The running steps will single out the culprit, so the slots that are left begin its proof.
    for candidate in np.argsort(-belief.culprit)[:_MOST_PROOFS_AT_ONCE].tolist():
        if belief.culprit[candidate] < _WORTH_A_PROOF:
            break
        step = _to_prove(search, candidate, costs, running)
        if step and not _is_dear(step, costs, search):
            return step
    return None if running else decision


def _to_prove(search: Search, culprit: int, costs: Costs, running: Sequence[Step]) -> Step | None:
    """What the proof of this culprit would still lack once the running steps have ended."""
    traces = [step for step in running if step.phase is Phase.TRACE]
    decision = _supposing(search, running, culprit).decide(costs, traces)
    if not isinstance(decision, Step) or decision.phase is Phase.ENDS:
        return None  # the machine is checked once a run has really cast doubt on it
    return decision


def _supposing(search: Search, running: Sequence[Step], culprit: int) -> Search:
    """The search as it will be if this is the culprit of a steady bug."""
    problem = search.problem
    levels = _likely_values(search) if problem.metric else {}
    supposed = []
    for step in running:
        if step.is_evidence:
            is_broken = problem.graph.ancestors(step.node)[culprit] != problem.fix
            verdict = Verdict.FAIL if is_broken else Verdict.PASS
            supposed.append(Sample(step, verdict, levels.get(verdict)))
    return Search(problem, [*search.all_samples, *supposed]) if supposed else search


def _only_an_end_can_judge(search: Search) -> bool:
    """Another commit has failed or given a number, and it isn't known yet whether that is the bug."""
    problem, tally = search.problem, search.tally
    if not problem.metric:
        return bool(tally.undecided.any()) and not tally.fails[problem.bad]
    return not search.scale and any(one.step.node not in (problem.good, problem.bad) for one in search.samples)


def _likely_values(search: Search) -> dict[Verdict, float]:
    """For an end that hasn't been measured yet, any number far from the other end's will do."""
    if search.scale:
        return {Verdict.PASS: search.scale.good, Verdict.FAIL: search.scale.bad}
    good, bad = (values_at(end, search.samples) for end in (search.problem.good, search.problem.bad))
    known = median(good or bad or [0.0])
    other = known + abs(known) + 1
    return {Verdict.PASS: other, Verdict.FAIL: known} if bad else {Verdict.PASS: known, Verdict.FAIL: other}


def _goes_as_expected(search: Search) -> bool:
    problem, tally = search.problem, search.tally
    if tally.blocked[[problem.good, problem.bad]].any():
        return False
    if not problem.metric:
        return search.is_steady
    return search.scale is None or (search.is_steady and has_two_levels(search.scale, search.samples))


def _is_dear(step: Step, costs: Costs, search: Search) -> bool:
    return bool(costs.preparation(search.problem.graph.size)[step.node])
