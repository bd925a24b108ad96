"""How many waves a search takes, and how often it names the wrong commit. Exits 1 above 0.1%.

It simulates the search, its proof and the undoing at the bad end, on a line of commits. The other
checks, and the exact runs that confirm packed ones, are left out: they can only take a name back.
"""

import argparse
import json
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from random import Random
from statistics import fmean

import numpy as np

from bisectbot.stats import model, prior
from bisectbot.stats.decide import Search
from bisectbot.stats.graph import Graph
from bisectbot.stats.model import Problem, Verdict
from bisectbot.stats.one_sample import MOST_RUNS, is_broken_if_expected
from bisectbot.stats.rates import Counts
from simulation.in_waves import Outcome, Planner
from simulation.report import Report

COMMITS = 422
CLUES = (53, 158, 264, 369)  # the commits that a clue points to, in turn
RATES = (1.0, 0.8, 0.5, 0.3)
TARGET = 0.1  # per cent
BATCH = 100  # trials, after which the results are saved


@dataclass(frozen=True)
class Situation:
    flaky: float = model.FLAKY_IF_UNKNOWN  # what the kind of failure makes the search expect
    clue: bool = False  # the error's text points at a commit, which is innocent unless by chance
    width: int = 1
    accidents: float = 0.0  # the share of runs that fail for their own reasons, half of them as the bug does


SITUATIONS = {
    "plain": Situation(),
    "misleading-text": Situation(model.FLAKY_IF_NEWLY_WORDED, clue=True),
    "misleading-refusal": Situation(model.FLAKY_IF_A_REFUSAL, clue=True),
    "import-error": Situation(model.FLAKY_IF_IN_THE_CODE),
    "misleading-import-error": Situation(model.FLAKY_IF_IN_THE_CODE, clue=True),
    "packed": Situation(width=8, accidents=0.05),
    "packed-misleading-refusal": Situation(model.FLAKY_IF_A_REFUSAL, True, 8, 0.05),
}


@cache
def planner_for(flaky: float, width: int, suspect: int | None) -> Planner:
    weights = None
    if suspect:
        points = (np.arange(COMMITS + 1) == suspect).astype(float)
        weights = prior.Clue(points, prior.TRUST_IN_WORDING).factors
    return Planner(Problem(Graph.line(COMMITS + 1), 0, COMMITS, weights=weights, flaky=flaky), width)


def planners(situation: Situation) -> list[Planner]:
    suspects = CLUES if situation.clue else (None,)
    return [planner_for(situation.flaky, situation.width, suspect) for suspect in suspects]


def play(name: str, rate: float, trial: int) -> Counter[str]:
    situation, luck = SITUATIONS[name], Random(f"{name}/{rate}/{trial}")
    culprit = luck.randint(1, COMMITS)

    def run(is_broken: bool) -> Verdict:
        if luck.random() < situation.accidents:
            return luck.choice([Verdict.FAIL, Verdict.OTHER])
        return Verdict.FAIL if is_broken and luck.random() < rate else Verdict.PASS

    own = planners(situation)
    planner = own[trial % len(own)]
    outcome = planner.search(lambda node: run(node >= culprit))
    counts = Counter(trials=1, runs=len(outcome.samples))
    if not outcome.named:
        return counts + Counter(["no name"])
    is_wrong = outcome.named != culprit
    counts["wrong after the proof"] = int(is_wrong)
    cured, runs = undo(planner.problem, outcome, lambda: run(is_wrong))
    counts["runs"] += runs
    if not cured:
        return counts + Counter(["no name"])
    return counts + Counter(["wrong" if is_wrong else "right"])


def undo(problem: Problem, outcome: Outcome, run: Callable[[], Verdict]) -> tuple[bool, int]:
    """Whether the bad end seems cured without the suspect, and in how many runs."""
    assert outcome.named
    if outcome.named == problem.bad:
        return True, 0
    rates = Search(problem, outcome.samples).belief.rates_if(outcome.named).hedged()
    verdicts: list[Verdict] = []
    while len(verdicts) < MOST_RUNS:
        verdicts.append(run())
        broken = is_broken_if_expected(Counts.of(verdicts), rates, problem.confidence, expected=False)
        if broken is not None:
            return not broken, len(verdicts)
    return True, len(verdicts)  # an undoing that says nothing takes no name back


