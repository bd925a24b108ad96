"""A commit graph that sums over all ancestors or descendants of every node at once."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
Name = TypeVar("Name", bound=Hashable)


def depth_first_order(parents: Mapping[Name, Sequence[Name]], tips: Iterable[Name]) -> list[Name]:
    """Parents before children, with each branch in one piece. `Graph` is smallest in this order."""
    order: list[Name] = []
    seen: set[Name] = set()
    stack = [(tip, False) for tip in reversed(list(tips))]
    while stack:
        name, parents_done = stack.pop()
        if parents_done:
            order.append(name)
        elif name not in seen:
            seen.add(name)
            stack.append((name, True))
            stack += [(parent, False) for parent in reversed(parents[name])]
    return order


class Graph:
    """Nodes are 0..n-1, parents first. A node counts among its own ancestors and descendants.

    Each node's ancestors are kept as a few runs of consecutive numbers: one on the main line,
    and one more for each level of branching. That avoids the n-by-n table.
    """

    def __init__(self, parents: Sequence[Sequence[int]]) -> None:
        self.parents = parents
        self.size = len(parents)
        runs: list[list[tuple[int, int]]] = []
        for node, own_parents in enumerate(parents):
            runs.append(_merged([*(run for parent in own_parents for run in runs[parent]), (node, node + 1)]))
        lengths = [len(own) for own in runs]
        self._owner = np.repeat(np.arange(self.size), lengths)
        self._offsets = np.concatenate([[0], np.cumsum(lengths)])
        self._start, self._stop = np.array([run for own in runs for run in own]).T.copy()
        self._marks = np.random.default_rng(0).integers(1, 2**40, self.size)

    @classmethod
    def line(cls, size: int) -> "Graph":
        return cls([[node - 1] if node else [] for node in range(size)])

    def ancestors(self, node: int) -> Mask:
        mask = np.zeros(self.size, dtype=bool)
        for run in range(self._offsets[node], self._offsets[node + 1]):
            mask[self._start[run] : self._stop[run]] = True
        return mask

    def sum_over_ancestors(self, values: Floats) -> Floats:
        """The last axis is by node."""
        totals = np.zeros((*values.shape[:-1], self.size + 1))
        np.cumsum(values, axis=-1, out=totals[..., 1:])
        if len(self._stop) == self.size and not self._start.any():  # a line
            return totals[..., 1:]
        sums: Floats = np.add.reduceat(totals[..., self._stop] - totals[..., self._start], self._offsets[:-1], axis=-1)
        return sums

    def told_apart_by(self, tested: Mask) -> tuple[Ints, Ints]:
        """Group the nodes that have the same tested descendants. Gives a node of each group, and each node's group."""
        # Equal sums of random 40-bit marks mean equal sets.
        sums = self.sum_over_descendants(self._marks * tested)
        _, first, group_of = np.unique(sums, return_index=True, return_inverse=True)
        return first, group_of

    def sum_over_descendants(self, values: NDArray[Any]) -> Ints:
        """Exact, for whole numbers."""
        steps = np.zeros(self.size + 1, dtype=np.int64)
        runs = np.flatnonzero(values[self._owner])
        amounts = values[self._owner[runs]]
        np.add.at(steps, self._start[runs], amounts)
        np.subtract.at(steps, self._stop[runs], amounts)
        return np.cumsum(steps[:-1])


def _merged(runs: list[tuple[int, int]]) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for start, stop in sorted(runs):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(stop, merged[-1][1]))
        else:
            merged.append((start, stop))
    return merged
