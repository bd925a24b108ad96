"""Clues about where the culprit is, combined into one weight for each node."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from .graph import Floats


@dataclass(frozen=True)
class Clue:
    scores: Floats  # by node: how strongly it points there, on any scale from 0 up
    trust: float  # the chance that it has anything to do with the culprit

    @property
    def factors(self) -> Floats:
        """By how much it raises or lowers each node's chance. A clue that points nowhere changes nothing."""
        mean = float(self.scores.mean())
        return 1 - self.trust + self.trust * self.scores / mean if mean else np.ones(len(self.scores))


# How far each kind of clue is trusted. In eleven real regressions of vLLM, the culprit changed code that the
# probe ran in all eleven, and a file in the traceback in all three that had one.
TRUST_IN_A_TRACEBACK = 0.85
TRUST_IN_A_TRACE = 0.94
TRUST_IN_A_SUSPECT = 0.7
# The rest are set on the tuning half of benchmarks/real_regressions.
TRUST_IN_WORDS = 0.75
TRUST_IN_A_FEW_WORDS = 0.5  # the commit adds a short phrase of the error's
TRUST_IN_WORDING = 0.9  # the commit adds the error's own text
TRUST_IN_A_MISSING_NAME = 0.85
TRUST_IN_THE_RAISING_LINE = 0.7
_MOST_ODDS = 9  # for a node, against all the less likely ones together
_MOST_TEMPERED = 4


def weights_from(clues: Iterable[Clue]) -> Floats | None:
    factors = [clue.factors for clue in clues]
    return _tempered(np.prod(factors, axis=0)) if factors else None


def _tempered(weights: Floats) -> Floats:
    """Clues that agree on a node often share one reason, so their product overstates it. If that node proves
    innocent, what they say of the others must still count."""
    order = np.argsort(weights, kind="stable")
    tempered = weights.copy()
    for position in range(max(1, len(order) - _MOST_TEMPERED), len(order)):
        most = _MOST_ODDS * tempered[order[:position]].sum()
        tempered[order[position]] = min(weights[order[position]], most) if most else weights[order[position]]
    return tempered
