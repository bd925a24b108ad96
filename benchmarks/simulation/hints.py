"""What hints save, and what they cost when they mislead: clues about the culprit, and borrowed builds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from random import Random
from statistics import fmean

import numpy as np

from bisectbot.stats import prior
from bisectbot.stats.model import Verdict

from . import ours
from .history import Culprit, History
from .probes import Machine, Mixtures, Probe, bug
from .report import Report

RATES = (1.0, 0.8, 0.5, 0.3)
INTERFACE_CHANGES = 3


@dataclass(frozen=True)
class Hint:
    commits: int  # that it points to
    trust: float
    most_runs: float  # the target, when it is right
    traced: bool = False  # it takes a run to get


HINTS = {
    "a traceback": Hint(10, prior.TRUST_IN_A_TRACEBACK, 15),
    "traced code": Hint(200, prior.TRUST_IN_A_TRACE, 19.5, traced=True),
}


def unrelated_failure(*_: object) -> Verdict:
    return Verdict.OTHER


def with_interface_changes(history: History, planted: Culprit, across: Probe, seed: object) -> Mixtures:
    """Three native commits, across which no source fits a build."""
    interface_changes = Random(f"{seed}/interface_changes").sample(
        history.native, min(INTERFACE_CHANGES, len(history.native))
    )
    return Mixtures(planted.native, interface_changes, across)


@dataclass(frozen=True)
class Hints:
    history: History
    trials: int
    seed: int
    report: Report

    def runs(self) -> None:
        def row(label: str, hint: Hint | None, right: bool) -> float:
            played = [self._hinted(hint, right, 1.0, culprit, trial) for trial, culprit in enumerate(culprits)]
            runs = fmean(len(trial.samples) for trial in played)
            rows.append([label, *_outcomes(played, culprits), runs])
            return runs

        rows: list[list[object]] = []
        culprits = self.history.culprits(self.trials, self.seed)
        unhinted = row("none", None, True)
        for name, hint in HINTS.items():
            label = f"{name}, pointing to {hint.commits} commits"
            self.report.at_most(f"runs with {name}", row(label, hint, True), hint.most_runs)
            extra = row("the same, but wrong", hint, False) - unhinted
            self.report.at_most(f"extra runs with {name} that is wrong", extra, 4)
        heads = ["Hint", "Right", "Wrong", "No name", "All runs"]
        self.report.section("Runs for a steady bug, with builds free", heads, rows)

    def wrong_names(self, situations: Sequence[str], rates: Sequence[float]) -> None:
        plays: dict[str, Callable[[float, Culprit, int], ours.Trial]] = {
            "plain": lambda rate, planted, trial: self._hinted(None, True, rate, planted.node, trial),
            "hinted": lambda rate, planted, trial: self._hinted(
                list(HINTS.values())[trial % 2], trial % 4 < 2, rate, planted.node, trial
            ),
            "borrowing": partial(self._borrowing, False),
            "misled": partial(self._borrowing, True),
        }
        rows, planted = [], self.history.planted(self.trials, self.seed)
        for name in situations:
            for rate in rates:
                played = (plays[name](rate, one, trial) for trial, one in enumerate(planted))
                right, wrong, unnamed = _outcomes([*played], [one.node for one in planted])
                rows.append([name, f"{rate:g}", right, wrong, unnamed])
                self.report.at_most(f"wrong names, %: {name}, at rate {rate:g}", 100 * wrong / self.trials, 0.2)
        self.report.section("Wrong names", ["Situation", "Failure rate", "Right", "Wrong", "No name"], rows)

    def _hinted(self, hint: Hint | None, right: bool, rate: float, culprit: int, trial: int) -> ours.Trial:
        problem, seed = self.history.problem, (self.seed, rate, trial)
        machine = Machine(bug(problem.graph, culprit, rate), seed)
        if not hint:
            return ours.search(problem, machine)
        others = [node for node in self.history.main_line[1:] if node != culprit]
        chosen = [culprit] * right + Random(f"{seed}/hint").sample(others, min(len(others), hint.commits - right))
        weights = prior.Clue(np.isin(np.arange(problem.graph.size), chosen).astype(float), hint.trust).factors
        if hint.traced:
            return ours.search(problem, machine, traced=weights)
        return ours.search(replace(problem, weights=weights), machine)

    def _borrowing(self, misled: bool, rate: float, planted: Culprit, trial: int) -> ours.Trial:
        """If `misled`, mixtures across the interface changes fail just as the bug does."""
        problem, seed = self.history.problem, (self.seed, rate, trial)
        mixtures = with_interface_changes(self.history, planted, bug(problem.graph, problem.old, rate), seed)
        mixtures = mixtures if misled else Mixtures(planted.native)
        return ours.search(
            problem, Machine(bug(problem.graph, planted.node, rate), seed, mixtures), self.history.source
        )


def _outcomes(played: Sequence[ours.Trial], culprits: Sequence[int]) -> tuple[int, int, int]:
    right = sum(trial.named == culprit for trial, culprit in zip(played, culprits, strict=True))
    unnamed = sum(trial.named is None for trial in played)
    return right, len(played) - right - unnamed, unnamed
