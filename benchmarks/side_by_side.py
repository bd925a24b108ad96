"""Time `bisectbot run` beside `git bisect run` on real builds, with caches that hold only the two ends.

It adds commits to a release of a project with Python and C++ files, such as vLLM's, and plants five Python culprits.
Git's script rebuilds at each step, through ccache. It does so with `bisectbot check` and an empty cache of builds,
so that both tools have the same environment, compiler and flags. Exits 1 if the target is missed.
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from random import Random

from bisectbot.builds.cache import Cache, Kind
from bisectbot.model.results import Result
from bisectbot.store.store import Store
from bisectbot.system.home import Home
from simulation.report import Report

PROGRAM = Path(sys.executable).with_name("bisectbot")
# They must not name this file: it would count as part of the probe, and its words would point to the culprits.
PROBES = [Path(__file__).absolute().with_name(name) for name in ("kernel_check.py", "engine_check.py")]
CULPRITS = 5
TARGET = 0.75
LOADED = [f"vllm/{name}.py" for name in ("config", "sequence", "outputs", "sampling_params", "engine/llm_engine")]
# With FAULT set to its number, the probe does all its work and then fails without a word. Its children don't.
_FAULT = 'import atexit, os; os.getenv("FAULT") == "{}" and os.environ.pop("FAULT") and atexit.register(os._exit, 1)'


def git(folder: Path, *words: object) -> str:
    identity = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"]
    return subprocess.check_output(["git", *identity, "-C", folder, *map(str, words)], text=True).strip()


def plant(given: argparse.Namespace, folder: Path) -> dict[int, str]:
    """Tag `good` and `bad`, and return the culprits by their numbers.

    Every Python commit adds the same line, so no word gives a culprit away. A culprit's is in code that the probe runs.
    """
    subprocess.run(["git", "clone", "--quiet", "--no-checkout", given.repository, folder], check=True)
    git(folder, "checkout", "--quiet", "-B", "benchmark", given.release)
    git(folder, "tag", "--force", "good")
    # Requirements are resolved as of a commit's date, so the new commits keep the release's.
    os.environ["GIT_COMMITTER_DATE"] = os.environ["GIT_AUTHOR_DATE"] = git(folder, "log", "-1", "--format=%cI")
    random, python = Random(given.seed), git(folder, "ls-files", f"{given.package}/*.py").splitlines()
    numbers = random.sample(range(1, given.commits + 1), given.commits)
    native, planted = numbers[: given.commits // 10], numbers[-CULPRITS:]
    culprits = {}
    for number in range(1, given.commits + 1):
        if number in native:
            path, line = given.header if native.index(number) % 2 else given.source, f"typedef int benchmark_{number};"
        else:
            path, line = random.choice(given.loaded if number in planted else python), _FAULT.format(number)
        with (folder / path).open("a") as file:
            file.write(f"\n{line}\n")
        git(folder, "commit", "--quiet", "--all", "-m", f"Change {number}")
        if number in planted:
            culprits[number] = git(folder, "rev-parse", "HEAD")
    git(folder, "tag", "--force", "bad")
    return culprits


@dataclass(frozen=True)
class Race:
    given: argparse.Namespace
    folder: Path
    probe: Path

    @property
    def cache(self) -> Path:
        return Home.default().cache

    @property
    def what_a_search_fills(self) -> list[Path]:
        """The store too, since it learns how long a build takes."""
        return [self.folder / "ccache", Home.default().state]

    def bisectbot(self, *words: object, culprit: int) -> list[str]:
        probe = ["env", f"FAULT={culprit}", "python", self.probe.absolute()]
        config = ["--config", self.given.config.absolute()] if self.given.config else []
        return list(map(str, [PROGRAM, *words, "--repo", self.folder / "project", *config, "--", *probe]))

    def build_the_ends(self) -> set[str]:
        for end in ("good", "bad"):
            subprocess.run(self.bisectbot("check", end, culprit=-1), check=True, stdout=sys.stderr)
        for folder in self.what_a_search_fills:
            shutil.copytree(folder, f"{folder}-of-the-ends")
        return Cache(self.cache).keys(Kind.BUILD)

    def reset(self, ends: set[str]) -> None:
        for folder in self.what_a_search_fills:
            shutil.rmtree(folder)
            shutil.copytree(f"{folder}-of-the-ends", folder)
        for entry in Cache(self.cache).entries():
            if entry.kind is Kind.BUILD and entry.key not in ends:
                shutil.rmtree(entry.path)

    def ours(self, culprit: int) -> tuple[Result, float]:
        command = self.bisectbot("run", "--good", "good", "--bad", "bad", "--json", culprit=culprit)
        started = time.perf_counter()
        printed = json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)
        seconds, result = time.perf_counter() - started, Store(Home.default()).search(printed["id"]).result
        assert result
        return result, seconds

    def theirs(self, culprit: int) -> tuple[str, float, int]:
        project, steps, kept = self.folder / "project", self.folder / "steps", self.folder / "builds-of-the-ends"
        builds = self.cache / f"{Kind.BUILD}s"
        check = shlex.join(self.bisectbot("check", "COMMIT", "--json", culprit=culprit))
        check = check.replace("COMMIT", "$(git rev-parse BISECT_HEAD)", 1) + """ | grep -q '"verdict": "good"'"""
        script = f"echo >> {shlex.quote(str(steps))}; rm -rf {shlex.quote(str(builds))}; {check}"
        steps.write_text("")
        builds.rename(kept)
        started = time.perf_counter()
        git(project, "bisect", "start", "--no-checkout", "bad", "good")
        git(project, "bisect", "run", "sh", "-c", script)
        seconds, named = time.perf_counter() - started, git(project, "rev-parse", "refs/bisect/bad")
        git(project, "bisect", "reset")
        shutil.rmtree(builds)
        kept.rename(builds)
        return named, seconds, len(steps.read_text())


def race(given: argparse.Namespace, folder: Path) -> Report:
    os.environ.update(BISECTBOT_HOME=str(folder / "home"), CCACHE_DIR=str(folder / "ccache"))
    (folder / "ccache").mkdir()
    culprits, report = plant(given, folder / "project"), Report()
    ends = Race(given, folder, given.probes[0]).build_the_ends()
    for probe in given.probes:
        race_with(Race(given, folder, probe), culprits, ends, report)
    return report


def race_with(tools: Race, culprits: dict[int, str], ends: set[str], report: Report) -> None:
    rows, totals = [], Counter[str]()
    for number, culprit in culprits.items():
        tools.reset(ends)
        result, our_seconds = tools.ours(number)
        tools.reset(ends)
        theirs, their_seconds, steps = tools.theirs(number)
        if {result.culprit, theirs} != {culprit}:
            sys.exit(f"The culprit is {culprit}, but bisectbot named {result.culprit} and git {theirs}.")
        at_the_ends = sum(run.seconds for run in result.runs if run.phase == "ends")
        spent = {"ends": at_the_ends, "probes": result.seconds["probe"] - at_the_ends}
        spent["builds"] = sum(result.seconds.values()) - result.seconds["probe"]
        spent["itself"] = our_seconds - sum(spent.values())
        totals.update({"ours": our_seconds - at_the_ends, "theirs": their_seconds})
        counts = f"{result.builds} and {result.probe_runs}"
        rows.append([number, our_seconds - at_the_ends, counts, *spent.values(), their_seconds, steps])
        print(rows[-1], file=sys.stderr)
    report.at_most(f"share of git's time, with {tools.probe.name}", totals["ours"] / totals["theirs"], TARGET)
    heads = ["Culprit", "bisectbot", "Builds and runs", "(Runs at the ends)", "Other runs", "Builds", "Itself"]
    report.section(f"Seconds beyond the ends, with {tools.probe.name}", [*heads, "git bisect run", "Steps"], rows)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", help="it is only read")
    parser.add_argument("release")
    parser.add_argument(
        "--probes", nargs="+", type=Path, default=PROBES, help="Python files that use the build, and pass"
    )
    parser.add_argument("--config", type=Path, help="for a project other than vLLM, or `target: cpu`")
    parser.add_argument("--package", default="vllm")
    parser.add_argument("--loaded", nargs="+", default=LOADED, help="Python files that the probe imports")
    parser.add_argument("--source", default="csrc/cpu/activation.cpp")
    parser.add_argument("--header", default="csrc/cpu/cpu_types.hpp", help="one that most sources include")
    parser.add_argument("--commits", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    if given.commits < 2 * CULPRITS:
        parser.error(f"--commits must be at least {2 * CULPRITS}")
    with tempfile.TemporaryDirectory() as folder:
        return 1 if race(given, Path(folder)).missed else 0


if __name__ == "__main__":
    sys.exit(main())
