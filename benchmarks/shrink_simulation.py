"""How many runs `shrink` takes, and whether it ends on another bug. A function gives each verdict.

Each trial has 20 options, of which the bug needs two. A look-alike is a second failure with the
same signature. It comes at both ends once a certain other option is dropped, as running out of
memory would.
"""

import argparse
import random
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import median

from bisectbot.shrink.reducer import Reducer, Step
from bisectbot.shrink.testers import End, FailureTester
from bisectbot.stats.model import Verdict

Options = frozenset[int]
Key = tuple[Options, End]
OPTIONS = range(20)
MOST_RUNS_OF_THE_ORIGINAL = 17  # as the default --confidence and --min-rate give


@dataclass(frozen=True)
class Trial:
    runs: int  # from the original's first to the result's proof
    waves: int
    reproduced: bool
    has_the_bug: bool
    is_minimal: bool


def trial(seed: int, flaky: bool = False, look_alikes: bool = False, width: int = 1) -> Trial:
    rng = random.Random(seed)
    first, second, *guards = rng.sample(OPTIONS, 2 + (rng.randint(1, 2) if look_alikes else 0))
    needed = frozenset([first, second])
    rate = rng.uniform(0.3, 0.9) if flaky else 1.0
    rates_without = {guard: rng.choice([1.0, rng.uniform(0.1, 0.9)]) for guard in guards}
    unrelated = 0.03 if flaky else 0.0
    made, waves = {}, []

    def run(options: Options, end: End) -> Verdict:
        if rng.random() < unrelated:
            return Verdict.OTHER
        rates = [own for guard, own in rates_without.items() if guard not in options]
        if end == "bad" and needed <= options:
            rates.append(rate)
        return Verdict.FAIL if any(rng.random() < one for one in rates) else Verdict.PASS

    def observe(wanted: Mapping[Key, int]) -> dict[Key, list[Verdict]]:
        waves.append(wanted)
        for key, count in wanted.items():
            runs = made.setdefault(key, [])
            runs += [run(*key) for _ in range(count - len(runs))]
        return {key: made[key][:count] for key, count in wanted.items()}

    def dropping(option: int) -> Step[Options]:
        return Step(str(option), lambda options: options - {option}, removes=True)

    original = frozenset(OPTIONS)
    tester = FailureTester(observe, has_good_end=True, width=lambda _: width)
    reducer = Reducer(original, [lambda options: [dropping(one) for one in sorted(options)]], tester)
    reproduced = tester.reproduces(original, MOST_RUNS_OF_THE_ORIGINAL) and tester.passes_at_good(original)
    if reproduced:
        reducer.reduce()
    runs = sum(map(len, made.values()))
    return Trial(runs, len(waves), reproduced, needed <= reducer.best, reducer.best <= needed | set(guards))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0, help="of the first trial")
    options = parser.parse_args()
    cases = {
        "steady": {},
        "steady, 14 at once": {"width": 14},
        "flaky": {"flaky": True},
        "look-alikes": {"look_alikes": True},
        "flaky, with look-alikes": {"flaky": True, "look_alikes": True},
    }
    print("| Case | Median runs | Median waves | Not reproduced | Minimal | Another bug |")
    print("|---" * 6 + "|")
    for name, case in cases.items():
        trials = [trial(options.seed + number, **case) for number in range(options.trials)]
        figures = [
            median(one.runs for one in trials),
            median(one.waves for one in trials),
            sum(not one.reproduced for one in trials),
            sum(one.is_minimal for one in trials),
            sum(not one.has_the_bug for one in trials),
        ]
        print(f"| {name} | " + " | ".join(f"{figure:g}" for figure in figures) + " |", flush=True)


if __name__ == "__main__":
    main()
