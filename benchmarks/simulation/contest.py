"""bisectbot, git bisect and git-bayesect on one history: who is right, and at what cost."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from statistics import fmean

import numpy as np

from bisectbot.stats.model import Ending, Phase

from . import ours
from .hints import INTERFACE_CHANGES, RATES, unrelated_failure, with_interface_changes
from .history import History
from .ours import BUILD, Builds
from .probes import Machine, Mixtures, bug, except_at, holding
from .report import Report
from .rivals import GitBisect, bayesect

_BORROWING = "bisectbot, from source"
_INTERFACE_CHANGES = f"bisectbot, with {INTERFACE_CHANGES} commits that break mixtures"
_AS_THE_BUG = "the same, and the mixtures fail as the bug does"


@dataclass(frozen=True)
class Attempt:
    culprit: int
    named: int | None
    tested: list[int]
    runs: Counter[Phase]


Tool = Callable[[Machine], tuple[int | None, Counter[Phase]]]


@dataclass
class Contest:
    history: History
    trials: int
    seed: int
    report: Report
    _played: dict[tuple[str, float], list[Attempt]] = field(default_factory=dict)

    def runs(self) -> None:
        rows = []
        for rate in RATES:
            for name in ("bisectbot", "git-bayesect", "git bisect"):
                attempts = self._attempts(name, rate)
                phases = [_runs(attempts, phase) for phase in (Phase.SEARCH, Phase.ENDS, Phase.PROOF)]
                rows.append([f"{rate:g}", name, *_accuracy(attempts), *(runs or "" for runs in phases), sum(phases)])
            mine, theirs = self._attempts("bisectbot", rate), self._attempts("git-bayesect", rate)
            self.report.at_least(f"right at rate {rate:g}, %", _right(mine), 98)
            what = f"search runs at rate {rate:g}, against git-bayesect's"
            self.report.at_most(what, _runs(mine, Phase.SEARCH), _runs(theirs, Phase.SEARCH))
        heads = ["Failure rate", "Tool", "Right", "Wrong", "Search", "Ends", "Proof", "All runs"]
        self.report.section("Probe runs, with builds free", heads, rows)

    def builds(self, most: float) -> None:
        """`most` is the target for a steady bug."""
        history = self.history
        rows = []

        def row(rate: float, name: str, builds: Builds | None, label: str = "") -> tuple[float, float]:
            attempts = self._attempts(name, rate)
            made, time = map(fmean, zip(*(self._bill(attempt, builds) for attempt in attempts), strict=True))
            runs = fmean(attempt.runs.total() for attempt in attempts)
            rows.append([f"{rate:g}", label or name, *_accuracy(attempts), f"{made:.2f}", runs, f"{time:.0f}"])
            if not name.startswith("git"):
                self.report.at_least(f"{name}: right at rate {rate:g}, %", _right(attempts), 98)
            return made, time

        steady, time = row(1, _BORROWING, history.source)
        self.report.at_most("builds at rate 1", steady, most)
        wheels, _ = row(1, "bisectbot, with wheels", history.with_wheels)
        self.report.at_most("builds at rate 1, with wheels", wheels, steady)
        for name in (_INTERFACE_CHANGES, _AS_THE_BUG):
            self.report.at_most(f"builds: {name}", row(1, name, history.source)[0], most + 1.2)
        row(1, "bisectbot --no-borrow", history.source)
        for name in ("git-bayesect", "git bisect"):
            row(1, name, history.source, f"{name}, given our cache")
        self.report.at_most("time at rate 1, as a share of git bisect's", time / row(1, "git bisect", None)[1], 1 / 3)

        made, time = row(0.5, _BORROWING, history.source)
        self.report.at_most("more builds at rate 0.5", made - steady, 0.5)
        _, theirs = row(0.5, "git-bayesect", history.source, "git-bayesect, given our cache")
        self.report.at_most("time at rate 0.5, as a share of git-bayesect's", time / theirs, 0.5)
        row(0.5, "git bisect", None)
        heads = ["Failure rate", "Tool", "Right", "Wrong", "Builds", "All runs", "Time"]
        self.report.section(f"Builds and time beyond the ends, with a build costing {BUILD:g} runs", heads, rows)

    def stretches(self, untestable: Collection[int]) -> None:
        """Every commit of the main line in turn is the culprit of a steady bug."""
        problem = self.history.problem
        counts: dict[str, list[tuple[int, bool]]] = {"bisectbot": [], "git bisect": []}
        hidden: list[tuple[int, bool]] = []
        for culprit in self.history.main_line[1:]:
            probe = except_at(untestable, bug(problem.graph, culprit))
            if not any(node in untestable for node in (culprit, *problem.graph.parents[culprit])):
                for name, found in counts.items():
                    named, _ = self._tools[name](machine := Machine(probe, self.seed))
                    found.append((self._commits_tested(machine), named == culprit))
            else:
                ending = ours.search(problem, machine := Machine(probe, self.seed)).conclusion
                exact = ending.ending is Ending.RANGE and set(ending.nodes) == self._hiding(culprit, untestable)
                hidden.append((self._commits_tested(machine), exact))
        rows = []
        for name, found in [*counts.items(), *([("bisectbot, culprit hidden", hidden)] if hidden else [])]:
            tested, right = zip(*found, strict=True)
            rows.append([name, len(found), sum(right), fmean(tested), max(tested)])
            if name.startswith("bisectbot"):
                self.report.at_most(f"{name}: wrong or missing answers", right.count(False), 0)
        self.report.at_most("most commits tested", max(tested for tested, _ in counts["bisectbot"]), 20)
        heads = ["Tool", "Culprits", "Right", "Commits tested, mean", "Most"]
        self.report.section(f"With {len(untestable)} untestable commits", heads, rows)

    @cached_property
    def _tools(self) -> dict[str, Tool]:
        def rival(run: Callable[[Machine], int | None], machine: Machine) -> tuple[int | None, Counter[Phase]]:
            return run(machine), Counter({Phase.SEARCH: len(machine.tested)})

        def bisectbot(builds: Builds | None, machine: Machine) -> tuple[int | None, Counter[Phase]]:
            trial = ours.search(self.history.problem, machine, builds)
            return trial.named, trial.runs

        return {
            "bisectbot": partial(bisectbot, None),
            **dict.fromkeys((_BORROWING, _INTERFACE_CHANGES, _AS_THE_BUG), partial(bisectbot, self.history.source)),
            "bisectbot --no-borrow": partial(bisectbot, replace(self.history.source, borrow=False)),
            "bisectbot, with wheels": partial(bisectbot, self.history.with_wheels),
            "git-bayesect": partial(rival, partial(bayesect, self.history)),
            "git bisect": partial(rival, GitBisect(self.history)),
        }

    def _attempts(self, name: str, rate: float) -> list[Attempt]:
        if (name, rate) not in self._played:
            attempts = self._played[name, rate] = []
            graph = self.history.problem.graph
            across = {
                _INTERFACE_CHANGES: unrelated_failure,
                _AS_THE_BUG: bug(graph, self.history.problem.old, rate),
            }.get(name)
            for trial, culprit in enumerate(self.history.planted(self.trials, self.seed)):
                seed = self.seed, rate, trial
                mixtures = (
                    with_interface_changes(self.history, culprit, across, seed) if across else Mixtures(culprit.native)
                )
                machine = Machine(bug(graph, culprit.node, rate), seed, mixtures)
                named, runs = self._tools[name](machine)
                attempts.append(Attempt(culprit.node, named, machine.tested, runs))
        return self._played[name, rate]

    def _bill(self, attempt: Attempt, builds: Builds | None) -> tuple[int, float]:
        """Builds and time. Without a cache, each run needs a build."""
        runs = attempt.runs[Phase.SEARCH] + attempt.runs[Phase.PROOF]
        needed = builds.needed(self.history.problem, attempt.tested) if builds else ()
        prices = [builds.price(group) for group in needed] if builds else [BUILD] * runs
        return prices.count(BUILD), sum(prices) + runs

    def _commits_tested(self, machine: Machine) -> int:
        return len(set(machine.tested) - {self.history.problem.good, self.history.problem.bad})

    def _hiding(self, culprit: int, untestable: Collection[int]) -> set[int]:
        """The commits that the same testable commits descend from as from the culprit."""
        graph = self.history.problem.graph

        def seen_from(node: int) -> set[int]:
            return set(np.flatnonzero(holding(graph, node)).tolist()).difference(untestable)

        witnesses = seen_from(culprit)
        return {node for node in (*untestable, min(witnesses)) if seen_from(node) == witnesses}


def _runs(attempts: list[Attempt], phase: Phase) -> float:
    return fmean(attempt.runs[phase] for attempt in attempts)


def _right(attempts: list[Attempt]) -> float:
    return 100 * sum(attempt.named == attempt.culprit for attempt in attempts) / len(attempts)


def _accuracy(attempts: list[Attempt]) -> tuple[str, str]:
    wrong = fmean(attempt.named not in (None, attempt.culprit) for attempt in attempts)
    return f"{_right(attempts):.1f}%", f"{wrong:.1%}"
