"""Side branches whose results say nothing about the change, because they never had the old end's behaviour.

In a search for a fix, a branch that left before the bug came passes without holding the fix. In a search for a
regression, a branch that left during an earlier spell of the bug fails without holding the culprit.
"""

import numpy as np

from .belief import Belief
from .ends import FAILURES_NEEDED
from .graph import Mask
from .model import Phase, Problem, Step
from .rates import runs_to_rule_out
from .tally import Tally


def set_aside(problem: Problem, tally: Tally) -> Mask:
    """The nodes that descend neither from the old end nor from a base that behaves like it."""
    roots = np.zeros(problem.graph.size)
    roots[[problem.old, *problem.merge_bases]] = 1
    for base in problem.side_bases:
        roots[base] = tally.fails[base] > 0 if problem.fix else tally.fails[base] < FAILURES_NEEDED
    return problem.graph.sum_over_ancestors(roots) < 0.5


def base_to_try(belief: Belief, everything: Tally) -> Step | None:
    """If a fix seems to lie on a branch that is set aside, a failure at the branch's base opens it to the search."""
    problem, aside = belief.problem, belief.tally.aside
    if not problem.fix or not aside[belief.leaders].any():
        return None
    leading = np.zeros(problem.graph.size, dtype=np.int64)
    leading[belief.leaders] = 1
    below = problem.graph.sum_over_descendants(leading * aside) > 0
    enough = runs_to_rule_out(belief.average(belief.broken_rate), problem.confidence) + 1
    for base in sorted(problem.side_bases):
        if below[base] and not everything.blocked[base] and everything.passes[base] < enough:
            return Step(base, Phase.SEARCH)
    return None
