"""How often `compare` raises a false alarm or misses a loss, and the starts that it takes, on made-up figures.

The schedule and the judging are the product's own. Each start has an offset for all its times, as a busy
machine gives, and one for each figure. Some starts are 50% slower, and rounds vary twice as much as starts.
"""

import argparse
import random
from statistics import fmean

from bisectbot.compare.figures import FIGURES
from bisectbot.compare.records import PartRun, Start
from bisectbot.compare.schedule import BAD, Starts, comparison_of, next_start
from bisectbot.model.comparisons import Comparison

TIMED = {
    "start": ["start_seconds"],
    "alone": ["ttft_ms", "tpot_ms"],
    "long": ["long_ttft_ms", "long_tpot_ms", "cached_ttft_ms"],
    "load": ["load_ttft_ms", "load_tpot_ms", "load_tokens_per_second"],
    "own_load": ["own_ttft_ms", "own_tpot_ms", "own_tokens_per_second"],
}
SLOWED = "load_tpot_ms"


def simulate(seed: int, noise: float, slowdown: float, slow_starts: float = 0.05) -> Comparison:
    draw = random.Random(seed)
    starts: Starts = [], []
    while wanted := next_start(starts):
        machine = draw.lognormvariate(0, noise * 0.7) * (1.5 if draw.random() < slow_starts else 1)
        parts = {"start": PartRun()}
        for part in wanted.parts or TIMED:
            figures = {}
            for name in TIMED[part]:
                level = machine * draw.lognormvariate(0, noise * 0.7)
                level *= 1 + slowdown if name == SLOWED and wanted.end == BAD else 1
                times = [level * draw.lognormvariate(0, 2 * noise) for _ in range(1 if part == "start" else 9)]
                figures[name] = [100 / time if FIGURES[name].better == "higher" else 100 * time for time in times]
            parts[part] = PartRun(figures)
        starts[wanted.end].append(Start(list(wanted.parts or TIMED), parts))
    return comparison_of(starts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tries", type=int, default=200)
    tries = parser.parse_args().tries
    print("noise  slow starts  slowdown  found  unclear  false alarms  starts")
    for noise, slow_starts in ((0.01, 0.05), (0.03, 0.05), (0.1, 0.05), (0.01, 0.5)):
        for slowdown in (0, 0.2, 1):
            results = [simulate(seed, noise, slowdown, slow_starts) for seed in range(tries)]
            found = sum(any(row.name == SLOWED for row in one.differences) for one in results)
            unclear = sum(any(row.name == SLOWED for row in one.unclear) for one in results)
            false = sum(any(row.name != SLOWED or not slowdown for row in one.differences) for one in results)
            starts = fmean(one.starts for one in results)
            case = f"{noise:5.0%}  {slow_starts:11.0%}  {slowdown:8.0%}"
            print(f"{case}  {found:5}  {unclear:7}  {false:12}  {starts:6.1f}", flush=True)


if __name__ == "__main__":
    main()
