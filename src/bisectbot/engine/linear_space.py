"""The simplest space: variants in a row, from a good one to a bad one. Two set-ups, say, or a package's releases."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..model.variants import Variant
from ..stats.graph import Graph
from ..stats.model import Costs, Layer, Step
from .rules import Rules
from .space import Evidence, Space


@dataclass(frozen=True)
class Arm:
    """A variant, and what the user is told that it is."""

    label: str
    variant: Variant
    borrowed: bool = False  # its runs are only hints


class LinearSpace(Space):
    seconds_each = 0.0  # what a variant's first run costs on top of the probe
    same_failure_as: Space | None = None  # by default the line's own ends show what the failure is

    def __init__(self, rules: Rules, arms: Sequence[Arm], series: str, stage: str) -> None:
        count = len(arms)
        super().__init__(rules, Graph.line(count), list(map(str, range(count))), good=0, bad=count - 1)
        self.arms, self.series, self._stage = arms, series, stage
        self._node_of = {arm.variant: node for node, arm in enumerate(arms)}

    def variant(self, node: int) -> Variant:
        return self.arms[node].variant

    def node_of(self, variant: Variant) -> int | None:
        return self._node_of.get(variant)

    def label(self, node: int) -> str:
        return self.arms[node].label

    def reference(self) -> tuple[Variant, Variant]:
        return self.same_failure_as.reference() if self.same_failure_as else super().reference()

    def costs(self, evidence: Evidence) -> Costs:
        unmade = np.full(len(self.arms), self.seconds_each)
        unmade[[0, -1, *(step.node for step, _ in evidence.steps)]] = 0
        return Costs(evidence.probe_seconds, [Layer(np.arange(len(self.arms)), unmade)])

    def progress(self, evidence: Evidence, step: Step) -> dict[str, Any]:
        return {"stage": self._stage, "size": 0, "seconds_to_go": None}
