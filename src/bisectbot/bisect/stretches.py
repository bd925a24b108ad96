"""Patches that may open up a stretch of untestable commits."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..engine.linear_space import Arm
from ..engine.space import Evidence
from ..stats.model import Conclusion, Ending
from .changes import change_of, revert_of
from .checks.suspect import Suspect
from .space import CommitSpace

_LOOKS = 5  # for a commit of the stretch that a patch applies to
_FEWEST_UNTESTABLE = 3  # fewer may be accidents, and are quickly tried again


def likely_stretch(evidence: Evidence) -> Conclusion | None:
    """A range with no confidence, once the change seems to lie in a line of commits whose edges are untestable."""
    search, problem = evidence.search, evidence.space.problem
    tally, chances = search.tally, search.belief.culprit
    if tally.blocked.sum() < _FEWEST_UNTESTABLE:
        return None
    likeliest, has_a_verdict = int(chances.argmax()), (tally.verdicts > 0) & ~tally.blocked
    before = next((node for node in reversed(range(likeliest)) if has_a_verdict[node]), None)
    after = next((node for node in range(likeliest, len(chances)) if has_a_verdict[node]), None)
    if before is None or after is None:
        return None
    nodes = tuple(range(before + 1, after + 1))
    untestable = [node for node in nodes if tally.blocked[node] and node not in evidence.marks]
    if len(untestable) < _FEWEST_UNTESTABLE or (untestable[0], untestable[-1]) != (before + 1, after - 1):
        return None
    is_a_line = all(list(problem.graph.parents[node]) == [node - 1] for node in nodes)
    differ = bool(tally.fails[before]) == problem.fix and bool(tally.fails[after]) != problem.fix
    if not is_a_line or not differ or chances[list(nodes)].sum() < 0.5:
        return None
    return Conclusion(Ending.RANGE, nodes, 0.0, after, (before,))


def mended_spaces(suspect: Suspect, candidates: Sequence[int]) -> Iterator[CommitSpace]:
    """With the commit that ended the stretch as a patch, and then with the revert of the one that began it."""
    space, evidence = suspect.space, suspect.evidence
    blocked = evidence.search.tally.given_up | (evidence.search.tally.verdicts == 0)
    stretch = sorted(node for node in candidates if blocked[node] and node not in evidence.marks)
    if not stretch:
        return
    first = space.names[stretch[0]]
    # Each patch, with the edge of the stretch that it is sure to mend.
    patches = [(change_of(space.repository, suspect.sha), stretch[-1])] if space.span.parents[suspect.sha] else []
    patches += [(revert_of((first, parent)), stretch[0]) for parent in space.span.parents[first][:1]]
    only = frozenset(space.names[node] for node in stretch)
    only_at_an_edge = []
    for change, edge in patches:
        if change.name in [carried.name for carried in space.carried]:
            continue
        mended = space.over(space.span, also=[replace(change, only=only)])
        if _is_testable_near(suspect, mended, stretch, stretch[len(stretch) // 2]):
            yield mended
        else:
            only_at_an_edge.append((mended, edge))
    # Another stretch may overlap this one. The search then narrows to that, and looks for its patch too.
    for mended, edge in only_at_an_edge:
        if len(stretch) > 1 and _is_testable_near(suspect, mended, stretch, edge):
            yield mended


def _is_testable_near(suspect: Suspect, mended: CommitSpace, stretch: Sequence[int], place: int) -> bool:
    nearest = sorted(stretch, key=lambda node: abs(node - place))[:_LOOKS]
    hopeless = mended.known_untestable(suspect.trials.journal.entries)
    for node in nearest:
        if node not in hopeless and mended.variant(node) != suspect.space.variant(node):
            arm, trials = Arm("with a patch", mended.variant(node)), suspect.trials
            if trials.seems_broken(arm) is not None:
                return True
            return suspect.evidence.search.tally.flaky and trials.state_of(arm).broken is not None
    return False
