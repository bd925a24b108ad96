"""Watch 365 simulated nights, once for each seed. Exits 1 if any year misses a target."""

import argparse
import sys

from simulation.report import Report
from watch_simulation.year import NIGHTS, PLANTED, Year

HEADS = (
    *("Seed", "Right culprit", "That night", "Wrong names", "False issues"),
    *("Right fix", "Closed early", "Left open", "Runs a night", "Extra commits built"),
)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="the first")
    parser.add_argument("--years", type=int, default=10)
    given = parser.parse_args()
    if given.years < 1:
        parser.error("--years must be at least 1")
    scores = {seed: Year(seed).watch() for seed in range(given.seed, given.seed + given.years)}
    rows = [
        (
            *(seed, score.right, score.that_night, score.wrong, score.false_issues),
            *(score.right_fixes, score.closed_early, score.left_open, score.runs / NIGHTS, score.builds),
        )
        for seed, score in scores.items()
    ]
    totals = ("all", *(sum(column) for column in list(zip(*rows, strict=True))[1:]))
    report = Report()
    report.at_least("Right culprits in the worst year", min(score.right for score in scores.values()), len(PLANTED))
    report.at_most("False issues in the worst year", max(score.false_issues for score in scores.values()), 1)
    report.section("A year of nights", HEADS, [*rows, (*totals[:-2], totals[-2] / len(rows), totals[-1])])
    for seed, score in scores.items():
        for regression in score.missed:
            print(f"Seed {seed} never reported {regression}.")
    return 1 if report.missed else 0


if __name__ == "__main__":
    sys.exit(main())
