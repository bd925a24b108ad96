"""Where the prior puts each case's culprit, given the bad end's output. It runs no probe."""

import argparse
import math
import tempfile
from pathlib import Path
from statistics import fmean

import numpy as np
from regressions import HALVES, HERE, Case, History, read_cases

from bisectbot.bisect.space import CommitSpace
from bisectbot.commands.parts import Context
from bisectbot.commands.run import open_space
from bisectbot.config.settings import load_config
from bisectbot.engine.progress import Listener
from bisectbot.engine.space import Evidence
from bisectbot.logparse.output import errors_in
from bisectbot.model.observations import JournalEntry, Observation
from bisectbot.model.request import Request
from bisectbot.model.variants import Purpose
from bisectbot.probe.code_run import frames_in
from bisectbot.system.home import Home


def after_one_failure(space: CommitSpace, output: str) -> Evidence:
    frames = tuple(frames_in(output))
    seen = Observation(commit=space.span.bad, status=1, errors=errors_in(output), frames=frames)
    bad = space.variant(space.problem.bad)
    return Evidence(
        space, [JournalEntry(variant=bad, purpose=Purpose(kind="ends"), observation=seen)]
    )


def measure(history: History, case: Case, output: str, context: Context) -> float:
    """Print the case's row, and return the bits that the prior saves."""
    ends = {"good": history.commit(case.good), "bad": history.commit(case.bad)}
    request = Request(repo=str(history.repository), probe=str(case.probe), builds="none", **ends)
    with open_space(request, context, will_run=False) as (_, space):
        problem = space.guided_problem(after_one_failure(space, output))
        chance = float(problem.prior[space.nodes[history.commit(case.culprit)]])
    size, rank = problem.graph.size - 1, int(np.sum(problem.prior >= chance))
    bits = math.log2(chance * size)
    print(
        f"| {case.name} | {size} | {rank} | {chance:.1%} | {bits:.1f} | {problem.flaky} |",
        flush=True,
    )
    return bits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("half", choices=HALVES)
    parser.add_argument("--repo", type=Path, required=True, help="a clone of vLLM, on main")
    parser.add_argument("--logs", type=Path, required=True, help="has each bad end's NAME.log")
    given = parser.parse_args()
    history = History(given.repo)
    print("| Case | Commits | Rank | Chance | Bits saved | Flaky |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as home:
        context = Context(Home.at(Path(home)), load_config(HERE / "bisectbot.yaml"), Listener())
        saved = [
            measure(history, case, (given.logs / f"{case.name}.log").read_text(), context)
            for case in read_cases().values()
            if case.half == given.half
        ]
    print(f"\nMean bits saved: {fmean(saved):.2f}")


if __name__ == "__main__":
    main()
