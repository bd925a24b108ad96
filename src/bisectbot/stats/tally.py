"""Samples counted by node, and what they say of which nodes can be tested."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from .graph import Floats, Ints, Mask
from .model import Sample, Verdict
from .retries import give_up

# Half of all broken stretches are taken to reach further than this from a commit known to be in one.
_STRETCH = 12.0
# A stretch is given up on after more separate tries than this: if a sixth of it could be tested, they would all miss
# about once in 100 times. One of under twice as many commits is tried in full.
_TRIES_IN_A_STRETCH = 24


class Tally:
    def __init__(self, size: int, samples: Sequence[Sample], excluded: Mask | None = None) -> None:
        self.excluded: Mask = np.zeros(size, dtype=bool) if excluded is None else excluded
        self._samples = samples
        self._by_node: dict[int, list[Verdict]] = defaultdict(list)
        for sample in samples:
            self._by_node[sample.step.node].append(sample.verdict)
        self.fails, self.passes, self.undecided = np.zeros((3, size), dtype=np.int64)
        self.blocked = np.zeros(size, dtype=bool)  # it gives no verdict, so far
        for node, verdicts in self._by_node.items():
            fails, passes = verdicts.count(Verdict.FAIL), verdicts.count(Verdict.PASS)
            self.fails[node], self.passes[node] = fails, passes
            if undecided := len(verdicts) - fails - passes:
                self.undecided[node] = undecided
                self.blocked[node] = undecided == len(verdicts) or give_up(verdicts)
        self.verdicts = self.fails + self.passes

    @cached_property
    def given_up(self) -> Mask:
        """Blocked, excluded, or untried deep in a long untestable stretch. Giving up can only widen a range."""
        given_up = self.blocked | self.excluded
        blocked = np.flatnonzero(self.blocked)
        if len(blocked) < _TRIES_IN_A_STRETCH:
            return given_up
        tried = np.zeros(len(given_up), dtype=bool)
        tried[[sample.step.node for sample in self._samples if sample.tried]] = True
        verdicts_before = np.cumsum((self.verdicts > 0) & ~self.blocked)[blocked]
        for stretch in np.split(blocked, np.flatnonzero(np.diff(verdicts_before)) + 1):
            gaps = np.diff(stretch)
            # Neighbours count as one try: they tell little more than one does.
            piece = np.cumsum(np.append(0, gaps > 1))
            if len(np.unique(piece[tried[stretch]])) > _TRIES_IN_A_STRETCH:
                narrow = gaps <= 2 * (stretch[-1] - stretch[0]) / _TRIES_IN_A_STRETCH
                given_up[stretch[0] : stretch[-1]] |= np.repeat(narrow, gaps)
        return given_up

    def towards_the_edge(self, node: int, direction: int) -> int:
        """Half-way along the untried nodes that start at this one."""
        closed = np.append((self.given_up | (self.verdicts > 0))[node::direction], True)
        return node + direction * (int(closed.argmax()) // 2)

    def deserves_retry(self, node: int) -> bool:
        if not self.blocked[node]:
            return False
        own = (sample for sample in reversed(self._samples) if sample.step.node == node)
        skipped = next((one.probe_skipped for one in own if one.verdict is Verdict.UNTESTABLE), False)
        return not give_up(self._by_node[node], skipped, flaky=self.flaky)

    @cached_property
    def flaky(self) -> bool:
        """Some node gave a verdict in one run, and none in another."""
        return bool(self.verdicts[self.undecided > 0].any())

    def chance_testable(self) -> Floats:
        """Broken commits come in stretches, so judge each node by the nearest tried node on either side."""
        size = len(self.blocked)
        if not self.blocked.any():
            return np.where(self.excluded, 0.0, 1.0)
        tried = np.flatnonzero(self.blocked | (self.verdicts > 0))
        fences = np.concatenate([[-1], tried, [size]])
        fence_blocked = np.concatenate([[False], self.blocked[tried], [False]])
        nodes = np.arange(size)
        right = np.searchsorted(fences, nodes)
        left = right - 1
        across = _reaches(fences[right] - fences[left])

        def clear_of(side: np.ndarray) -> Floats:
            covered = (_reaches(np.abs(nodes - fences[side])) - across) / (1 - across)
            return np.where(fence_blocked[side], 1 - covered, 1.0)

        # Two untestable nodes are in one stretch, unless a second (one commit in ten is in one) began between them.
        two_stretches = 0.1 * (1 - across) / (0.1 * (1 - across) + across)
        between = np.where(fence_blocked[left] & fence_blocked[right], two_stretches, 1.0)
        chance: Floats = clear_of(left) * clear_of(right) * between
        chance[tried] = 1
        chance[self.given_up] = 0
        return chance


def _reaches(distance: Ints) -> Floats:
    return 1 / (1 + distance / _STRETCH)
