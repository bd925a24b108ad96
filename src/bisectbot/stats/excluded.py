"""Nodes whose results say nothing about the change that sets the ends apart, and the runs that find them out.

- In a search for a fix, a branch that left before the bug came passes without holding the fix.
- In a search for a regression, a branch that left before an earlier fix fails without holding the culprit.
- Where a change was undone and made again, only the last time that it was made explains the new end.
"""

import numpy as np

from .belief import Belief
from .ends import FAILURES_NEEDED
from .graph import Ints, Mask
from .model import Phase, Problem, Step
from .rates import runs_to_rule_out
from .tally import Tally

# Runs that all agree before a node counts as steady. If luck did it, the next run that differs takes it back.
_STEADY = 4


def excluded_nodes(problem: Problem, tally: Tally) -> Mask:
    return _on_unsound_branches(problem, tally) | _before_a_revert(problem, tally)


def base_to_try(belief: Belief, everything: Tally) -> Step | None:
    """If a fix seems to lie on a branch that is excluded, a failure at the branch's base opens it to the search."""
    problem, excluded = belief.problem, belief.tally.excluded
    if not problem.fix or not excluded[belief.leaders].any():
        return None
    leading = np.bincount(belief.leaders, minlength=problem.graph.size)
    untried = (
        (problem.graph.sum_over_descendants(leading * excluded) > 0) & (everything.fails == 0) & ~everything.blocked
    )
    enough = runs_to_rule_out(belief.average(belief.broken_rate), problem.confidence) + 1
    bases = [base for base in sorted(problem.side_bases) if untried[base] and everything.passes[base] < enough]
    return Step(bases[0], Phase.SEARCH) if bases else None


def revert_to_confirm(problem: Problem, tally: Tally, suspect: int) -> Step | None:
    """If a later node behaves like the old end, the suspect's change may have been reverted. Run that node again."""
    as_old, as_new = _behaviour(problem, tally)
    if as_old[suspect]:
        return None
    later = _descendants(problem, np.arange(problem.graph.size) == suspect)
    odd = np.flatnonzero(later & (as_old > 0) & (as_old < _STEADY) & (as_new == 0) & ~tally.blocked)
    return Step(int(odd[-1]), Phase.SEARCH) if len(odd) else None


def _on_unsound_branches(problem: Problem, tally: Tally) -> Mask:
    roots = np.zeros(problem.graph.size, dtype=bool)
    if not problem.side_bases:
        return roots
    roots[[problem.old, *problem.merge_bases]] = True
    for base in problem.side_bases:
        roots[base] = tally.fails[base] > 0 if problem.fix else tally.fails[base] < FAILURES_NEEDED
    return ~_descendants(problem, roots)


def _before_a_revert(problem: Problem, tally: Tally) -> Mask:
    as_old, as_new = _behaviour(problem, tally)
    excluded = np.zeros(problem.graph.size, dtype=bool)
    changed, unchanged = (as_new >= _STEADY) & (as_old == 0), (as_old >= _STEADY) & (as_new == 0)
    if changed.any() and unchanged.any():
        known_unchanged = _ancestors(problem, (as_old > 0) & ~_descendants(problem, as_new > 0))
        known_unchanged[[problem.old, *problem.merge_bases]] = True
        for node in np.flatnonzero(unchanged & _descendants(problem, changed)).tolist():
            revert = np.arange(problem.graph.size) == node
            # A branch that left before the revert still has the first change, until it is merged.
            may_have_it = _descendants(problem, _ancestors(problem, revert) & ~known_unchanged)
            excluded |= may_have_it & ~_descendants(problem, revert)
    return excluded


def _behaviour(problem: Problem, tally: Tally) -> tuple[Ints, Ints]:
    """By node: the runs that went as at the old end, and as at the new."""
    return (tally.fails, tally.passes) if problem.fix else (tally.passes, tally.fails)


def _ancestors(problem: Problem, nodes: Mask) -> Mask:
    return problem.graph.sum_over_descendants(nodes.astype(np.int64)) > 0


def _descendants(problem: Problem, nodes: Mask) -> Mask:
    return problem.graph.sum_over_ancestors(nodes.astype(float)) > 0.5