def simulate(names: Sequence[str], rates: Sequence[float], trials: int, saved: Path) -> dict[str, Counter[str]]:
    """A batch for each row in turn, so that an interrupted run has about as many of each."""
    stored = json.loads(saved.read_text()) if saved.exists() else {}
    rows = {row: Counter(counts) for row, counts in stored.items()}
    for goal in range(BATCH, trials + BATCH, BATCH):
        for name in names:
            for rate in rates:
                counts = rows.setdefault(f"{name} at {rate:g}", Counter())
                for trial in range(counts["trials"], min(goal, trials)):
                    counts.update(play(name, rate, trial))
                unfinished = saved.with_suffix(".part")
                unfinished.write_text(json.dumps(rows, indent=1))
                unfinished.replace(saved)
    return rows


def chance_of_a_lucky_name(outcomes: Sequence[Outcome], rate: float) -> float:
    """The exact chance that a flaky bug gives just the runs that a steady one in a later commit would."""
    total = 0.0
    for outcome in outcomes:
        passed = np.array([one.step.node for one in outcome.samples if one.verdict is Verdict.PASS])
        fails = len(outcome.samples) - len(passed)
        culprits = np.arange(1, outcome.named or 1)
        undoings = int(outcome.named != COMMITS)
        lucky_passes = (passed >= culprits[:, None]).sum(axis=1) + undoings
        total += float((rate**fails * (1 - rate) ** lucky_passes).sum())
    return total / COMMITS


def exact_table(names: Sequence[str], report: Report) -> None:
    rates, rows = (0.8, 0.7, 0.6, 0.5, 0.4, 0.3), []
    for name in names:
        searches = [list(planner.steady_searches()) for planner in planners(SITUATIONS[name])]
        chances = [100 * fmean(chance_of_a_lucky_name(own, rate) for own in searches) for rate in rates]
        runs = fmean(len(outcome.samples) for own in searches for outcome in own)
        rows.append([name, runs, *(f"{chance:.3f}%" for chance in chances)])
        report.at_most(f"wrong with no run contradicted, %: {name}", max(chances), TARGET)
    heads = ["Situation", "Runs if steady", *(f"{rate:g}" for rate in rates)]
    report.section("A wrong name with no run contradicted, by failure rate", heads, rows)


def waves_table(report: Report) -> None:
    rows = []
    for width in (1, 4, 8, 14):
        plain = list(planner_for(model.FLAKY_IF_UNKNOWN, width, None).steady_searches())
        pointed = [
            planner_for(model.FLAKY_IF_A_REFUSAL, width, suspect).search(
                lambda node, first=suspect: Verdict.FAIL if node >= first else Verdict.PASS  # type: ignore[misc]
            )
            for suspect in CLUES
        ]
        counts = [outcome.waves for outcome in plain]
        rows.append([width, f"{fmean(counts):.2f}", max(counts), max(one.waves for one in pointed)])
    heads = ["Width", "No clue, mean", "Most", "A refusal whose text the culprit added, most"]
    report.section("Waves for a steady bug", heads, rows)


def main() -> int:
    parts = ("waves", "exact", "trials")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--situations", nargs="+", choices=SITUATIONS, default=list(SITUATIONS))
    parser.add_argument("--rates", nargs="+", type=float, default=RATES)
    parser.add_argument("--trials", type=int, default=5000)
    parser.add_argument(
        "--saved", type=Path, default=Path("wrong-names.json"), help="trials in this file aren't made again"
    )
    given, report = parser.parse_args(), Report()
    if "waves" in given.only:
        waves_table(report)
    if "exact" in given.only:
        exact_table(given.situations, report)
    if "trials" in given.only:
        rows = []
        for row, counts in simulate(given.situations, given.rates, given.trials, given.saved).items():
            figures = [counts[what] for what in ("trials", "right", "wrong", "no name", "wrong after the proof")]
            rows.append([row, *figures, counts["runs"] / counts["trials"]])
            report.at_most(f"wrong names, %: {row}", 100 * counts["wrong"] / counts["trials"], TARGET)
        heads = ["Situation", "Trials", "Right", "Wrong", "No name", "Wrong before the undoing", "Runs"]
        report.section("Wrong names", heads, rows)
    return 1 if report.missed else 0


if __name__ == "__main__":
    sys.exit(main())
