"""Situations that tempt a search into a wrong name. Each plants itself at random in a line of commits."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from random import Random

import numpy as np

from bisectbot.stats.graph import Graph
from bisectbot.stats.model import Problem, Verdict

from . import ours
from .probes import Machine, Probe, bug, bursts, during, except_at, failing, measuring, stepped


@dataclass(frozen=True)
class Planted:
    probe: Probe
    guilty: Collection[int] = ()  # naming any other commit is wrong
    metric: bool = False
    fix: bool = False
    since_fixed: int | None = None  # a guilty commit whose bug is gone by the bad end


Case = Callable[[Graph, Random], Planted]


def play(case: Case, graph: Graph, seed: object, jobs: int = 1) -> tuple[Planted, ours.Trial]:
    planted = case(graph, Random(f"{seed}/case"))
    good, bad = (graph.size - 1, 0) if planted.fix else (0, graph.size - 1)
    problem = Problem(graph, good, bad, fix=planted.fix, metric=planted.metric)
    return planted, ours.search(problem, Machine(planted.probe, seed), jobs=jobs)


def _commits(graph: Graph, random: Random, count: int) -> list[int]:
    return sorted(random.sample(range(1, graph.size), count))


def _everywhere(graph: Graph, rate: float) -> Probe:
    return failing(np.full(graph.size, rate))


def flaky(rate: float, graph: Graph, _: Random) -> Planted:
    return Planted(_everywhere(graph, rate))


def machine_goes_bad(rate: float, graph: Graph, random: Random) -> Planted:
    """After the good end's first run, and while the bad end is still being tried."""
    moment = random.randint(1, 17)
    return Planted(during(lambda clock: clock >= moment, _everywhere(graph, rate), _everywhere(graph, 0)))


def machine_goes_bad_later(rate: float, graph: Graph, random: Random) -> Planted:
    """Two stray failures get the search going, so the machine can turn at any point of it."""
    moment = random.randint(4, 30)
    turned = during(lambda clock: clock >= moment, _everywhere(graph, rate), _everywhere(graph, 0))
    return Planted(during(lambda clock: clock in (1, 2), _everywhere(graph, 1), turned))


def machine_fails_in_bursts(graph: Graph, random: Random) -> Planted:
    return Planted(during(bursts(random, 4, 12), _everywhere(graph, 1), _everywhere(graph, 0)))


def rates(start: float, changes: tuple[float, ...], graph: Graph, random: Random) -> Planted:
    steps = list(zip(_commits(graph, random, len(changes)), changes, strict=True))
    return Planted(failing(stepped(graph, start, steps)), [node for node, _ in steps])


def comes_again(rate: float, graph: Graph, random: Random) -> Planted:
    first, fix, second = _commits(graph, random, 3)
    probe = failing(stepped(graph, 0, [(first, rate), (fix, -rate), (second, rate)]))
    return Planted(probe, [first, second], since_fixed=first)


def fixed(rate: float, graph: Graph, random: Random) -> Planted:
    (fix,) = _commits(graph, random, 1)
    return Planted(failing(stepped(graph, rate, [(fix, -rate)])), [fix], fix=True)


def bug_in_bursts(graph: Graph, random: Random) -> Planted:
    (culprit,) = _commits(graph, random, 1)
    return Planted(during(bursts(random, 5, 5), bug(graph, culprit), _everywhere(graph, 0)), [culprit])


def bug_among_bursts(graph: Graph, random: Random) -> Planted:
    (culprit,) = _commits(graph, random, 1)
    return Planted(during(bursts(random, 3, 27), _everywhere(graph, 1), bug(graph, culprit)), [culprit])


def bug_and_bad_machine(graph: Graph, random: Random) -> Planted:
    (culprit,), moment = _commits(graph, random, 1), random.randint(3, 20)
    return Planted(during(lambda clock: clock >= moment, _everywhere(graph, 1), bug(graph, culprit)), [culprit])


def bug_among_other_failures(graph: Graph, random: Random) -> Planted:
    (culprit,) = _commits(graph, random, 1)
    probe = bug(graph, culprit)
    return Planted(
        lambda node, clock, luck: Verdict.OTHER if luck.random() < 0.1 else probe(node, clock, luck), [culprit]
    )


