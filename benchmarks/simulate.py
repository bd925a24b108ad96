"""Simulate searches on a repository's history, beside git bisect and git-bayesect. Exits 1 if a target is missed."""

import argparse
import re
import sys
import tempfile
from pathlib import Path

from bisectbot.builds.vllm.inputs import native_inputs
from bisectbot.errors import Mistake
from bisectbot.history.repository import Repository
from bisectbot.stats.graph import Graph
from simulation.contest import Contest
from simulation.hints import RATES, Hints
from simulation.history import History
from simulation.report import Report
from simulation.solo import Solo

SITUATIONS = ("plain", "hinted", "borrowing", "misled")
PARTS = (
    "runs",
    "hints",
    "builds",
    "wrong-names",
    "stretches",
    "no-culprit",
    "slowdown",
    "hard-cases",
    "workers",
    "speed",
)


def stretch(text: str) -> range:
    if not (match := re.fullmatch(r"(\d+)-(\d+)", text)):
        raise argparse.ArgumentTypeError(f"'{text}' isn't of the form FIRST-LAST")
    return range(int(match[1]), int(match[2]) + 1)


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", help="a path or a URL; it is only read")
    parser.add_argument("--good", required=True)
    parser.add_argument("--bad", required=True)
    parser.add_argument(
        "--inputs", nargs="+", default=native_inputs("cuda"), help="the build's inputs (default: vLLM's)"
    )
    parser.add_argument(
        "--untestable",
        nargs="+",
        type=stretch,
        default=[],
        metavar="FIRST-LAST",
        help="stretches of first parents, counted from 0 at the good end",
    )
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--most-builds", type=float, default=2.0, help="the target for a steady bug")
    parser.add_argument("--situations", nargs="+", choices=SITUATIONS, default=SITUATIONS, help="for wrong-names")
    parser.add_argument("--rates", nargs="+", type=float, default=RATES, help="for wrong-names")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    given = parser.parse_args()
    if given.trials < 1:
        parser.error("--trials must be at least 1")
    return given


def simulate(given: argparse.Namespace, repository: Repository) -> Report:
    repository.sync()
    history = History.read(repository, given.good, given.bad, given.inputs)
    positions = {position for span in given.untestable for position in span}
    if not positions <= set(range(1, len(history.main_line) - 1)):
        raise Mistake(f"--untestable must lie between the ends, which are 0 and {len(history.main_line) - 1}.")
    untestable = {history.main_line[position] for position in positions}
    builds, wheels = history.source.groups.max() + 1, len(history.with_wheels.wheels)
    print(f"{len(history.commits) - 1} commits; {builds} distinct builds, {wheels} of them released.\n")

    report = Report()
    contest = Contest(history, given.trials, given.seed, report)
    solo = Solo(Graph.line(max(len(history.commits), 256)), given.trials, given.seed, report)
    hints = Hints(history, given.trials, given.seed, report)
    parts = [contest.runs, hints.runs, lambda: contest.builds(given.most_builds)]
    parts += [lambda: hints.wrong_names(given.situations, given.rates), lambda: contest.stretches(untestable)]
    parts += [solo.no_culprit, solo.slowdown, solo.hard_cases, solo.workers, solo.speed]
    for name, part in zip(PARTS, parts, strict=True):
        if name in given.only:
            part()
    return report


def main() -> int:
    given = arguments()
    try:
        with tempfile.TemporaryDirectory() as cache:
            missed = simulate(given, Repository(given.repository, Path(cache))).missed
    except Mistake as mistake:
        print(mistake, file=sys.stderr)
        return 2
    print(f"Missed: {'; '.join(missed)}." if missed else "Every target was met.")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
