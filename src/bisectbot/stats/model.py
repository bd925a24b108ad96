"""What goes into a search, and what comes out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property

import numpy as np

from .graph import Floats, Graph, Ints, Mask

# This share of the prior ignores the weights. So no node is ruled out, and wrong weights cost about log2(10) runs.
_FLAT_SHARE = 0.1
# The share of bugs that don't show in every run, by the kind of failure. These are judgements.
FLAKY_IF_UNKNOWN = 0.5
FLAKY_IF_NEWLY_WORDED = 0.45  # a commit of the range added the error's own text
FLAKY_IF_A_REFUSAL = 0.45  # a check of the input, which raises on purpose
FLAKY_IF_IN_THE_CODE = 0.06  # such as an import error


class Verdict(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    OTHER = "other"  # a failure, but not the one searched for; another try may go differently
    UNTESTABLE = "untestable"


class Phase(StrEnum):
    ENDS = "ends"
    SEARCH = "search"
    PROOF = "proof"
    TRACE = "trace"  # a run at the bad end that records which code ran


@dataclass(frozen=True)
class BorrowedBuild:
    """A run takes another node's layers, from `first_layer` on. Later layers are built on earlier ones."""

    owner: int
    first_layer: int = 0


@dataclass(frozen=True)
class Step:
    node: int
    phase: Phase
    suspect: int | None = None  # the node whose proof this run belongs to
    borrowed_build: BorrowedBuild | None = None

    @cached_property
    def is_evidence(self) -> bool:
        """Borrowed and traced runs are only advisory."""
        return not self.borrowed_build and self.phase is not Phase.TRACE


@dataclass(frozen=True)
class Sample:
    step: Step
    verdict: Verdict
    value: float | None = None
    tried: bool = True  # False where a node is known to be untestable without a try
    probe_skipped: bool = False  # untestable by the probe's own word (exit 125), and not by a failed build


@dataclass(frozen=True, eq=False)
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
    flaky: float = FLAKY_IF_UNKNOWN  # the chance, before any run, that the bug comes and goes
    weights: Floats | None = None  # by node, on any scale: where to look first
    borrowable: Sequence[Ints] = ()  # for each of the costs' layers, each node's group; empty to borrow nothing
    compatible: Ints | None = None  # by node: if equal, one's later layers work on the other's earlier ones
    traceable: bool = False  # a traced run would sharpen the weights
    marks: Mapping[int, bool] = field(default_factory=dict)  # a person's word: whether a node is as the new end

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

    def with_marks(self, marks: Mapping[int, bool]) -> "Problem":
        return replace(self, marks=marks) if marks else self

    @cached_property
    def possible(self) -> Mask:
        """The nodes that the marks leave as candidates."""
        possible: Mask = np.arange(self.graph.size) != self.old
        for node, has_the_change in self.marks.items():
            possible &= self.graph.ancestors(node) == has_the_change
        return possible

    @cached_property
    def unmarked(self) -> Mask:
        return ~np.isin(np.arange(self.graph.size), list(self.marks))

    @cached_property
    def flat_prior(self) -> Floats:
        """The chance of each node being the first in the new state, given that one is, and with no clue."""
        weights = np.ones(self.graph.size)
        weights[list(self.bases)] = 0.1
        # A release branch exists to take fixes, so "bad before the branches parted" is a real possibility.
        weights[list(self.merge_bases)] = max(1.0, 0.03 * self.graph.size)
        weights[~self.possible] = 0
        return weights / float(weights.sum())

    @cached_property
    def prior(self) -> Floats:
        flat = self.flat_prior
        if self.weights is None:
            return flat
        total = float(flat @ self.weights)
        if not total:
            return flat
        return flat * (_FLAT_SHARE + (1 - _FLAT_SHARE) * self.weights / total)

    @cached_property
    def layer_changes(self) -> Mask:
        """By borrowable layer and node: none of its parents has the same group."""
        return np.array(
            [
                [all(groups[node] != groups[parent] for parent in own) for node, own in enumerate(self.graph.parents)]
                for groups in (layer.tolist() for layer in self.borrowable)
            ]
        )

    @cached_property
    def changes_so_far(self) -> list[Floats]:
        """By layer and node: how many of its ancestors change that layer or a later one."""
        changes = self.layer_changes.astype(float)
        return [self.graph.sum_over_ancestors(changes[first:].max(axis=0)) for first in range(len(changes))]


@dataclass(frozen=True)
class Layer:
    """Something to prepare before a probe can run. Nodes of one group share it."""

    groups: Ints  # by node
    seconds: Floats  # by group; 0 once it is ready
    downloads: Mask | None = None  # by group: it is only fetched, so several take no longer than one


@dataclass(frozen=True)
class Costs:
    probe: float = 1.0
    layers: Sequence[Layer] = ()

    def preparation(self, size: int) -> Floats:
        return sum((layer.seconds[layer.groups] for layer in self.layers), np.zeros(size))

    def in_a_wave(self, running: Sequence[Step]) -> "Costs":
        """For a run beside these. It shares what they prepare, and fetches while they do."""
        nodes = [step.node for step in running if not step.borrowed_build]
        layers = []
        for layer in self.layers:
            seconds = layer.seconds.copy()
            seconds[layer.groups[nodes]] = 0
            if layer.downloads is not None:
                seconds[layer.downloads] = 0
            layers.append(Layer(layer.groups, seconds))
        return Costs(self.probe, layers)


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
