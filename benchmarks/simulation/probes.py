"""Simulated probes, and the luck that they draw on."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from random import Random

import numpy as np

from bisectbot.stats.graph import Floats, Graph, Mask
from bisectbot.stats.model import Verdict

Result = Verdict | float
# From a node, the number of runs made so far anywhere, and that node's own random stream.
Probe = Callable[[int, int, Random], Result]


@dataclass(frozen=True)
class Mixtures:
    """How one commit's source behaves on another's build, on a line of commits."""

    bug_is_native: bool = False  # it follows the build, and not the source
    interface_changes: Collection[int] = ()  # commits across which source and build don't fit together
    across_a_change: Probe = lambda *_: Verdict.OTHER


class Machine:
    """Runs a probe. The nth run at a commit draws the same luck, whichever tool asks and whenever."""

    def __init__(self, probe: Probe, seed: object, mixtures: Mixtures | None = None) -> None:
        self._probe, self._mixtures = probe, mixtures or Mixtures()
        self._seed = seed
        self._streams: dict[int, Random] = {}
        self._timing = Random(f"{seed}/timing")
        self.runs = 0
        self.tested: list[int] = []  # on their own builds

    def duration(self) -> float:
        return self._timing.uniform(0.9, 1.1)

    def run(self, node: int) -> Result:
        self.tested.append(node)
        return self._draw(node)

    def run_borrowed(self, node: int, donor: int) -> Result:
        """The node's source on the donor's build."""
        mixtures = self._mixtures
        if any(min(node, donor) < change <= max(node, donor) for change in mixtures.interface_changes):
            return self._draw(node, mixtures.across_a_change)
        return self._draw(donor if mixtures.bug_is_native else node)

    def _draw(self, node: int, probe: Probe | None = None) -> Result:
        if node not in self._streams:
            self._streams[node] = Random(f"{self._seed}/{node}")
        self.runs += 1
        return (probe or self._probe)(node, self.runs - 1, self._streams[node])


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