def nothing_testable(graph: Graph, random: Random) -> Planted:
    return Planted(except_at(range(1, graph.size - 1), bug(graph, *_commits(graph, random, 1))))


def levels(
    changes: tuple[float, ...], noise: float, graph: Graph, random: Random, heavy_tails: bool = False
) -> Planted:
    steps = list(zip(_commits(graph, random, len(changes)), changes, strict=True))
    probe = measuring(stepped(graph, 100, steps), noise, heavy_tails)
    return Planted(probe, [node for node, change in steps if change > 0], metric=True)


def drift(noise: float, graph: Graph, _: Random) -> Planted:
    return Planted(measuring(np.linspace(100, 120, graph.size), noise), metric=True)


def machine_slows(graph: Graph, random: Random) -> Planted:
    (culprit,), moment = _commits(graph, random, 1), random.randint(1, 40)
    usual = stepped(graph, 100, [(culprit, 10)])
    probe = during(lambda clock: clock >= moment, measuring(usual * 1.1, 0.01), measuring(usual, 0.01))
    return Planted(probe, [culprit], metric=True)


NO_CULPRIT: dict[str, Case] = {
    "every commit fails 25% of runs": partial(flaky, 0.25),
    "the machine starts failing every run, at run 2 to 18": partial(machine_goes_bad, 1.0),
    "the machine starts failing half of runs, at run 2 to 18": partial(machine_goes_bad, 0.5),
    "two stray failures; from run 5 to 31 on, every run fails": partial(machine_goes_bad_later, 1.0),
    "two stray failures; from run 5 to 31 on, half of runs fail": partial(machine_goes_bad_later, 0.5),
    "the machine fails in bursts, 4 runs in 16": machine_fails_in_bursts,
}
SLOWDOWN: Case = partial(levels, (10,), 0.03)
HARD: dict[str, Case] = {
    "a steady bug; good commits fail 5%": partial(rates, 0.05, (0.95,)),
    "a steady bug; good commits fail 20%": partial(rates, 0.2, (0.8,)),
    "a bug in 50% of runs; good commits fail 5%": partial(rates, 0.05, (0.45,)),
    "a bug in 70% of runs; good commits fail 20%": partial(rates, 0.2, (0.5,)),
    "a bug comes, is fixed, and comes again": partial(comes_again, 1.0),
    "the same, in 50% of runs": partial(comes_again, 0.5),
    "the rate rises to 30%, then to 90%": partial(rates, 0, (0.3, 0.6)),
    "the bug shows in bursts, 5 runs in 10": bug_in_bursts,
    "a steady bug; the machine fails in bursts, 3 runs in 30": bug_among_bursts,
    "a steady bug; the machine starts failing at run 4 to 21": bug_and_bad_machine,
    "a steady bug; 10% of runs fail in another way": bug_among_other_failures,
    "both ends fail every run": partial(flaky, 1.0),
    "nothing between the ends can be tested": nothing_testable,
    "the fix of a steady bug": partial(fixed, 1.0),
    "the fix of a bug in 50% of runs": partial(fixed, 0.5),
    "metric: +10%, no noise": partial(levels, (10,), 0),
    "metric: +10%, heavy-tailed 2% noise": partial(levels, (10,), 0.02, heavy_tails=True),
    "metric: -15%, then +25%, 3% noise": partial(levels, (-15, 25), 0.03),
    "metric: +25%, then -15%, 3% noise": partial(levels, (25, -15), 0.03),
    "metric: +10% twice, no noise": partial(levels, (10, 10), 0),
    "metric: +10% twice, 3% noise": partial(levels, (10, 10), 0.03),
    "metric: +20% spread over all commits, no noise": partial(drift, 0),
    "metric: +20% spread over all commits, 3% noise": partial(drift, 0.03),
    "metric: no change, 3% noise": partial(levels, (), 0.03),
    "metric: +10%, and the machine slows by 10% at run 2 to 41": machine_slows,
}
