"""The installed command on seeded messy histories: how often it names the culprit, and how often an innocent commit."""

import argparse
import json
import sys
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from statistics import fmean

from messy.histories import TROUBLES
from messy.searches import Score, search

LEAST_NAMED = 0.95


def row(title: str, scores: Sequence[Score]) -> str:
    grades = Counter(score.grade for score in scores)
    named = [score.grade == "right" for score in scores if score.can_be_named]
    cells = title, len(scores), grades["wrong"], f"{sum(named)} of {len(named)}", grades["missed"]
    return f"| {' | '.join(map(str, cells))} | {fmean([score.runs for score in scores] or [0]):.1f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs=2, default=(0, 500), metavar=("FIRST", "END"))
    parser.add_argument("--program", default=str(Path(sys.executable).with_name("bisectbot")))
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--scores", type=Path, help="a file that keeps each score, so that a stopped run goes on")
    given = parser.parse_args()
    kept = given.scores.read_text().splitlines() if given.scores and given.scores.exists() else []
    known = {score.seed: score for score in (Score(**json.loads(line)) for line in kept)}

    def scored(seed: int) -> Score:
        score = known.get(seed) or search(seed, [given.program])
        if given.scores and seed not in known:
            with given.scores.open("a") as file:
                file.write(json.dumps(asdict(score)) + "\n")
        if score.grade in ("wrong", "missed") or (score.can_be_named and score.grade != "right"):
            print(f"seed {seed}: {score.grade} ({', '.join(score.troubles)}): {score.summary}", file=sys.stderr)
        return score

    with ThreadPoolExecutor(given.jobs) as pool:
        scores = list(pool.map(scored, range(*given.seeds)))
    print("| Histories | Count | Innocent named | Named, where it can be | Candidates lack it | Runs |")
    print("|---" * 6 + "|")
    print(row("all", scores))
    for trouble in TROUBLES:
        print(row(trouble, [score for score in scores if trouble in score.troubles]))
    named = [score.grade == "right" for score in scores if score.can_be_named]
    sys.exit(any(score.grade == "wrong" for score in scores) or sum(named) < LEAST_NAMED * len(named))


if __name__ == "__main__":
    main()
