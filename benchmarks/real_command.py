"""The installed command on real repositories: its builds beside the simulation's, four jobs, and the prior."""

import argparse
import json
import os
import re
import resource
import shlex
import subprocess
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from bisectbot.builds.vllm.inputs import native_inputs
from bisectbot.history.repository import Repository
from bisectbot.model.results import Result
from bisectbot.store.store import Store
from bisectbot.system.home import Home
from made_history import make_history, make_python_history
from simulation import ours
from simulation.history import History
from simulation.probes import Machine, Mixtures, bug

PROGRAM = Path(sys.executable).with_name("bisectbot")
BUILD_SECONDS = 1
PROBE_SECONDS = 3
AGREEMENT = 0.5  # builds
FOUR_JOBS = 0.55
PRIOR_COMMITS, PRIOR_SECONDS = 2000, 5
SEARCHING = ("search", "proof", "borrowed")
PARTS = ("builds", "jobs", "prior")


def is_broken(repository: object, culprit: str) -> str:
    """A shell's test: the checkout has the culprit, and it isn't reverted there."""
    words = ["git", "-C", str(repository), "diff-tree", "-r", "--name-only", f"{culprit}^", culprit]
    paths = shlex.join(subprocess.check_output(words, text=True).splitlines())
    return f"git merge-base --is-ancestor {culprit} HEAD && ! git diff --quiet {culprit}^ HEAD -- {paths}"


def run(culprit: str, *words: object) -> tuple[Result, float]:
    """With an empty cache."""
    with tempfile.TemporaryDirectory() as home:
        started = time.perf_counter()
        command = [PROGRAM, "run", "--json", *map(str, words)]
        done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"BISECTBOT_HOME": home})
        seconds, printed = time.perf_counter() - started, json.loads(done.stdout)
        if printed.get("culprit") != culprit:
            sys.exit(f"{culprit} wasn't named:\n{done.stdout}")
        result = Store(Home.at(Path(home))).search(printed["id"]).result
        assert result
        return result, seconds


def builds_agree(given: argparse.Namespace, folder: Path) -> bool:
    repository = Repository(given.repository, folder)
    repository.sync()
    history = History.read(repository, given.good, given.bad, native_inputs("cuda"))
    config = folder / "config.yaml"
    words = ["--repo", given.repository, "--good", given.good, "--bad", given.bad, "--config", config]
    real, simulated, checks = [], [], Counter[str]()
    for culprit in history.planted(given.trials, seed=0):
        test = is_broken(given.repository, sha := history.commits[culprit.node])
        build = f"sleep {BUILD_SECONDS}; if {test}; then echo broken; fi > built"
        config.write_text(json.dumps({"build": {"command": build, "inputs": native_inputs("cuda")}}))
        result, _ = run(sha, *words, "--", "sh", "-c", "! test -s built" if culprit.native else f"! ({test})")
        made = [run.phase for run in result.runs if "build" in run.made]
        real.append(sum(phase in SEARCHING for phase in made))
        checks.update(re.sub(r"^\w{9} on", "on", phase) for phase in made if phase not in (*SEARCHING, "ends"))
        machine = Machine(bug(history.problem.graph, culprit.node), 0, Mixtures(culprit.native))
        ours.search(history.problem, machine, history.source)
        simulated.append(len(history.source.needed(history.problem, machine.tested)))
        print(f"{culprit}: {real[-1]} real, {simulated[-1]} simulated, {len(made) - 2} in all", file=sys.stderr)
    print(f"Builds beyond the ends, {given.trials} culprits: {fmean(real):.2f} real, {fmean(simulated):.2f} simulated")
    for phase, count in checks.items():
        print(f"For a check that the simulation lacks ({phase}): {count / given.trials:.2f} more")
    return abs(fmean(real) - fmean(simulated)) <= AGREEMENT


def four_jobs_are_quicker(folder: Path) -> bool:
    repository = make_history(folder / "line", 255, native_every=1)
    commits = subprocess.check_output(["git", "-C", repository, "rev-list", "good..bad"], text=True).split()
    words = ["--repo", repository, "--good", "good", "--bad", "bad", "--", "sh", "-c"]

    def seconds(culprit: str, jobs: int) -> float:
        return run(culprit, "--jobs", jobs, *words, f"sleep {PROBE_SECONDS}; ! ({is_broken(repository, culprit)})")[1]

    one, four = (fmean(seconds(culprit, jobs) for culprit in commits[25::51]) for jobs in (1, 4))
    print(f"255 commits, 5 culprits: {one:.1f} s with one job, {four:.1f} s with four ({four / one:.2f})")
    return four <= FOUR_JOBS * one


def the_prior_is_quick(folder: Path) -> bool:
    """It is taken to be all that `plan` needs beyond what it needs for one commit."""
    repository = make_python_history(folder / "python", PRIOR_COMMITS)
    (hint := folder / "hint.txt").write_text(
        'File "/env/package/module_7.py", line 9, in function_3\nKeyError: name_77'
    )

    def plan(good: str) -> tuple[dict[str, Any], float]:
        words = ["plan", "--repo", repository, "--good", good, "--bad", "bad", "--json", "--hint", hint, "--", "true"]
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        printed = subprocess.check_output([PROGRAM, *words], env=os.environ | {"BISECTBOT_HOME": str(folder)})
        return json.loads(printed), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    plan("bad~1")  # copies the repository
    (_, start), (planned, whole) = plan("bad~1"), plan("good")
    print(f"Processor time of `plan`: {whole:.1f} s for {PRIOR_COMMITS:,} commits, and {start:.1f} s for one")
    return bool(planned["suspects"]) and whole - start < PRIOR_SECONDS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository")
    parser.add_argument("--good", required=True)
    parser.add_argument("--bad", required=True)
    parser.add_argument("--trials", type=int, default=30)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        parts = dict(zip(PARTS, (partial(builds_agree, given), four_jobs_are_quicker, the_prior_is_quick), strict=True))
        met = [parts[name](Path(folder)) for name in given.only]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
