"""The installed command on real repositories: its builds beside the simulation's, and four jobs beside one."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean
from typing import Any

from bisectbot.builds.vllm.inputs import native_inputs
from bisectbot.history.repository import Repository
from made_history import make_history
from simulation import ours
from simulation.history import History
from simulation.probes import Machine, bug

PROGRAM = Path(sys.executable).with_name("bisectbot")
BUILD_SECONDS = 1
PROBE_SECONDS = 3
AGREEMENT = 0.5  # builds
FOUR_JOBS = 0.55


def run(culprit: str, *words: object) -> tuple[dict[str, Any], float]:
    """With an empty cache. The probe fails from `culprit` on."""
    with tempfile.TemporaryDirectory() as home:
        started = time.perf_counter()
        command = [PROGRAM, "run", "--json", *map(str, words)]
        command[-1] = f"{command[-1]} ! git merge-base --is-ancestor {culprit} HEAD"
        done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"BISECTBOT_HOME": home})
        result = json.loads(done.stdout)
        if result.get("culprit") != culprit:
            sys.exit(f"{culprit} wasn't named:\n{done.stdout}")
        return result, time.perf_counter() - started


def builds_agree(given: argparse.Namespace, folder: Path) -> bool:
    repository = Repository(given.repository, folder)
    repository.sync()
    history = History.read(repository, given.good, given.bad, native_inputs("cuda"))
    config = folder / "config.yaml"
    config.write_text(json.dumps({"build": {"command": f"sleep {BUILD_SECONDS}", "inputs": native_inputs("cuda")}}))
    words = ["--repo", given.repository, "--good", given.good, "--bad", given.bad]
    words += ["--config", config, "--", "sh", "-c", ""]
    real, simulated = [], []
    for node in history.culprits(given.trials, seed=0):
        real.append(run(history.commits[node], *words)[0]["builds"] - 2)
        trial = ours.search(history.problem, Machine(bug(history.problem.graph, node), node), history.source)
        simulated.append(len(history.source.needed(history.problem, [one.step.node for one in trial.samples])))
    print(f"Builds beyond the ends, {given.trials} culprits: {fmean(real):.2f} real, {fmean(simulated):.2f} simulated")
    return abs(fmean(real) - fmean(simulated)) <= AGREEMENT


def four_jobs_are_quicker(folder: Path) -> bool:
    repository = make_history(folder / "line", 255, native_every=1)
    commits = subprocess.check_output(["git", "-C", repository, "rev-list", "good..bad"], text=True).split()
    words = ["--repo", repository, "--good", "good", "--bad", "bad", "--", "sh", "-c", f"sleep {PROBE_SECONDS};"]
    one, four = (fmean(run(culprit, "--jobs", jobs, *words)[1] for culprit in commits[25::51]) for jobs in (1, 4))
    print(f"255 commits, 5 culprits: {one:.1f} s with one job, {four:.1f} s with four ({four / one:.2f})")
    return four <= FOUR_JOBS * one


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository")
    parser.add_argument("--good", required=True)
    parser.add_argument("--bad", required=True)
    parser.add_argument("--trials", type=int, default=30)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not all([builds_agree(given, Path(folder)), four_jobs_are_quicker(Path(folder))]))


if __name__ == "__main__":
    main()
