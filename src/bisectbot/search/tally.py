"""Samples counted by node, and what they say of which nodes can be tested."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from .graph import Floats, Mask
from .model import Sample, Verdict

# A node that has given verdicts is given up on after this many runs in a row without one.
_PATIENCE = 6
# Half of all broken stretches are taken to reach further than this from a commit known to be in one.
_STRETCH = 12.0
# A stretch is given up on after more separate tries than this: if a sixth of it could be tested, they would all miss
# about once in 100 times. One of under twice as many commits is tried in full.
_TRIES_IN_A_STRETCH = 24


class Tally:
    def __init__(self, size: int, samples: Sequence[Sample], aside: Mask | None = None) -> None:
        self.aside: Mask = np.zeros(size, dtype=bool) if aside is None else aside  # testing these would tell nothing
        self.fails = np.zeros(size, dtype=np.int64)
        self.passes = np.zeros(size, dtype=np.int64)
        self.others = np.zeros(size, dtype=np.int64)
        self.refusals = np.zeros(size, dtype=np.int64)
        counters = {
            Verdict.FAIL: self.fails,
            Verdict.PASS: self.passes,
            Verdict.OTHER: self.others,
            Verdict.UNTESTABLE: self.refusals,
        }
        silent_streak = np.zeros(size, dtype=np.int64)
        for sample in samples:
            node, counter = sample.step.node, counters[sample.verdict]
            counter[node] += 1
            silent_streak[node] = 0 if counter is self.fails or counter is self.passes else silent_streak[node] + 1
        self._tried = np.zeros(size, dtype=bool)
        self._tried[[sample.step.node for sample in samples if sample.tried]] = True
        self.verdicts = self.fails + self.passes
        self.blocked: Mask = silent_streak >= np.where(self.verdicts > 0, _PATIENCE, 1)

    @cached_property
    def given_up(self) -> Mask:
        """Blocked, set aside, or untried deep in a long untestable stretch. Giving up can only widen a range."""
        given_up = self.blocked | self.aside
        blocked = np.flatnonzero(self.blocked)
        if len(blocked) < _TRIES_IN_A_STRETCH:
            return given_up
        verdicts_before = np.cumsum((self.verdicts > 0) & ~self.blocked)[blocked]
        for stretch in np.split(blocked, np.flatnonzero(np.diff(verdicts_before)) + 1):
            gaps = np.diff(stretch)
            # Neighbours count as one try: they tell little more than one does.
            piece = np.cumsum(np.append(0, gaps > 1))
            if len(np.unique(piece[self._tried[stretch]])) > _TRIES_IN_A_STRETCH:
                narrow = gaps <= 2 * (stretch[-1] - stretch[0]) / _TRIES_IN_A_STRETCH
                given_up[stretch[0] : stretch[-1]] |= np.repeat(narrow, gaps)
        return given_up

    def towards_the_edge(self, node: int, direction: int) -> int:
        """Half-way along the untried nodes that start at this one."""
        closed = np.append((self.given_up | (self.verdicts > 0))[node::direction], True)
        return node + direction * (int(closed.argmax()) // 2)

    def deserves_retry(self, node: int, tries: int) -> bool:
        """An unrelated failure may itself be intermittent. A failed build or a skip is not."""
        return bool(self.verdicts[node] == 0 and self.refusals[node] == 0 and 0 < self.others[node] < tries)

    def chance_testable(self) -> Floats:
        """Broken commits come in stretches, so judge each node by the nearest tried node on either side."""
        size = len(self.blocked)
        if not self.blocked.any():
            return np.where(self.aside, 0.0, 1.0)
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


def _reaches(distance: np.ndarray) -> Floats:
    chance: Floats = 1 / (1 + distance / _STRETCH)
    return chance
