"""Simulated probes, and the luck that they draw on."""

from collections.abc import Callable, Collection, Iterable
from random import Random

import numpy as np

from bisectbot.search.graph import Floats, Graph, Mask
from bisectbot.search.model import Verdict

Result = Verdict | float
# From a node, the number of runs made so far anywhere, and that node's own random stream.
Probe = Callable[[int, int, Random], Result]


class Machine:
    """Runs a probe. The nth run at a commit draws the same luck, whichever tool asks and whenever."""

    def __init__(self, probe: Probe, seed: object) -> None:
        self._probe = probe
        self._seed = seed
        self._streams: dict[int, Random] = {}
        self._timing = Random(f"{seed}/timing")
        self.tested: list[int] = []

    def duration(self) -> float:
        return self._timing.uniform(0.9, 1.1)

    def run(self, node: int) -> Result:
        if node not in self._streams:
            self._streams[node] = Random(f"{self._seed}/{node}")
        self.tested.append(node)
        return self._probe(node, len(self.tested) - 1, self._streams[node])


def holding(graph: Graph, change: int) -> Mask:
    """The nodes that have a commit's change."""
    return graph.sum_over_ancestors((np.arange(graph.size) == change).astype(float)) > 0.5


def stepped(graph: Graph, start: float, steps: Iterable[tuple[int, float]]) -> Floats:
    """A failure rate or a measurement by node, which each (commit, amount) moves."""
    return sum((amount * holding(graph, node) for node, amount in steps), np.full(graph.size, float(start)))


def failing(rates: Floats) -> Probe:
    return lambda node, _, luck: Verdict.FAIL if luck.random() < rates[node] else Verdict.PASS


def bug(graph: Graph, culprit: int, rate: float = 1.0, background: float = 0.0) -> Probe:
    return failing(stepped(graph, background, [(culprit, rate - background)]))


def measuring(levels: Floats, noise: float, heavy_tails: bool = False) -> Probe:
    """`noise` is a share of the level. Heavy tails are Student's t with two degrees of freedom: no finite variance."""

    def probe(node: int, _: int, luck: Random) -> float:
        spread = luck.expovariate(1) ** -0.5 if heavy_tails else 1.0
        return float(levels[node]) * (1 + noise * spread * luck.gauss())

    return probe


def except_at(nodes: Collection[int], probe: Probe, verdict: Verdict = Verdict.UNTESTABLE) -> Probe:
    return lambda node, clock, luck: verdict if node in nodes else probe(node, clock, luck)


def during(spell: Callable[[int], bool], then: Probe, otherwise: Probe) -> Probe:
    return lambda node, clock, luck: (then if spell(clock) else otherwise)(node, clock, luck)


def bursts(random: Random, on: float, off: float) -> Callable[[int], bool]:
    """Spells that last `on` runs on average, with `off` runs between them."""
    states = [random.random() < on / (on + off)]

    def spell(clock: int) -> bool:
        while len(states) <= clock:
            states.append(states[-1] != (random.random() < 1 / (on if states[-1] else off)))
        return states[clock]

    return spell
