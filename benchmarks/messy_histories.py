"""bisectbot on seeded messy histories: how often it names the culprit, and how often an innocent commit."""

import argparse
import json
import sys
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import asdict
from pathlib import Path
from statistics import fmean

from messy.histories import KINDS, TROUBLES
from messy.searches import Score, search

LEAST_NAMED = 0.95


def row(title: str, scores: Sequence[Score]) -> str:
    grades = Counter(score.grade for score in scores)
    named = [score.grade == "right" for score in scores if score.can_be_named]
    hidden = [score.grade == "right" for score in scores if not score.can_be_named]
    counts = (f"{sum(own)} of {len(own)}" for own in (named, hidden))
    cells = title, len(scores), grades["wrong"], *counts, grades["missed"]
    return f"| {' | '.join(map(str, cells))} | {fmean([score.runs for score in scores] or [0]):.1f} |"


def print_table(scores: Sequence[Score]) -> None:
    print("| Histories | Count | Innocent named | Named, where it can be | Named, though hidden ", end="")
    print("| Candidates lack it | Runs |")
    print("|---" * 7 + "|")
    print(row("all", scores))
    print(row("with real processes", [score for score in scores if score.real_processes]))
    for name in (*KINDS, *TROUBLES):
        print(row(name, [score for score in scores if name in (score.kind, *score.troubles)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs=2, default=(0, 1000), metavar=("FIRST", "END"))
    parser.add_argument("--real-every", type=int, default=50, metavar="N", help="which seeds get real processes")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--scores", type=Path, help="a file that keeps each score, so that a stopped run goes on")
    given = parser.parse_args()
    kept = given.scores.read_text().splitlines() if given.scores and given.scores.exists() else []
    known = {score.seed: score for score in (Score(**json.loads(line)) for line in kept)}
    seeds = [seed for seed in range(*given.seeds) if seed not in known]

    with ProcessPoolExecutor(given.jobs) as pool:
        searches = [pool.submit(search, seed, seed % given.real_every == 0) for seed in seeds]
        for done in as_completed(searches):
            score = done.result()
            known[score.seed] = score
            if given.scores:
                with given.scores.open("a") as file:
                    file.write(json.dumps(asdict(score)) + "\n")
            if score.grade in ("wrong", "missed") or (score.can_be_named and score.grade != "right"):
                troubles = ", ".join([score.kind, *score.troubles])
                print(f"seed {score.seed}: {score.grade} ({troubles}): {score.summary}", file=sys.stderr)
    scores = [known[seed] for seed in range(*given.seeds)]
    print_table(scores)
    named = [score.grade == "right" for score in scores if score.can_be_named]
    sys.exit(any(score.grade == "wrong" for score in scores) or sum(named) < LEAST_NAMED * len(named))


if __name__ == "__main__":
    main()
