"""What goes into a search, and what comes out."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

import numpy as np

from .graph import Floats, Graph, Ints


class Verdict(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    OTHER = "other"  # a failure, but not the one searched for; another try may go differently
    UNTESTABLE = "untestable"


class Phase(StrEnum):
    ENDS = "ends"
    SEARCH = "search"
    PROOF = "proof"


@dataclass(frozen=True)
class Step:
    node: int
    phase: Phase
    suspect: int | None = None  # the node whose proof this run belongs to


@dataclass(frozen=True)
class Sample:
    step: Step
    verdict: Verdict
    value: float | None = None
    tried: bool = True  # False where a node is known to be untestable without a try
    probe_skipped: bool = False  # untestable by the probe's own word (exit 125), and not by a failed build


@dataclass(frozen=True)
class Problem:
    graph: Graph
    good: int
    bad: int
    fix: bool = False  # the bad end is the older one
    bases: frozenset[int] = frozenset()  # parents from outside the range: testable, but never blamed
    merge_bases: tuple[int, ...] = ()  # those of the bases where the good end's branch left
    confidence: float = 0.99
    min_rate: float = 0.25  # the bad end has "not reproduced" once this failure rate is ruled out
    metric: bool = False

    @property
    def old(self) -> int:
        return self.bad if self.fix else self.good

    @property
    def new(self) -> int:
        return self.good if self.fix else self.bad

    @cached_property
    def side_bases(self) -> frozenset[int]:
        """Where branches left that were merged within the range."""
        return self.bases.difference(self.merge_bases)

    @cached_property
    def prior(self) -> Floats:
        """The chance of each node being the first in the new state, given that one is."""
        weights = np.ones(self.graph.size)
        weights[list(self.bases)] = 0.1
        # A release branch exists to take fixes, so "bad before the branches parted" is a real possibility.
        weights[list(self.merge_bases)] = max(1.0, 0.03 * self.graph.size)
        weights[self.old] = 0
        return weights / float(weights.sum())


@dataclass(frozen=True)
class Layer:
    """Something to prepare before a probe can run. Nodes of one group share it."""

    groups: Ints  # by node
    seconds: Floats  # by group; 0 once it is ready


@dataclass(frozen=True)
class Costs:
    probe: float = 1.0
    layers: Sequence[Layer] = ()

    def preparation(self, size: int) -> Floats:
        return sum((layer.seconds[layer.groups] for layer in self.layers), np.zeros(size))


class Ending(StrEnum):
    CULPRIT = "culprit"
    RANGE = "range"
    NOT_REPRODUCED = "not_reproduced"
    TOO_RARE = "too_rare"
    GOOD_FAILS = "good_fails"
    END_UNTESTABLE = "end_untestable"
    BEFORE_RANGE = "before_range"
    MACHINE_CHANGED = "machine_changed"
    UNPROVEN = "unproven"
    GRADUAL = "gradual"  # a metric changed over many commits, and none makes a third of the change
    BUDGET = "budget"


@dataclass(frozen=True)
class Conclusion:
    ending: Ending
    nodes: tuple[int, ...] = ()  # the candidates, or the node that the ending is about
    confidence: float = 0.0
    after: int | None = None  # the nearest testable nodes around the change
    before: tuple[int, ...] = ()
    share: float | None = None  # of a metric's change between the ends, how much this step makes
