"""A number that changed in several steps, or in none: levels between the two ends, and the widest step among them."""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from .metric import Scale
from .model import Conclusion, Ending, Phase, Problem, Sample, Step
from .tally import Tally

# All of these are shares of the gap between the ends.
_PRECISION = 0.08  # a node's level is known once its standard error is this small
_AT_AN_END = 0.15  # two such errors
_GRADUAL = 0.35  # the change is gradual once no step can be this large
# No commit is named for less. It lies below _GRADUAL, so that noise doesn't cost a true step its name.
_SMALLEST_STEP = 0.25

# Three runs outvote one stray value. Noise that calls for more than the most leaves the levels unknown.
_FEWEST_RUNS, _MOST_RUNS = 3, 25


def has_two_levels(scale: Scale, samples: Sequence[Sample]) -> bool:
    """Whether every run so far gave about one end's number or the other's, as plainly as a pass or a failure."""
    shares = [scale.share(sample.value) for sample in samples if sample.value is not None]
    return scale.good != scale.bad and all(min(abs(share), abs(1 - share)) <= _AT_AN_END for share in shares)


class Levels:
    def __init__(self, problem: Problem, scale: Scale, samples: Sequence[Sample]) -> None:
        self._problem = problem
        self._shares: dict[int, list[float]] = defaultdict(list)
        for sample in samples:
            if sample.value is not None:
                self._shares[sample.step.node].append(scale.share(sample.value))
        self._level = {node: median(shares) for node, shares in self._shares.items()}
        noise = scale.share(scale.good + scale.noise)
        self._enough = max(_FEWEST_RUNS, math.ceil(min((noise / _PRECISION) ** 2, _MOST_RUNS + 1)))
        self._between = {
            node: level
            for node, level in self._level.items()
            if _AT_AN_END < level < 1 - _AT_AN_END and len(self._shares[node]) >= self._enough
        }
        steps = list(itertools.pairwise([0.0, *sorted(self._between.values()), 1.0]))
        self._widest = max(high - low for low, high in steps)
        # The first of the steps that are about as wide, or noise would send the search to and fro between two.
        low, high = next((low, high) for low, high in steps if high - low >= 0.75 * self._widest)
        self._near_the_line = 0.2 * (high - low)
        self.scale = replace(scale, line=(low + high) / 2)

    def unsettled(self, tally: Tally) -> list[Step]:
        """A node that measures near the line may stand on a level of its own. More runs tell, and need no build."""
        if self._enough > _MOST_RUNS:
            return []
        ends = (self._problem.good, self._problem.bad)
        steps = [Step(end, Phase.ENDS) for end in ends if self._between]
        near = [node for node, level in self._level.items() if abs(level - self.scale.line) < self._near_the_line]
        # Noise can scatter one level into several. Measure them twice as well before giving up on a name.
        nodes, runs = (list(self._between), 2 * self._enough) if self.gradual else (near, self._enough)
        steps += [Step(node, Phase.SEARCH) for node in nodes]
        return [step for step in steps if len(self._shares[step.node]) < runs and not tally.blocked[step.node]]

    @property
    def gradual(self) -> bool:
        return self._widest < _GRADUAL

    def weighed(self, conclusion: Conclusion) -> Conclusion:
        """Add how much of the whole change a proven step makes. A tiny step that crosses the line isn't blamed."""
        assert conclusion.after is not None
        if not self._level.keys() >= {conclusion.after, *conclusion.before}:  # a person's mark measures nothing
            return conclusion
        sign = -1 if self._problem.fix else 1
        share = min(sign * (self._level[conclusion.after] - self._level[node]) for node in conclusion.before)
        return Conclusion(Ending.GRADUAL) if share < _SMALLEST_STEP else replace(conclusion, share=share)
