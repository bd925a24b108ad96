"""Whole searches, with their checks and patches, on the shape of a real range. Only the probe's runs are simulated.

    python benchmarks/whole_searches.py plain     REPOSITORY GOOD BAD [--trials N]
    python benchmarks/whole_searches.py twice     REPOSITORY GOOD BAD [--trials N]
    python benchmarks/whole_searches.py stretches REPOSITORY GOOD BAD --stretch FIRST-LAST...

The range is written anew: each commit rewrites the files that it really changed, and adds a file of its own.
"""

import argparse
import os
import random
import subprocess
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from bisectbot.commands.parts import Context
from bisectbot.commands.run import bisect
from bisectbot.config.settings import Config
from bisectbot.executors.executor import Executor, JobHandle, MachineSpec, Submission
from bisectbot.executors.machine import Machine
from bisectbot.executors.threads import ThreadExecutor
from bisectbot.history.repository import Repository
from bisectbot.model.observations import Observation
from bisectbot.model.request import Request
from bisectbot.system.home import Home

Edits = list[dict[str, str | None]]  # by commit; None removes a file
FAULT, BROKEN = "fault", "broken"


@dataclass(frozen=True)
class Trial:
    culprit: int
    files: Sequence[str]  # a commit fails if one of these says FAULT
    rate: float = 1.0


def shape_of(repository: Path, good: str, bad: str) -> Edits:
    words = ["git", "-C", repository, "log", "--first-parent", "--reverse", "--name-only", "--format=%x00"]
    commits = subprocess.check_output([*words, f"{good}..{bad}"], text=True).split("\0")
    # Under a folder, so that it isn't taken for vLLM, and nothing has to be built.
    return [
        {f"tree/{path}": f"as of {number}" for path in paths.split("\n") if path}
        | {f"own/{number}": f"{FAULT} {number}"}
        for number, paths in enumerate(commits)
    ]


def plain(edits: Edits, arguments: argparse.Namespace) -> Iterator[Trial]:
    for culprit in random.Random(arguments.seed).sample(range(1, len(edits)), arguments.trials):
        yield Trial(culprit, [f"own/{culprit}"])


def twice(edits: Edits, arguments: argparse.Namespace) -> Iterator[Trial]:
    """The bug's line is later removed or rewritten, along with whatever else that commit does. Then it comes again."""
    dice = random.Random(arguments.seed)
    for trial in range(arguments.trials):
        first, fixed, culprit = sorted(dice.sample(range(1, len(edits)), 3))
        file = f"bugs/{trial}"
        again = dice.choice((file, f"bugs/{trial}-elsewhere"))
        line = f"{FAULT} of trial {trial}"  # unlike any other file, or git takes its removal for a move
        edits[first][file], edits[fixed][file], edits[culprit][again] = line, dice.choice((None, "mended")), line
        yield Trial(culprit, [file, again], arguments.rate)


def stretches(edits: Edits, arguments: argparse.Namespace) -> Iterator[Trial]:
    """Each stretch is ended by a commit that does nothing else. Every commit that it hides is the culprit once."""
    for text in arguments.stretch:
        first, last = map(int, text.split("-"))
        edits[first][BROKEN] = BROKEN
        edits[last + 1] = {BROKEN: None, f"own/{last + 1}": f"{FAULT} {last + 1}"}
        yield from (Trial(culprit, [f"own/{culprit}"]) for culprit in range(first, last + 2))


def write(folder: Path, edits: Edits) -> list[str]:
    subprocess.run(["git", "init", "--quiet", "--bare", "--initial-branch=main", folder], check=True)
    stream = []
    for number, files in enumerate(edits):
        stream.append(f"commit refs/heads/main\ncommitter B <b@example.invalid> {1_700_000_000 + number} +0000\ndata 0")
        for path, text in files.items():
            stream.append(f"M 644 inline {path}\ndata {len(text) + 1}\n{text}" if text else f"D {path}")
    subprocess.run(
        ["git", "-C", folder, "fast-import", "--quiet"], input="\n".join([*stream, ""]), text=True, check=True
    )
    return subprocess.check_output(["git", "-C", folder, "rev-list", "--reverse", "main"], text=True).split()


def executor_for(trial: Trial) -> Callable[..., Executor]:
    dice = random.Random(trial.culprit)

    def open_executor(spec: MachineSpec, repository: Repository, commits: Sequence[str], *rest: Any) -> Executor:
        def run(submission: Submission, _: JobHandle) -> Observation:
            commit = submission.job.variant.commit
            broken, *texts = repository.read([(commit, path) for path in (BROKEN, *trial.files)])
            if broken:
                return Observation(commit=commit, untestable="the build failed")
            fails = any(FAULT in text for text in texts if text) and dice.random() < trial.rate
            return Observation(commit=commit, status=int(fails), seconds=30, probe_log="simulated")

        return ThreadExecutor(Machine(spec, repository, commits[-1], *rest[:2]), spec.jobs, run)

    return open_executor


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    kinds = {kind.__name__: kind for kind in (plain, twice, stretches)}
    parser.add_argument("kind", choices=kinds)
    for name in ("repository", "good", "bad"):
        parser.add_argument(name)
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rate", type=float, default=1.0, help="for `twice`: how often the bug shows")
    parser.add_argument("--stretch", action="append", default=[], metavar="FIRST-LAST")
    arguments = parser.parse_args()
    edits = shape_of(Path(arguments.repository), arguments.good, arguments.bad)
    trials = list(kinds[arguments.kind](edits, arguments))
    grades, runs = Counter[str](), defaultdict[str, list[int]](list)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["BISECTBOT_HOME"] = scratch
        shas = write(folder := Path(scratch, "repository"), edits)
        for number, trial in enumerate(trials):
            request = Request(good=shas[0], bad=shas[-1], command=("true", str(number)), repo=str(folder))
            result = bisect(request, Context(Home.default(), Config(), open_executor=executor_for(trial)))
            truth = shas[trial.culprit]
            named = "right" if result.culprit == truth else "WRONG"
            grades[grade := named if result.culprit else "a candidate" if truth in result.candidates else "MISSED"] += 1
            runs[grade].append(result.probe_runs)
            print(f"commit {trial.culprit}: {grade}, {result.probe_runs} runs", flush=True)
    for grade, count in grades.most_common():
        print(f"{grade}: {count} of {len(trials)}, with {fmean(runs[grade]):.1f} runs on average")


if __name__ == "__main__":
    main()
